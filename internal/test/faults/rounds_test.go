package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

var roundCount = flag.Int("rounds", scale(len(basicFaults), 500), "how many faults TestThreeHubsThroughRoundsOfFaults takes")

// rounds is one run of that test.
type rounds struct {
	*site
	random  *rand.Rand
	traffic *traffic
	counter *counter
	// nodes stay to the end. Each of revoked was enrolled for one round.
	nodes, revoked []*testfleet.Node
	disks          map[*testfleet.Hub]disk
	// dropped counts the packets that partitions have cost, and ballast the values that were written to fill a disk.
	dropped, ballast int
}

func TestThreeHubsThroughRoundsOfFaults(t *testing.T) {
	if !isolated(t) {
		return
	}
	r := &rounds{site: newSite(t), random: seeded(t), disks: map[*testfleet.Hub]disk{}}
	for _, hub := range r.hubs {
		r.disks[hub] = mountDiskOf(t, hub.StateDir, 2<<30)
	}
	kinds := slices.Concat(basicFaults, r.prepareLongFaults())
	r.start()
	pause := scale(30*time.Millisecond, 60*time.Millisecond)
	var stopTraffic, stopCounter func()
	r.traffic, stopTraffic = startTraffic(t, r.hubs, pause)
	r.counter, stopCounter = startCounter(t, r.hubs, pause)
	for _, mode := range modes {
		r.nodes = append(r.nodes, r.addNode(string(mode), mode, counterTarget))
		r.counter.watch(r.nodes[len(r.nodes)-1])
	}
	r.counter.awaitDelivery(r.nodes...)

	for round := 0; round < *roundCount && !t.Failed(); round++ {
		if round%len(kinds) == 0 {
			r.random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
		}
		r.play(round, kinds[round%len(kinds)])
	}
	stopTraffic()
	stopCounter()

	if r.dropped == 0 {
		t.Error("no partition has dropped a packet")
	}
	active := r.hubs.Active()
	testfleet.Must(t, r.traffic.check(t, active), r.counter.check())
	for _, node := range r.revoked {
		active.AwaitNode(node.Name, api.Revoked)
	}
	rows := expectOneAuditChain(t, r.hubs)
	t.Logf("%d rounds: %s; %d values for the nodes, %d nodes revoked, %d audit rows",
		*roundCount, r.traffic, len(r.counter.committed), len(r.revoked), rows)
}

// play is one round: a fault, service in spite of it, its repair, and full service again.
func (r *rounds) play(round int, kind fault) {
	var reconnectRevoked func()
	if every := scale(3, 5); round%every == 0 {
		reconnectRevoked = r.revokeANode(round / every)
	}
	// The first rounds always strike the active hub, and wait for the others to serve.
	victim, role, cutShort := r.hubs.Active(), "active", false
	if round >= len(basicFaults) {
		if r.random.IntN(4) == 0 {
			victim, role = r.hubs.Without(victim)[r.random.IntN(2)], "standby"
		}
		cutShort = r.random.IntN(4) == 0
	}
	r.t.Logf("round %d, at %.3f s: %s, %s (%s)", round, time.Since(r.traffic.began).Seconds(), kind.name, victim.Name, role)

	var story []string
	last := time.Now()
	lap := func(what string) {
		story, last = append(story, fmt.Sprintf("%s %.1f s", what, time.Since(last).Seconds())), time.Now()
	}
	defer func() { r.t.Log("  ", strings.Join(story, ", ")) }()

	repair := kind.strike(r, victim)
	if reconnectRevoked != nil {
		reconnectRevoked()
	}
	if cutShort || kind.spares == nothing { // the repair may then come in the middle of an election
		time.Sleep(time.Duration(r.random.Int64N(int64(1500 * time.Millisecond))))
		lap("left for")
	} else {
		r.traffic.awaitWrites(r.hubs.Without(victim)...)
		lap("writes after")
		if kind.spares == delivery {
			r.counter.awaitDelivery(r.nodes...)
			lap("files after")
		}
	}
	repair()
	r.traffic.awaitWrites(r.hubs...)
	r.hubs.AwaitAll()
	lap("repaired, and all hubs after")
	r.counter.awaitDelivery(r.nodes...)
	lap("files after")
}

// revokeANode revokes a new node that is cut off. So it still has its identity when it meets the next active hub.
func (r *rounds) revokeANode(number int) (reconnect func()) {
	if len(r.revoked) >= 2 {
		r.revoked[len(r.revoked)-2].Kill() // unless it has learned, and has stopped itself
	}
	node := r.addNode(fmt.Sprint("revoked", number), modes[number%len(modes)], counterTarget)
	r.revoked = append(r.revoked, node)
	r.counter.watch(node)
	r.counter.awaitDelivery(node)
	routes := r.machines[node.Process].routesWith(r.machinesOf(r.hubs)...)
	r.block(routes...)
	_, err := ask(r.hubs[r.random.IntN(len(r.hubs))], api.Revoke, node.Name)
	testfleet.Must(r.t, err)
	r.counter.noteRevoked(node)
	return func() { r.unblock(routes...) }
}

// expectOneAuditChain kills the hubs, and reads each one's own database. It returns the chain's length.
func expectOneAuditChain(t *testing.T, hubs testfleet.Hubs) (rows uint64) {
	head, err := api.VerifyAudit.Do(t.Context(), hubs.Active().API, wire.Digest{})
	testfleet.Must(t, err)
	for _, hub := range hubs {
		hubs.AwaitListed(hub, func(m api.HubMember) bool { return m.Lag == 0 && m.Role != api.HubUnreachable })
	}
	for _, hub := range hubs {
		hub.Kill()
	}
	for _, hub := range hubs {
		hub.EditDB(func(tx store.Tx) error {
			if _, err := audit.Verify(tx, head.Hash); err != nil {
				t.Errorf("%s, with %d of %d rows: %v", hub.Name, audit.Last(tx), head.Rows, err)
			}
			return nil
		})
	}
	return head.Rows
}
