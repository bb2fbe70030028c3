package faults

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

func TestClonedNodeIsNamedAndNothingSpins(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	node := hub.AddNode("web1", config.Dial, passwordTarget)
	for _, value := range []string{"one", "two"} {
		node.Stop()
		node.Start()
		push(t, value, node)
	}
	if hub.AwaitNode("web1", api.Online).Cloned {
		t.Fatal("restarts were taken for a clone")
	}

	node.Stop()
	clone := hub.NewNode("web1", config.Dial, passwordTarget)
	copyState(t, os.DirFS(node.StateDir), clone.StateDir)
	beats := func() int { return strings.Count(hub.Log(), "msg=beat") }
	before, started := beats(), time.Now()
	node.Start()
	clone.Start()
	awaitStatus(hub, "it is cloned")
	time.Sleep(scale(2*time.Second, time.Minute))
	push(t, "for both", node, clone)

	// A slow machine only lowers the count. A spin would make hundreds a second.
	count, seconds := beats()-before, int(time.Since(started).Seconds())
	if t.Logf("%d beats in %d s", count, seconds); count == 0 || count > 60+5*seconds {
		t.Error("the hub and the clones spin")
	}
	if long {
		clone.Stop()
		time.Sleep(time.Minute)
		if hub.AwaitNode("web1", api.Online).Cloned {
			t.Error("it is still called cloned when the copy has gone")
		}
	}
}

func TestClonedListenerIsNamed(t *testing.T) {
	t.Parallel()
	for name, restarted := range map[string]bool{"original left running": false, "original restarted": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hub := testfleet.StartHub(t)
			node := hub.AddNode("web1", config.Listen, passwordTarget)
			push(t, "before", node)
			clone := hub.NewNode("web1", config.Listen, passwordTarget)
			copyState(t, os.DirFS(node.IdentityDir()), clone.IdentityDir())
			if restarted {
				node.Stop()
			}
			clone.Launch()
			clone.AwaitFile("password", "before")
			if restarted {
				node.Start()
			}
			awaitStatus(hub, "it is cloned")
			if restarted {
				node.Run("status").Exits(0, "waiting for the hub")
			}
			hub.Stop()
			hub.Start()
			hub.UnlockQuickly()
			awaitStatus(hub, "it is cloned")

			clone.Stop()
			remedy := []string{"node", "endpoint", "web1", node.Advertise}
			awaitStatus(hub, strings.Join(remedy, " "))
			hub.Run(remedy...).OK()
			push(t, "after", node)
		})
	}
}

func TestListenerWithTwoAddressesIsNoClone(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	node, _ := hub.AddTappedNode("web1", config.Listen, passwordTarget)
	push(t, "before", node)
	hub.Run("node", "endpoint", "web1", "https://"+node.Listen).OK()
	testfleet.Eventually(t, func() error {
		if !strings.Contains(hub.Run("audit").OK(), "no copy of it answers at "+node.Advertise) {
			return errors.New("the former address is not forgotten")
		}
		return nil
	})
	push(t, "after", node)
	if hub.AwaitNode("web1", api.Online).Cloned {
		t.Error("one process at two addresses was taken for a clone")
	}
}
