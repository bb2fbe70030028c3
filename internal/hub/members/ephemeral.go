package members

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/exposure"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

const (
	// leastSilence outlasts the time between two reports of a node that is well.
	leastSilence = time.Minute
	expireEvery  = 5 * time.Second
)

// hearing is the hub's proof that nodes can reach it. A node's silence counts only while
// others are heard. So it stands still while the hub is down, paused or cut off.
type hearing struct {
	// last is when a node was last heard. There has been no long gap since steadySince.
	last, steadySince time.Time
	// proven is the start of the time that the latest look has added, which ends at last.
	proven time.Time
}

// note takes the latest time at which any node was heard.
func (h *hearing) note(heard time.Time) {
	heard = heard.Round(0) // by the wall clock, which goes on while the machine sleeps
	h.proven = h.last
	if heard.IsZero() {
		return
	}
	if heard.Sub(h.last).Abs() > wire.MaxSilence {
		h.last, h.steadySince, h.proven = heard, heard, heard
	}
	h.last = later(h.last, heard)
}

// isSteady reports whether every node that is alive has had the time to come back since the last gap.
func (h *hearing) isSteady() bool { return h.last.Sub(h.steadySince) >= wire.MaxSilence }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// silence is how long a node has provably not been heard, since it last was.
type silence struct {
	since  time.Time
	length time.Duration
}

// expiry is what ExpireNodes keeps from one look to the next. A restart of the hub starts it afresh.
type expiry struct {
	// A node on the hub's own machine is heard with the network down, so it proves nothing about the others.
	ownHost     string
	any, remote hearing
	silences    map[wire.NodeID]silence
}

// ExpireNodes removes each ephemeral node that has been silent for its time, and invites that expired long ago.
func (m *Members) ExpireNodes(ctx context.Context) error {
	var e expiry
	e.ownHost, _ = os.Hostname() // without it, every node counts as remote
	for look := 0; backoff.Sleep(ctx, expireEvery, nil); look++ {
		if m.Vault.CheckCanSend() != nil {
			e.any, e.remote = hearing{}, hearing{}
			continue
		}
		err := errors.Join(m.expire(&e), m.dropExpiredInvites())
		if look%int(time.Hour/expireEvery) == 0 {
			err = errors.Join(err, m.dropOldLapsed())
		}
		if err != nil {
			m.Log.Error("cannot remove ephemeral nodes or expired invites", "error", err)
		}
	}
	return nil
}

func (m *Members) expire(e *expiry) error {
	const why = ", ephemeral and silent"
	a, due := audit.NewAct(audit.Hub, "rm-node"), []*registry.Node{}
	_, err := m.Registry.Apply(func() (registry.Change, error) {
		due = m.overdue(e)
		return expiring(a, due, why), nil
	})
	if err != nil || len(due) == 0 {
		return err
	}
	// A name that the config uses stays with its revoked node, so that no token for several can give it away.
	places := m.places()
	return m.forget(a, slices.DeleteFunc(due, func(node *registry.Node) bool { return places[node.Name] != nil }), why)
}

// expiring revokes nodes whose end was expected, so status does not remind of what they have had.
// One that an operator has revoked before keeps its reminder.
func expiring(a audit.Act, nodes []*registry.Node, why string) registry.Change {
	change := revoking(a, nodes, why)
	if record, revoked := change.Record, change.Nodes; record != nil {
		change.Record = func(tx store.Tx) error {
			err := record(tx)
			for _, node := range revoked {
				active := *node
				active.Revoked = time.Time{}
				err = errors.Join(err, exposure.Dismiss(tx, node.ID), registry.PutLapsed(tx, &active, node.Revoked))
			}
			return err
		}
	}
	return change
}

// overdue adds the time since the last look to each silence, and returns the nodes whose time is up.
func (m *Members) overdue(e *expiry) (due []*registry.Node) {
	nodes := m.Registry.Nodes()
	before := e.silences
	e.silences = map[wire.NodeID]silence{}
	if !slices.ContainsFunc(nodes, func(node *registry.Node) bool { return node.Ephemeral > 0 }) {
		return nil
	}
	m.listen(e, nodes)
	for _, node := range nodes {
		if node.Ephemeral == 0 {
			continue
		}
		link, report := m.Fleet.Last(node.ID)
		proof := &e.remote
		if report.Host.Name == e.ownHost {
			proof = &e.any
		}
		s := before[node.ID]
		if seen := later(link.LastSeen, node.Enrolled); !seen.Equal(s.since) {
			s = silence{since: seen}
		}
		s.length += max(0, proof.last.Sub(later(proof.proven, s.since)))
		e.silences[node.ID] = s
		if s.length >= node.Ephemeral && proof.isSteady() && !link.Online(time.Now()) {
			due = append(due, node)
		}
	}
	return due
}

// listen finds when a node was last heard. One that tries to enrol counts, since it may be waiting for a name.
func (m *Members) listen(e *expiry, nodes []*registry.Node) {
	var anywhere, remote time.Time
	if asked := m.lastEnrollment.Load(); asked != nil {
		anywhere, remote = *asked, *asked
	}
	for _, node := range nodes {
		link, report := m.Fleet.Last(node.ID)
		if !link.Online(time.Now()) {
			continue
		}
		anywhere = later(anywhere, link.LastSeen)
		if report.Host.Name != e.ownHost {
			remote = later(remote, link.LastSeen)
		}
	}
	e.any.note(anywhere)
	e.remote.note(remote)
}
