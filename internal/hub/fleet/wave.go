package fleet

import (
	"slices"

	"postern/internal/api"
	"postern/internal/wire"
)

// Candidate is a node whose files a stage's change alters, or that holds the change.
type Candidate struct {
	Member
	Link
	// Targets are those whose files it alters. One that only observes proves nothing, and is left out.
	// So are those of an ephemeral node that has gone without a failure.
	Targets []Progress
	// Offered says that a change which this one has taken over has offered it the same files already.
	Offered bool
	// Holds says that one of the node's files has the change, or any part of one that was taken back.
	Holds bool
}

// Progress is how one target stands to a stage's change.
type Progress struct {
	api.Target
	// Has says that its file has the change.
	Has bool
	// Sick says that it has failed or drifted, or needs an approval, with what it has been offered.
	Sick bool
	// Failed says that this change is the likely cause, and that no retry is under way.
	Failed bool
}

// Candidates lists the nodes that the stage with this key concerns, in no order.
func (f *Fleet) Candidates(key string) (candidates []Candidate) {
	f.mu.Lock()
	s := f.stage(key)
	f.mu.Unlock()
	if s == nil {
		return nil
	}
	ids := f.users(s.After.Selectors)
	if s.TakenBack {
		ids = f.Active() // its config may no longer select what its file still holds
	}
	// A hub that hears no node may be cut off itself, and its ephemeral nodes must not then get the change untested.
	_, online := f.Count()
	f.each(ids, func(n *node) {
		c := Candidate{Member: n.Member, Link: n.link, Offered: true}
		for _, t := range n.targets {
			holdsAny := s.HeldBy(t.File)
			alters := s.Open && !t.Observe && f.alters(n, t, s)
			holdsAll := s.Open && (holdsAny || alters) && s.Wanted().Judge(t.File, f.should(n, t, f.present().on(s, s.After)).list).Has
			if alters {
				c.Targets = append(c.Targets, f.progress(n, t, holdsAll))
				c.Offered = c.Offered && !f.altersFrom(s.BeforeFor(n.ID), n, t, s)
			}
			c.Holds = c.Holds || s.TakenBack && holdsAny || !s.TakenBack && holdsAll
		}
		if online > 0 && f.isAway(n) && !slices.ContainsFunc(c.Targets, func(p Progress) bool { return p.Failed }) {
			c.Targets = nil
		}
		if c.Holds || c.Targets != nil {
			candidates = append(candidates, c)
		}
	})
	return candidates
}

func (f *Fleet) progress(n *node, t *target, has bool) Progress {
	s := f.stand(n, t)
	p := Progress{Target: s.Target, Has: has}
	p.Sick = slices.Contains([]wire.TargetState{wire.Failed, wire.Drifted, wire.Held, wire.Denied}, s.State)
	p.Sick = p.Sick || t.UnitFailed || s.WaitsForPartner()
	switch {
	case !has:
	case t.UnitFailed && t.State != wire.Failed: // its state is that of another change, which waits
		p.State, p.Reason = wire.Failed, "its unit has failed"
	case t.Offered.Hash != t.Written.Hash && !t.UnitFailed:
		p.State, p.Reason = wire.Current, "" // what it is busy with, or has failed on, is another change
	default:
		p.State, p.Reason = t.State, t.Reason
	}
	p.Failed = (p.State == wire.Failed || p.State == wire.Blocked) && !slices.Contains(n.retry.Targets, t.Name)
	return p
}

// VersionFor returns the version of a name that an open stage gives a node, if one does. It may be Removed.
func (f *Fleet) VersionFor(id wire.NodeID, name string) (v api.Version, staged bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.stages {
		if pins := s.PinsFor(id); pins != nil {
			if v, staged = pins.Find(name); staged {
				return v, true
			}
		}
	}
	return v, false
}
