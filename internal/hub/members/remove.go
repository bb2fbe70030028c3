package members

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/exposure"
	"postern/internal/hub/holdings"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Departure is a node that was revoked or removed, or that a dry run would.
type Departure struct {
	// Node is its last record.
	Node *registry.Node
	// Received is what was ever sent to it, or to a machine that it has replaced.
	Received []string
	// Untold says that it was removed before it could learn that it is revoked.
	Untold bool
	// InviteCancelled says that a token which would have replaced it is now void.
	InviteCancelled bool
}

// Revoke cuts nodes off at once, locked or not: all of them, or on any error none.
func (m *Members) Revoke(a audit.Act, request api.NodesRequest) ([]Departure, error) {
	var nodes []*registry.Node
	change, err := m.Registry.Apply(func() (change registry.Change, err error) {
		if nodes, err = m.chooseToCutOff(a, request, m.Active); err != nil || request.DryRun {
			return change, err
		}
		change = m.cuttingOff(a, nodes)
		nodes = change.Nodes
		return change, nil
	})
	if err != nil {
		return nil, err
	}
	return m.departures(nodes, change.Spent)
}

// revoking is the change that revokes those of the nodes that are active.
func revoking(a audit.Act, nodes []*registry.Node, why string) (change registry.Change) {
	for _, node := range nodes {
		if revoked := *node; node.Active() {
			revoked.Revoked = audit.Now()
			change.Nodes = append(change.Nodes, &revoked)
		}
	}
	change.Record = rowForEach(a.Entailing("revoke"), change.Nodes, why)
	return change
}

// rowForEach is nil for no nodes, which makes a change none.
func rowForEach(a audit.Act, nodes []*registry.Node, why string) func(store.Tx) error {
	if len(nodes) == 0 {
		return nil
	}
	return func(tx store.Tx) error {
		for _, node := range nodes {
			a.Node, a.Detail = node.Name, "id "+string(node.ID)+why
			if err := a.Record(tx); err != nil {
				return err
			}
		}
		return nil
	}
}

func (m *Members) departures(nodes []*registry.Node, cancelled []*registry.Invite) ([]Departure, error) {
	wasInvited := map[string]bool{}
	for _, invite := range cancelled {
		wasInvited[invite.Name] = true
	}
	machines := make([][]wire.NodeID, len(nodes))
	for i, node := range nodes {
		machines[i] = m.Registry.Holders(node.Name)
	}
	departures := make([]Departure, len(nodes))
	return departures, m.DB.View(func(tx store.Tx) error {
		sources, err := exposure.SourcesKnownTo(tx, machines)
		for i, node := range nodes {
			received, _ := holdings.Received(tx, machines[i], func(string) bool { return true }, math.MaxInt)
			received = vault.WithLaterNames(tx, append(received, sources[i]...))
			departures[i] = Departure{Node: node, Received: received, InviteCancelled: wasInvited[node.Name]}
		}
		return err
	})
}

// Remove revokes nodes, lets those that are online learn of it, and then
// deletes them with the machines that they have replaced. Only audit rows and their exposure stay.
func (m *Members) Remove(ctx context.Context, a audit.Act, request api.NodesRequest) ([]Departure, error) {
	var nodes, records []*registry.Node
	var online []wire.NodeID
	change, err := m.Registry.Apply(func() (change registry.Change, err error) {
		if nodes, err = m.chooseToCutOff(a, request, m.Named); err == nil && !request.Force {
			err = m.checkNamesAreFree(nodes)
		}
		if err != nil || request.DryRun {
			return change, err
		}
		for _, node := range nodes {
			records = append(records, m.recordsOf(node.Name)...)
			if !node.Notified && m.Fleet.Online(node.ID) {
				online = append(online, node.ID)
			}
		}
		return m.cuttingOff(a, nodes), nil
	})
	if err != nil {
		return nil, err
	}
	m.awaitNotices(ctx, online)
	departures, err := m.departures(nodes, change.Spent)
	if err != nil || request.DryRun {
		return departures, err
	}
	for i, d := range departures {
		departures[i].Untold = !d.Node.Notified && !m.isTold(d.Node.ID)
	}
	return departures, m.forget(a, records, "")
}

// recordsOf returns the records of every machine that has had a name. It needs the registry to stay as it is.
func (m *Members) recordsOf(name string) (records []*registry.Node) {
	for _, id := range m.Registry.Holders(name) {
		records = append(records, m.Registry.Node(id))
	}
	return records
}

func (m *Members) isTold(id wire.NodeID) bool {
	link, _ := m.Fleet.Last(id)
	return link.Told
}

// awaitNotices returns once the nodes have their notices, or no more of them come for theirs.
func (m *Members) awaitNotices(ctx context.Context, ids []wire.NodeID) {
	const patience = 3 * time.Second
	last := time.Now()
	for len(ids) > 0 && m.Vault.CheckCanSend() == nil && time.Since(last) < patience {
		if !backoff.Sleep(ctx, 5*time.Millisecond, nil) {
			return
		}
		before := len(ids)
		if ids = slices.DeleteFunc(ids, m.isTold); len(ids) < before {
			last = time.Now()
		}
	}
}

// forget deletes nodes that have been revoked. No part of the hub starts new work for such a node.
func (m *Members) forget(a audit.Act, nodes []*registry.Node, why string) error {
	_, err := m.Registry.Apply(func() (change registry.Change, _ error) {
		for _, node := range nodes {
			if present := m.Registry.Node(node.ID); present != nil && !present.Active() {
				change.Removed = append(change.Removed, present)
			}
		}
		if record := rowForEach(a.Entailing("rm-node"), change.Removed, why); record != nil {
			change.Record = func(tx store.Tx) error { return errors.Join(record(tx), m.OnRemove(tx, change.Removed)) }
		}
		return change, nil
	})
	return err
}
