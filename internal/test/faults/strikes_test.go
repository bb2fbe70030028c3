package faults

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"postern/internal/api"
	"postern/internal/test/testfleet"
)

// fault is one thing that can befall a member.
type fault struct {
	name   string
	spares service
	strike func(r *rounds, victim *testfleet.Hub) (repair func())
}

// service is what must go on while a fault lasts.
type service int

const (
	nothing service = iota
	// commands is writes through each of the other hubs.
	commands
	// delivery is that, and new values in the files of both kinds of node.
	delivery
)

var basicFaults = []fault{
	{"kill", delivery, func(r *rounds, victim *testfleet.Hub) func() { return r.kill(victim) }},
	{"pause", delivery, func(_ *rounds, victim *testfleet.Hub) func() {
		victim.Signal(syscall.SIGSTOP)
		return func() { victim.Signal(syscall.SIGCONT) }
	}},
	{"cut off from the other hubs", delivery, func(r *rounds, victim *testfleet.Hub) func() {
		return r.cut(r.machineOf(victim).routesWith(r.peersOf(victim)...))
	}},
	{"deaf to the other hubs", delivery, func(r *rounds, victim *testfleet.Hub) func() {
		return r.cut(r.machineOf(victim).routesFrom(r.peersOf(victim)...))
	}},
	{"full disk", delivery, (*rounds).fillDisk},
}

func (r *rounds) kill(victims ...*testfleet.Hub) (repair func()) {
	for _, hub := range victims {
		hub.Kill()
	}
	return func() { r.startAgain(victims...) }
}

func (r *rounds) startAgain(hubs ...*testfleet.Hub) {
	for _, hub := range hubs {
		r.machineOf(hub).do(hub.Start)
		hub.UnlockQuickly()
	}
}

func (r *rounds) cut(routes []route) (repair func()) {
	before := r.count(routes...).dropped
	r.block(routes...)
	return func() {
		r.unblock(routes...)
		r.dropped += r.count(routes...).dropped - before
	}
}

// fillDisk then writes until the member meets the full disk, since its files have spare pages.
func (r *rounds) fillDisk(victim *testfleet.Hub) (repair func()) {
	r.disks[victim].fill()
	testfleet.Eventually(r.t, func() error {
		r.ballast++
		name := fmt.Sprint("ballast/", r.ballast)
		_, err := ask(victim, api.Set, api.SetRequest{Values: api.Values{name: plain(large)}})
		list, _ := victim.Members() // it may be between two terms
		if said := fmt.Sprint(err, list); !strings.Contains(said, noSpace) {
			time.Sleep(100 * time.Millisecond)
			return fmt.Errorf("%s does not say that its disk is full: %s", victim.Name, said)
		}
		return nil
	})
	return func() {
		if !strings.Contains(victim.Log(), noSpace) {
			r.t.Errorf("the log of %s does not say that its disk is full", victim.Name)
		}
		r.disks[victim].free()
		if victim.Exited() { // as systemd would
			r.startAgain(victim)
		}
	}
}
