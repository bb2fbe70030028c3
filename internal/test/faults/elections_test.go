//go:build soak

package faults

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/localapi"
	"postern/internal/secret"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

var burnCores = flag.Bool("burn", true, "whether TestNoFalseElection keeps the cores busy itself")

// It takes -soak for its length, and longer if its three large jobs do.
func TestNoFalseElection(t *testing.T) {
	if !isolated(t) {
		return
	}
	s := newSite(t)
	for _, hub := range s.hubs {
		hub.OwnShare = false // the hubs must compete with what keeps the cores busy
	}
	var between []route
	for _, hub := range s.hubs {
		between = append(between, s.machineOf(hub).routesTo(s.peersOf(hub)...)...)
	}
	s.degrade(poorLink{delay: 50 * time.Millisecond, loss: 0.01}, between...)
	s.start()
	if *burnCores {
		keepCoresBusy(t)
	}
	active := s.hubs.Active()
	first, err := active.Members()
	testfleet.Must(t, err)
	traffic, stopTraffic := startTraffic(t, s.hubs, time.Second)
	counter, stopCounter := startCounter(t, s.hubs, time.Second)
	var nodes []*testfleet.Node
	for _, mode := range modes {
		node := s.addNode(string(mode), mode, counterTarget)
		counter.watch(node)
		nodes = append(nodes, node)
	}

	began, busyShare := time.Now(), watchCores(t)
	elapsed := func() time.Duration { return time.Since(began).Round(time.Second) }
	// Terms only grow, so no election can hide between two looks.
	term := first.Term
	expectSameTerm := func() {
		t.Helper()
		active = s.hubs.Active()
		if now, err := active.Members(); err != nil || now.Term != term {
			t.Errorf("%v: %q is active in term %d, after term %d (%v)", elapsed(), now.Active, now.Term, term, err)
			term = now.Term
		}
	}
	idleUntil := func(moment time.Duration) {
		t.Helper()
		for expectSameTerm(); elapsed() < moment; expectSameTerm() {
			time.Sleep(min(5*time.Second, moment-elapsed()))
		}
	}
	for i, job := range largeJobs {
		idleUntil(*soakTime * time.Duration(1+2*i) / 12)
		started := time.Now()
		if err := job.run(active); err != nil {
			t.Errorf("%s: %v", job.name, err)
		}
		t.Logf("%v: %s took %v; the cores have been %.0f%% busy", elapsed(), job.name, time.Since(started).Round(time.Second), 100*busyShare())
	}
	idleUntil(*soakTime)

	s.hubs.AwaitAll()
	counter.awaitDelivery(nodes...)
	stopTraffic()
	stopCounter()
	last, err := active.Members()
	testfleet.Must(t, err, traffic.check(t, active), counter.check())
	packets := s.count(between...)
	if last.Term != first.Term || first.Term == 0 || packets.dropped == 0 {
		t.Errorf("the term went from %d to %d, with %d packets lost", first.Term, last.Term, packets.dropped)
	}
	t.Logf("%v, to term %d, with the cores %.0f%% busy: %d packets between the hubs, %d of them lost; %s",
		elapsed(), last.Term, 100*busyShare(), packets.passed+packets.dropped, packets.dropped, traffic)
}

var largeJobs = []struct {
	name string
	run  func(*testfleet.Hub) error
}{
	{"the largest import", func(hub *testfleet.Hub) error {
		values := api.Values{}
		for room, i := api.MaxWeight, 0; ; i++ {
			name, value := fmt.Sprint("import/", i), make([]byte, wire.MaxValue)
			if room -= api.Weight(name, len(value)); room < 0 {
				break
			}
			_, _ = rand.Read(value) // it never fails
			values[name] = api.Plain{Value: secret.New(value)}
		}
		_, err := api.Set.Do(hub.Context(), hub.API, api.SetRequest{Values: values})
		return err
	}},
	{"a backup", func(hub *testfleet.Hub) error {
		return api.Backup.Each(hub.Context(), hub.API, localapi.None{}, func([]byte) error { return nil })
	}},
	{"a new master key", func(hub *testfleet.Hub) error {
		_, err := api.Rotate.Do(hub.Context(), hub.API, api.RotateRequest{Key: api.RecoveryKey, Phrase: plain(testfleet.Passphrase)})
		return err
	}},
}

// keepCoresBusy uses processes, since goroutines would starve the router and not the hubs.
func keepCoresBusy(t *testing.T) {
	for range runtime.NumCPU() {
		burner := exec.Command("sh", "-c", "while :; do :; done")
		burner.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		testfleet.Must(t, burner.Start())
		t.Cleanup(func() { _, _ = burner.Process.Kill(), burner.Wait() })
	}
}

// watchCores returns what tells for how much of the time since now they have been busy.
func watchCores(t *testing.T) (busyShare func() float64) {
	read := func() (up, idle float64) {
		text, err := os.ReadFile("/proc/uptime")
		testfleet.Must(t, err)
		_, err = fmt.Sscan(string(text), &up, &idle)
		testfleet.Must(t, err)
		return up, idle
	}
	upBefore, idleBefore := read()
	return func() float64 {
		up, idle := read()
		return 1 - (idle-idleBefore)/(up-upBefore)/float64(runtime.NumCPU())
	}
}

func (r *router) degrade(link poorLink, routes ...route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, way := range routes {
		r.poor[way] = link
	}
}
