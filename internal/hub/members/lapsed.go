package members

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// The hub cannot tell a dead ephemeral node from one that is cut off, until that reports again. Then its beat has the
// run from before, which is on no disk. So the process that was cut off comes back, and the keys of a dead machine do not.

// returnTime is how long after its removal an ephemeral node can come back.
const returnTime = 7 * 24 * time.Hour

func digestOfRun(run string) wire.Digest { return sha256.Sum256([]byte(run)) }

// NoteRun stores the run with which an ephemeral node reports.
func (m *Members) NoteRun(id wire.NodeID, run string) error {
	digest := digestOfRun(run)
	isNews := func(tx store.Tx) bool { return registry.Has(tx, id) && registry.RunOf(tx, id) != digest }
	return m.updateIf(isNews, func(tx store.Tx) error { return registry.PutRun(tx, id, digest) })
}

// updateIf spares the disk a commit that would write nothing.
func (m *Members) updateIf(isNeeded func(store.Tx) bool, write func(store.Tx) error) error {
	needed := false
	err := m.DB.View(func(tx store.Tx) error {
		needed = isNeeded(tx)
		return nil
	})
	if err != nil || !needed {
		return err
	}
	return m.DB.Update(func(tx store.Tx) error {
		if !isNeeded(tx) {
			return nil
		}
		return write(tx)
	})
}

// Lapsed returns the ephemeral node of this id if it may still come back, or else nil.
func (m *Members) Lapsed(id wire.NodeID) (lapsed *registry.Lapsed, err error) {
	err = m.DB.View(func(tx store.Tx) error {
		lapsed, err = registry.GetLapsed(tx, id)
		return err
	})
	if lapsed == nil || time.Since(lapsed.At) > returnTime {
		return nil, err
	}
	return lapsed, err
}

// LapsedListeners lists the listening nodes that may still come back. It lists none while the hub could not take them.
func (m *Members) LapsedListeners() (found []*registry.Lapsed, err error) {
	if m.Vault.CheckCanSend() != nil {
		return nil, nil //nolint:nilerr // that is no failure of the list
	}
	err = m.DB.View(func(tx store.Tx) error {
		found = slices.DeleteFunc(registry.AllLapsed(tx), func(l *registry.Lapsed) bool {
			return l.Node.Endpoint == "" || time.Since(l.At) > returnTime
		})
		return nil
	})
	return found, err
}

// Readmit takes a signed beat's run, and puts the node back in the fleet if that shows that it was alive all along.
// Either way it has no second try.
func (m *Members) Readmit(id wire.NodeID, run string) error {
	m.rotating.Lock()
	defer m.rotating.Unlock()
	return m.Vault.With(func(keys *vault.Keys) error {
		lapsed, err := m.Lapsed(id)
		if lapsed == nil {
			return err
		}
		node := lapsed.Node
		drop := func(tx store.Tx) error { return registry.DropLapsed(tx, id) }
		if lapsed.Run != digestOfRun(run) || node.ID != id || node.Verify(keys) != nil || m.hasSuccessor(node) {
			return m.DB.Update(drop)
		}
		a := audit.NewAct(audit.NodeActor(node.Name), "enroll")
		a.Node, a.Detail = node.Name, fmt.Sprintf("id %s, %s, back after it was cut off", id, describeRole(node.Role))
		// Its revoked record is still there if the config has its name.
		if err := m.forget(audit.NewAct(audit.Hub, "rm-node"), []*registry.Node{node}, ", to take it back"); err != nil {
			return err
		}
		_, err = m.Registry.Apply(func() (registry.Change, error) {
			if lapsed, err := m.Lapsed(id); lapsed == nil || m.hasSuccessor(node) { // an operator came first
				return registry.Change{}, err
			}
			record := func(tx store.Tx) error { return errors.Join(drop(tx), a.Record(tx)) }
			return registry.Change{Nodes: []*registry.Node{node}, Record: record}, nil
		})
		return err
	})
}

// hasSuccessor reports whether a node's name has been given or promised to another machine.
func (m *Members) hasSuccessor(node *registry.Node) bool {
	if other := m.Registry.Named(node.Name); other != nil && (other.Active() || other.Enrolled.After(node.Enrolled)) {
		return true
	}
	return m.isInvited(node.Name) && m.Registry.InviteFor(node.Name).Replaces != node.ID
}

// barReturns keeps the removed ephemeral nodes that a request to revoke or remove covers from coming back.
// It needs the registry to stay as it is.
func (m *Members) barReturns(a audit.Act, request api.NodesRequest) (barred []*registry.Node, err error) {
	if request.DryRun || len(request.Nodes) == 0 {
		return nil, nil
	}
	isCovered := func(l *registry.Lapsed) bool {
		lacks := func(label string) bool { return !l.Node.Matches([]string{label}) }
		return slices.Contains(request.Nodes, l.Node.Name) || !slices.ContainsFunc(request.Nodes, lacks)
	}
	err = m.updateIf(registry.AnyLapsed, func(tx store.Tx) error {
		if barred, err = registry.DropLapsedWhere(tx, isCovered); err != nil || barred == nil {
			return err
		}
		return rowForEach(a.Entailing("revoke"), barred, ", already removed for its silence")(tx)
	})
	return barred, err
}

// chooseToCutOff is choose for a command that revokes. It also bars returns, even if it fails.
func (m *Members) chooseToCutOff(a audit.Act, request api.NodesRequest, find func(string) (*registry.Node, error)) ([]*registry.Node, error) {
	barred, err := m.barReturns(a, request)
	if err != nil {
		return nil, err
	}
	nodes, err := m.choose(request, find)
	return nodes, sayingBarred(err, barred)
}

// sayingBarred adds to a command's error what it has done all the same.
func sayingBarred(err error, barred []*registry.Node) error {
	if err == nil || barred == nil {
		return err
	}
	var nodeNames []string
	for _, node := range barred {
		nodeNames = append(nodeNames, node.Name)
	}
	return fmt.Errorf("%w (removed as ephemeral earlier, and now unable to come back: %s)", err, names.Summarise(nodeNames))
}

func (m *Members) dropOldLapsed() error {
	return m.updateIf(registry.AnyLapsed, func(tx store.Tx) error {
		_, err := registry.DropLapsedWhere(tx, func(l *registry.Lapsed) bool { return time.Since(l.At) > returnTime })
		return err
	})
}
