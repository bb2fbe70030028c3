package sim

import (
	"maps"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/names"
	"postern/internal/node/config"
	"postern/internal/wire"
)

// file is what the walk has seen of one target, on the node itself.
type file struct {
	*config.Target
	node *Node
	// partners are the other targets that its unit reads.
	partners []*file

	// now is what it had at the last look, and reads what its service has read since. walk.mu guards reads.
	now   Content
	reads []read
	// trail is all that it has had since its node could last report it. The hub may answer with any of that.
	trail []Content
	// allowed is the files that its node may have been given, and may write at any time.
	allowed map[string]bool
	// unsure says that the hub may have no record of it, after a restore or a new enrolment.
	unsure bool
	// mayBeAhead says that it has not changed since a restore, so that the hub may hold its next change.
	mayBeAhead bool
	// decisions counts those that concerned it.
	decisions int
}

type read struct {
	Content
	at time.Time
}

func (f *file) String() string { return f.node.Name + "/" + f.Name }

func (f *file) selects(name string) bool {
	return slices.ContainsFunc(f.Secrets, func(s names.Selector) bool { return s.Matches(name) })
}

// overrider is the name that stands in c in place of another, by a later selector.
func (f *file) overrider(c Content, name string) string {
	for other := range c {
		if other != name && keyOf(other) == keyOf(name) && layOut(f.Target, with(c, Content{name: name + "@"}))[name] == "" {
			return other
		}
	}
	return ""
}

// refuses reports whether the node puts the old file back after it has tried c.
func (f *file) refuses(c Content) bool { return c.Has(Bad) || *f.Settle > 0 && c.Has(Slow) }

// isAhead reports whether the file has a value that was lost in a restore.
func (w *walk) isAhead(f *file) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f.now)), func(value string) bool { return w.lost[value] })
}

// allow adds the files that a target may be given under m.
func (w *walk) allow(f *file, m model, ran func(rollout) bool, decided ...model) {
	guarded := m.guards(f) || w.isAhead(f)
	for _, view := range m.views(f, ran) {
		text := view.String()
		// A decision may have come before or after the commands that ran beside it.
		approved := slices.ContainsFunc(decided, func(m model) bool {
			file, found := m.approved[f]
			return found && file == text
		})
		switch {
		case view != nil && (!guarded || approved):
			f.allowed[text] = true
		case view == nil && !guarded && slices.ContainsFunc(slices.Concat(m.open, m.aborted), func(r rollout) bool { return r.hasName(f.selects) }):
			f.allowed[""] = true // a new name may be taken back, and the file with it
		}
	}
}

// checkWrites is that each file which a service has read was released to it, whole.
func (w *walk) checkWrites(f *file, reads []read) {
	allowPast := func() {
		for _, m := range w.past {
			if w.reachable[f.node] {
				w.allow(f, m, func(r rollout) bool { return r.out || w.ran[r.revision] }, w.past...)
			}
		}
	}
	// If nothing was written, catchUp is all that is needed.
	if reads != nil || !w.isOnline(f.node) {
		allowPast()
	}
	for _, r := range append(reads, read{Content: f.node.Holds(f.Name)}) {
		w.require(f.allowed[r.String()], "%s has had [%s], which is part of a change or was not released to it; it may have %q",
			f, r, slices.Sorted(maps.Keys(f.allowed)))
		wasAhead := w.isAhead(f)
		f.mayBeAhead = f.mayBeAhead && (maps.Equal(r.Content, f.now) || f.refuses(r.Content) || f.unsure)
		// With no file there is no stamp, and the hub goes by the node that this one has replaced.
		f.mayBeAhead = f.mayBeAhead || w.restored && len(r.Content) == 0
		f.now, f.trail = r.Content, append(f.trail, r.Content)
		if wasAhead && !w.isAhead(f) {
			allowPast()
		}
	}
}

// catchUp narrows what a target may have, once its node has heard all that the hub has to say.
func (w *walk) catchUp(f *file) {
	f.trail, f.allowed = []Content{f.now}, map[string]bool{f.now.String(): true}
	w.allow(f, w.model, isOut, w.model)
}

// isHeldBack reports whether f waits for a partner that really cannot change.
func (w *walk) isHeldBack(f *file) bool {
	return w.states[f].WaitsForPartner() && slices.ContainsFunc(f.partners, func(partner *file) bool {
		return w.states[partner].State == wire.Held || w.states[partner].State == wire.Denied
	})
}

// checkArrival is that a node which is online has what it should, unless it has a reason not to.
func (w *walk) checkArrival(f *file, state wire.TargetState) {
	views := w.views(f, isOut)
	has := slices.ContainsFunc(views, func(view Content) bool { return view != nil && maps.Equal(view, f.now) })
	blocked := slices.ContainsFunc(views, func(view Content) bool { return view == nil })
	switch {
	case has:
	case state == wire.Held || state == wire.Denied || w.isHeldBack(f):
	case slices.ContainsFunc(views, f.refuses) || f.partners != nil && state == wire.Failed:
	// After a restore, a folder may never have had a secret. That looks like a typing error, and empties nothing.
	case state == wire.Blocked && !slices.ContainsFunc(slices.Collect(maps.Keys(w.versions)), func(ref api.Ref) bool { return f.selects(ref.Name) }):
	case blocked:
		w.checkTakenBack(f)
	// A target with no file is not given a secret that is being removed.
	case len(f.now) == 0 && slices.ContainsFunc(w.open, func(r rollout) bool {
		return r.hasName(func(name string) bool { return f.selects(name) && r.after[name] == "" })
	}):
	default:
		w.failf("%s is %s with [%s], and should have one of %q", f, state, f.now, views)
	}
}

// checkTakenBack is that a target with nothing to go back to has lost a change all the same.
func (w *walk) checkTakenBack(f *file) {
	if w.guards(f) || f.unsure || w.ungranted[f.node.Name] != "" {
		return
	}
	for _, r := range slices.Concat(w.open, w.aborted) {
		w.require(!r.takenBack || !w.isTraceable(r) || !holdsAny(f.now, r.after), "%s still has [%s] of change %d", f, f.now, r.revision)
	}
}

// isTraceable reports whether a file's values alone say if it has r's change.
func (w *walk) isTraceable(r rollout) bool {
	return !slices.ContainsFunc(append(slices.Clone(r.forms), r.after), func(form Content) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(form)), func(value string) bool { return value == "" || w.copied[value] })
	})
}

// leftTraceIn reports whether c has a value of r's, or of a change that r has taken over.
func (r rollout) leftTraceIn(c Content) bool {
	return holdsAny(c, r.after) || slices.ContainsFunc(r.forms, func(form Content) bool { return holdsAny(c, form) })
}

func holdsAny(c, change Content) bool {
	for name, value := range change {
		if value != "" && c[name] == value {
			return true
		}
	}
	return false
}
