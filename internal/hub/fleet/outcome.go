package fleet

import (
	"path"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/lists"
	"postern/internal/hub/staging"
	"postern/internal/wire"
)

// Outcome is how a change has fared on one target.
type Outcome struct {
	api.Use
	// Final is false while more is to come.
	Final bool
}

// Outcomes returns those of a node's targets that select any of the change's names.
func (f *Fleet) Outcomes(id wire.NodeID, w *lists.Wanted) (outcomes []Outcome) {
	f.with(id, func(n *node) {
		for _, t := range n.targets {
			if w.Concerns(t.File) {
				o := f.outcome(n, t, w)
				if !o.Final && f.isAway(n) {
					o.Away, o.Final = true, true
				}
				outcomes = append(outcomes, o)
			}
		}
	})
	return outcomes
}

func (f *Fleet) outcome(n *node, t *target, w *lists.Wanted) Outcome {
	s := f.stand(n, t)
	use, carrier := api.Use{Node: n.Name, Target: s.Target}, f.carrier(n, t, w)
	should := s.Should
	if carrier != nil {
		should = f.should(n, t, f.present().on(carrier, carrier.After)).list
	}
	v := w.Judge(t.File, should)
	switch {
	case v.OverriddenBy != "":
		use.OverriddenBy = v.OverriddenBy
		return Outcome{use, true}
	case v.Has:
		// Whatever else it waits for, or has failed on, is another change.
		if use.State, use.Reason = wire.Current, ""; t.Offered.Hash == t.Written.Hash {
			use.State, use.Reason = t.State, t.Reason
		} else if t.Observe {
			use.State = wire.WouldChange
		}
		if use.Reason == "" && use.Good() {
			if use.Reason = unmatched(t.Holds); v.Later {
				use.Reason = "it has a later change"
			}
		}
	case carrier != nil && !carrier.Halted:
		if s.Good() || s.State == api.Halted {
			use.State, use.Reason = api.Staged, "it awaits the rollout of "+carrier.Prefix
		}
		return Outcome{use, false}
	case t.Written == wire.Stamp{} && s.offer.missing && carrier == nil && w.OnlyUnsets(t.File):
		use.State, use.Reason = wire.Current, "it has no file, because a secret is not set"
	case s.Good() || s.State == api.Staged:
		use.State, use.Reason = api.Halted, "the change was taken back"
	}
	return Outcome{use, !use.Underway()}
}

// carrier returns the open stage that keeps some of the wanted versions from t.
func (f *Fleet) carrier(n *node, t *target, w *lists.Wanted) *staging.Stage {
	for _, s := range f.stages {
		if !s.Open || s.PinsFor(n.ID) == s.After || !s.Touches(t.File) {
			continue
		}
		for _, name := range w.NamesIn(t.File) {
			// A stage that has taken the change over carries what replaces it.
			if after, has := s.After.Find(name); has && (s.Revision >= w.Revision || after.Number == w.Versions[name]) {
				return s
			}
		}
	}
	return nil
}

// Concerned lists the nodes that select any of the change's names, and apart from those the
// nodes that may: one may be starting just now, and one that listens cannot say that it has a new target.
func (f *Fleet) Concerned(w *lists.Wanted) (users, unknown []wire.NodeID) {
	users = f.users(w.Selectors())
	// covering is every grant that would cover one of the names, so that no node is compared with each.
	covering := map[string]bool{}
	for name := range w.Versions {
		for grant := name; !covering[grant]; grant = path.Dir(grant) {
			covering[grant] = true
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, n := range f.nodes {
		mayHaveNews := n.report.Host == wire.Host{} || len(users) == 0 && n.Listens
		if n.Active && mayHaveNews && slices.ContainsFunc(n.Grants, func(grant string) bool { return covering[grant] }) {
			unknown = append(unknown, n.ID)
		}
	}
	return users, unknown
}

// Forecast is what a change would do to one target.
type Forecast struct {
	api.Use
	// Format is the target's, if its node says, and Gets the changed names that would stand in its file.
	Format string
	Gets   []string
	// Differences are those between its file and the one that it would get. Forecasts with the same share the slice.
	Differences []lists.Difference
}

// Foresee says what d would do in the end to the targets that select any of the changed names.
func (f *Fleet) Foresee(d Delta, w *lists.Wanted) (forecasts []Forecast) {
	type pair struct {
		holds, should wire.Digest
		merges        bool
	}
	var gets lists.Memo[pair, []string]
	var differences lists.Memo[pair, []lists.Difference]
	f.each(f.users(w.Selectors()), func(n *node) {
		view := f.after(d)
		for _, s := range d.Stages {
			if s.Open && s.Revision == d.Revision {
				view = view.on(s, s.After)
			}
		}
		for _, t := range n.targets {
			if !w.Concerns(t.File) {
				continue
			}
			s, o := f.stand(n, t), f.offer(n, t, view)
			forecast := Forecast{Use: api.Use{Node: n.Name, Target: s.Target, Effect: api.Rewritten}, Format: t.Format}
			if len(w.Versions) == 1 {
				forecast.Version = t.versionInFile(w.NamesIn(t.File)[0])
			}
			key := pair{should: o.list.Stamp(), merges: t.Merges()}
			forecast.Gets = gets.Get(key, func() []string {
				return slices.DeleteFunc(w.NamesIn(t.File), func(name string) bool {
					return o.list.Find(name).Number == 0 || o.list.Overrider(name, key.merges) != ""
				})
			})
			switch {
			case o.list == nil:
				forecast.Effect, forecast.Why = api.WouldBlock, o.reason
			case f.makeSameFile(t.Holds, o.list, key.merges) || f.makeSameFile(s.Should, o.list, key.merges):
				forecast.Effect, forecast.OverriddenBy = api.Untouched, o.list.Overrider(w.NamesIn(t.File)[0], key.merges)
			case t.Paused:
				forecast.Effect, forecast.Why = api.WouldBlock, "it is paused, because the node's config has an error"
			case t.Observe:
				forecast.Effect, forecast.Why = api.Untouched, "it only observes"
			case o.state != "":
				forecast.Effect, forecast.Why = api.WouldHold, o.reason
			case s.WaitsForPartner():
				forecast.Effect, forecast.Why = api.WouldHold, s.Reason
			default:
				key.holds = t.Holds.Stamp()
				forecast.Why = unmatched(o.list)
				if t.State != wire.Drifted { // or the file has other bytes than were written
					forecast.Differences = differences.Get(key, func() []lists.Difference {
						return lists.Compare(t.Holds.InFile(key.merges), o.list.InFile(key.merges))
					})
				}
			}
			forecasts = append(forecasts, forecast)
		}
	})
	return forecasts
}
