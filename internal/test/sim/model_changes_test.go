package sim

import (
	"maps"
	"slices"
	"time"

	"postern/internal/api"
)

// changeIn is the values that an answer says were stored. It notes their versions.
func (w *walk) changeIn(e api.Edited, asked Content) Content {
	change := Content{}
	for _, s := range e.Secrets {
		ref := api.Ref{Name: s.Name, Version: s.Version}
		switch s.Effect {
		case api.Unchanged:
		case api.Removed:
			change[s.Name], w.removedAt[s.Name] = "", e.Revision
		default:
			value := asked[s.Name]
			if value == "" {
				stored, err := w.Hub.Get(Root, ref)
				w.require(err == nil, "cannot get %v: %v", ref, err)
				value = string(stored.Expose())
			}
			w.copied[value] = w.madeAt[value] != 0 || w.lost[value]
			w.versions[ref] = append(slices.Clone(w.versions[ref]), value)
			change[s.Name], w.madeAt[value] = value, e.Revision
			delete(w.lost, value)
		}
	}
	return change
}

// take puts a stored change into the model. alone says that no rollout can have moved since the last look.
func (w *walk) take(e api.Edited, change Content, forced, alone bool) {
	if len(change) == 0 {
		return
	}
	defer w.remember()
	w.latest = e.Revision
	if alone && len(w.holding(change)) == 0 {
		before, inForce := Content{}, w.inForce()
		for name := range change {
			before[name] = inForce[name]
		}
		w.before[e.Revision] = before
	}
	if forced {
		for _, r := range w.holding(change) {
			w.ran[r.revision] = w.ran[r.revision] || !alone // it may have left the queue since the last look
		}
		w.force(change)
		return
	}
	next := rollout{revision: e.Revision, after: Content{}, state: api.RolloutQueued}
	for _, r := range w.holding(change) {
		if !slices.Contains(e.TakenOver, r.revision) {
			w.require(!alone && r.state != api.RolloutHalted, "change %d has not taken over rollout %d", e.Revision, r.revision)
			w.settle(r)
			continue
		}
		maps.Copy(next.after, r.after)
		next.forms = slices.Concat(next.forms, r.forms, []Content{r.after})
		sides := slices.Clone(r.earlier)
		if r.out || !alone {
			sides, w.ran[r.revision] = append(sides, r.after), true
		}
		// A node may have a side of each rollout that is taken over.
		for _, other := range slices.Clone(next.earlier) {
			for _, side := range sides {
				both := maps.Clone(other)
				maps.Copy(both, side)
				next.earlier = append(next.earlier, both)
			}
		}
		next.earlier = append(next.earlier, sides...)
	}
	rules := w.rulesOver(change)
	w.require(slices.Equal(rules, e.Rollouts), "change %d falls under %v, but has begun %v", e.Revision, rules, e.Rollouts)
	w.require(len(rules) < 2, "change %d falls under two rollouts", e.Revision)
	if len(rules) == 0 {
		w.settled = with(w.settled, change)
		return
	}
	for _, r := range w.holding(change) {
		w.drop(r.revision)
	}
	next.prefix = rules[0]
	maps.Copy(next.after, change)
	w.ran[e.Revision] = !e.Queued || !alone
	w.open, w.spreads[e.Revision] = append(w.open, next), &spread{began: time.Now(), disturbed: w.faulted}
}

// force sends a change to every node, and with it all of each rollout that has one of its names.
func (w *walk) force(change Content) {
	for _, r := range w.holding(change) {
		w.settle(r)
	}
	w.settled = with(w.settled, change)
}

// takeFollowed finds the changes that the hub has made by itself, from the followed file, before a revision.
func (w *walk) takeFollowed(before uint64) {
	history, _ := w.Hub.History(Root, followed) // it has none after a purge
	slices.SortFunc(history, func(a, b api.Version) int { return int(a.Number) - int(b.Number) })
	for _, v := range history {
		if v.Removed || v.Revision >= before || w.madeAt[w.valueOf(api.Ref{Name: followed, Version: v.Number})] >= v.Revision {
			continue
		}
		e := api.Edited{Revision: v.Revision, Rollouts: []string{reverting}}
		e.Secrets = []api.EditedName{{Name: followed, Version: v.Number, Effect: api.Changed}}
		change := w.changeIn(e, nil)
		w.note("(follow has stored %s as change %d)", change, v.Revision)
		w.take(e, change, false, false)
	}
}

// checkOrder is that of two rollouts which were both in the queue, the later has not gone first.
func (w *walk) checkOrder(queued rollout, running uint64) {
	wasQueued := func(revision uint64) bool {
		r := w.past[0].find(revision)
		return r != nil && r.state == api.RolloutQueued
	}
	w.require(running < queued.revision || !wasQueued(running) || !wasQueued(queued.revision), "rollout %d has overtaken %d", running, queued.revision)
}

// takePhases follows the rollouts to where the hub says they are.
func (w *walk) takePhases(listed []api.Rollout) {
	running := map[string]uint64{}
	for _, r := range slices.Clone(w.open) {
		now := api.Rollout{State: api.RolloutDone} // only the latest that has ended is listed
		if i := slices.IndexFunc(listed, func(l api.Rollout) bool { return l.Revision == r.revision }); i >= 0 {
			now = listed[i]
		}
		w.require(r.state != api.RolloutHalted || now.State == r.state, "rollout %d was halted, and is now %s", r.revision, now.State)
		w.require(now.State.Open() || now.State == api.RolloutDone, "rollout %d is %s, which nobody asked for", r.revision, now.State)
		if now.State != r.state {
			w.ran[r.revision] = true
			w.note("(rollout %d is %s in wave %d: %s)", r.revision, now.State, now.Wave, now.Reason)
		}
		w.checkSpread(r, now)
		switch next := w.find(r.revision); now.State {
		case api.RolloutDone:
			w.settle(r)
		case api.RolloutHalted:
			next.state, next.takenBack, next.out = now.State, r.prefix == reverting, r.prefix != reverting
			w.require(now.TakenBack == next.takenBack, "rollout %d is halted, and taken back: %t", r.revision, now.TakenBack)
			if next.takenBack {
				next.earlier = nil
			}
		case api.RolloutQueued:
			next.state = now.State
		default:
			w.require(running[r.prefix] == 0, "rollouts %d and %d run at once", running[r.prefix], r.revision)
			next.state, next.out, running[r.prefix] = now.State, true, r.revision
		}
	}
	for _, r := range w.open {
		if r.state == api.RolloutQueued {
			w.require(running[r.prefix] != 0, "rollout %d is queued behind nothing", r.revision)
			w.checkOrder(r, running[r.prefix])
		}
	}
	for _, l := range listed {
		w.require(!l.State.Open() || w.find(l.Revision) != nil, "rollout %d is %s, but should have ended", l.Revision, l.State)
	}
}
