//go:build soak

package faults

import (
	"maps"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/test/testfleet"
)

// prepareLongFaults gives each hub a clock of its own, and returns the faults that only the long form has.
func (r *rounds) prepareLongFaults() []fault {
	binaries, clocks := buildWithSteppedClock(r.t), map[*testfleet.Hub]func(time.Duration){}
	for _, hub := range r.hubs {
		clocks[hub] = ownClock(r.t, hub.Process, binaries)
	}
	return []fault{
		{"unheard by the other hubs", delivery, func(r *rounds, victim *testfleet.Hub) func() {
			return r.cut(r.machineOf(victim).routesTo(r.peersOf(victim)...))
		}},
		{"silent machine", delivery, func(r *rounds, victim *testfleet.Hub) func() {
			return r.cut(r.machineOf(victim).routesWith(slices.Collect(maps.Values(r.machines))...))
		}},
		// A majority is left, but one of the two cannot reach it if the other is active.
		{"cut off from one hub", nothing, func(r *rounds, victim *testfleet.Hub) func() {
			return r.cut(r.machineOf(victim).routesWith(r.peersOf(victim)[r.random.IntN(2)]))
		}},
		{"killed with another", nothing, func(r *rounds, victim *testfleet.Hub) func() {
			return r.kill(victim, r.hubs.Without(victim)[r.random.IntN(2)])
		}},
		{"killed with both others", nothing, func(r *rounds, _ *testfleet.Hub) func() { return r.kill(r.hubs...) }},
		{"transfer", delivery, func(r *rounds, victim *testfleet.Hub) func() {
			_, err := ask(victim, api.TransferHub, "")
			testfleet.Must(r.t, err)
			return func() {}
		}},
		// Nodes allow for a minute. It stays wrong, so later failovers are between hubs that disagree about the time.
		{"clock step of seconds", delivery, func(r *rounds, victim *testfleet.Hub) func() {
			clocks[victim](time.Duration(r.random.IntN(41)-20) * time.Second)
			return func() {}
		}},
		// Nodes refuse a hub that is so far off, as they do a single one.
		{"clock step of an hour", commands, func(r *rounds, victim *testfleet.Hub) func() {
			clocks[victim](time.Duration(2*r.random.IntN(2)-1) * time.Hour)
			return func() { clocks[victim](0) }
		}},
	}
}
