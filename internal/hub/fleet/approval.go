package fleet

import (
	"fmt"

	"postern/internal/api"
	"postern/internal/hub/lists"
	"postern/internal/wire"
)

// Ruling is the latest approval or denial for one target.
type Ruling struct {
	// Key names the decision, and sorts decisions by age. Index is the target's place in it.
	Key   string
	Index int
	By    string
	// List is the hash of the list that it is about.
	List wire.Digest
	// Expiry is zero for a denial.
	Expiry wire.Millis
	// Void is an approval that no longer releases anything new.
	Void bool
}

// Rule takes in a ruling that has been committed, unless the target has a later one.
func (f *Fleet) Rule(id wire.NodeID, target string, r Ruling) {
	f.with(id, func(n *node) {
		if n.rulings == nil {
			n.rulings = map[string]Ruling{}
		}
		if n.rulings[target].Key <= r.Key {
			n.rulings[target] = r
			f.announce(n)
			f.OnWork(id, true)
		}
	})
}

// RulingsInUse returns the keys of the rulings that are some target's latest.
func (f *Fleet) RulingsInUse() map[string]bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	keys := map[string]bool{}
	for _, n := range f.nodes {
		for _, r := range n.rulings {
			keys[r.Key] = keys[r.Key] || n.Active
		}
	}
	return keys
}

func (n *node) guards(t *target) bool { return n.RequireApproval || t.RequireApproval }

// guard withholds o unless it needs no approval, or has one.
func (f *Fleet) guard(n *node, t *target, o offer, view outlook) offer {
	ahead := f.isAhead(n, t, view) && t.Written.Hash != o.list.Hash
	if !n.guards(t) && !ahead {
		return o
	}
	if s := f.awaitsRepair(n, t, view); s != nil && ahead {
		return offer{state: wire.Held, reason: fmt.Sprintf("its file may be newer than the restored or recovered hub: `postern approve` lists it once the rollout of change %d has reached it", s.Revision)}
	}
	last := n.rulings[t.Name]
	if last.List != o.list.Hash {
		last = Ruling{}
	}
	approved := last.Expiry != 0
	// What was written once may be sent again. holds is no mere claim of the node's: the hub has sent it that list.
	written := f.makeSameFile(t.Holds, o.list, t.Merges())
	switch {
	case approved && (written || !last.Void && last.Expiry.Time().After(f.now())):
		o.approval = last
	case last.Key != "" && !approved && (!written || t.State == wire.Held || t.State == wire.Denied):
		o.state, o.reason = wire.Denied, wire.Printable("denied by "+last.By)
	case written: // if the node disagrees, it reports the target as held itself
	case ahead && t.Written == wire.Stamp{}:
		o.state, o.reason = wire.Held, "the node that it replaces may have left a file that is newer than the restored or recovered hub: `postern approve` overwrites it"
	case ahead:
		o.state = wire.Held
		o.reason = fmt.Sprintf("it has revision %d, which the hub has lacked since it was restored or recovered: `postern approve` overwrites it", t.Written.Revision)
	default:
		o.state, o.reason = wire.Held, "it awaits `postern approve`"
	}
	return o
}

// Holdup is a target that awaits an approval, was denied one, or has one that it has yet to spend.
type Holdup struct {
	Node     wire.NodeID
	NodeName string
	Target   string
	// State is Held, Denied or Approved.
	State  wire.TargetState
	Reason string
	// Approvers are the fingerprints of the SSH keys that alone can approve it, if there are any.
	Approvers []string
	// Holds is nil if the target has nothing that the hub knows of.
	Holds, Should *lists.List
	Merges        bool
	// Unknown says that it may have a file all the same.
	Unknown bool
	// Ruling is the key of the target's latest.
	Ruling string
	// Compared is how the node says that an Unknown file differs from Should, if it has said.
	Compared wire.Comparison
	// Drifted says that the file is no longer as the node wrote it.
	Drifted bool
}

// Holdups lists those of the given nodes.
func (f *Fleet) Holdups(ids []wire.NodeID) (holdups []Holdup) {
	f.each(ids, func(n *node) {
		for _, t := range n.targets {
			if _, restored := f.sinceBackup(n, t); !n.guards(t) && !restored {
				continue
			}
			s := f.stand(n, t)
			unknown := t.Holds == nil && (t.Written != wire.Stamp{} || f.isAhead(n, t, f.present()))
			h := Holdup{
				Node: n.ID, NodeName: n.Name, Target: t.Name, State: s.State, Reason: s.Reason,
				Holds: t.Holds, Should: s.Should, Merges: t.Merges(), Unknown: unknown,
				Ruling: n.rulings[t.Name].Key, Drifted: t.hasDrifted(),
			}
			if n.shouldCompare(t, s.offer) && t.hasHad(s.offer) {
				h.Compared = t.Compared
			}
			if t.RequireApproval {
				h.Approvers = n.report.Approvers
			}
			switch {
			case s.Should == nil:
			case s.State == wire.Held || s.State == wire.Denied:
				holdups = append(holdups, h)
			case s.offer.approval.Key != "" && t.Written.Hash != s.Should.Hash:
				h.State, h.Reason = api.Approved, "approved by "+s.offer.approval.By+", and not yet written"
				holdups = append(holdups, h)
			}
		}
	})
	return holdups
}
