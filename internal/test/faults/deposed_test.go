package faults

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/test/testfleet"
)

// The nodes have not heard of the new term, so only the hub's own care protects them.
func TestDeposedHubDeliversNothingWhenItWakes(t *testing.T) {
	if !isolated(t) {
		return
	}
	s := newSite(t)
	s.start()
	old := s.hubs.Active()
	others := s.hubs.Without(old)
	var nodes []*testfleet.Node
	for _, mode := range modes {
		nodes = append(nodes, s.addNode(string(mode), mode, passwordTarget))
	}
	push(t, "before", nodes...)

	// Stopped and not cut off, or the kernel would send again what the hub sent while it had the right to.
	for _, node := range nodes {
		node.Stop()
	}
	testfleet.Must(t, set(old, "app/PASSWORD", "outdated"))
	old.Signal(syscall.SIGSTOP)
	testfleet.Must(t, set(others.Active(), "app/PASSWORD", "newest"))

	// The nodes and two commands are waiting at its sockets when it wakes, and no other hub can tell it the news.
	cut := s.machineOf(old).routesWith(s.peersOf(old)...)
	for _, node := range nodes {
		cut = slices.Concat(cut, s.machines[node.Process].routesWith(s.machinesOf(others)...))
	}
	s.block(cut...)
	dialling := s.machines[nodes[0].Process].routesTo(s.machineOf(old))
	sentBefore := s.count(dialling...).passed
	for _, node := range nodes {
		node.Hub = others.Active()
		s.machines[node.Process].do(node.Start)
	}
	testfleet.Eventually(t, func() error {
		if s.count(dialling...).passed == sentBefore {
			return errors.New("the dialling node has not tried the paused hub")
		}
		return nil
	})
	var commands sync.WaitGroup
	commands.Go(func() {
		if value, err := api.Get.Do(context.Background(), old.API, api.Ref{Name: "app/PASSWORD"}); err == nil {
			t.Errorf("the deposed hub answers %q", value.Expose())
		}
	})
	commands.Go(func() {
		if set(old, "app/PASSWORD", "from the deposed hub") == nil {
			t.Error("the deposed hub acknowledges a write")
		}
	})
	time.Sleep(100 * time.Millisecond)
	old.Signal(syscall.SIGCONT)
	commands.Wait()
	old.Run("set", "app/OTHER", "--generate").Exits(7, "")
	for _, node := range nodes {
		if held := node.File("password"); held != "before" {
			t.Errorf("the deposed hub has sent %q to %s", held, node.Name)
		}
	}

	s.unblock(cut...)
	s.hubs.AwaitAll()
	for _, node := range nodes {
		node.AwaitFile("password", "newest")
	}
}
