package rollout

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/access"
)

func (rs *Rollouts) progressOf(r *rollout) progress {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.progress[r]
}

const goesBack = "; the changed nodes go back to the previous values"

// standing returns r's phase as it is shown, and why.
func (rs *Rollouts) standing(r *rollout, sees access.Scope) (api.RolloutPhase, string) {
	switch p := rs.progressOf(r); {
	case r.Phase == api.RolloutQueued:
		return r.Phase, "it waits for an earlier change"
	case r.Phase == api.RolloutHalted && r.takenBack():
		return r.Phase, r.Why.toldTo(sees) + goesBack
	case r.Phase != api.RolloutRunning:
		return r.Phase, r.Why.toldTo(sees)
	case !p.pausedAt.IsZero():
		return api.RolloutPaused, p.toldTo(sees)
	default:
		return r.Phase, p.toldTo(sees)
	}
}

// shownHolders is how many of the nodes that hold a change which was taken back are named.
const shownHolders = 5

// List reports the rollouts that are open, those that were aborted and that a node still holds,
// and each prefix's latest. It names a rollout's secrets if they are at most mostNames.
func (rs *Rollouts) List(sees access.Scope, mostNames int) (briefs []api.RolloutBrief) {
	visible := rs.table.Load().sorted(func(r *rollout) bool { return sees.Has(r.Plan.Prefix) })
	latest := map[string]*rollout{}
	for _, r := range visible {
		latest[r.Plan.Prefix] = r
	}
	for _, r := range visible {
		view := api.Rollout{
			Prefix: r.Plan.Prefix, Started: r.Started, Revision: r.Revision, TakenBack: r.takenBack() && r.matters(),
			Wave: min(r.Wave+1, len(r.Plan.Waves)), Waves: len(r.Plan.Waves),
		}
		view.State, view.Reason = rs.standing(r, sees)
		view.WaitsFor = rs.progressOf(r).blocker
		rs.count(r, &view)
		if !r.open() && view.Released == 0 && r != latest[r.Plan.Prefix] {
			continue
		}
		if len(r.Names) <= mostNames {
			view.Secrets = slices.DeleteFunc(slices.Sorted(maps.Keys(r.Names)), func(name string) bool { return !sees.Has(name) })
		}
		briefs = append(briefs, api.RolloutBrief{Rollout: view, Changed: len(r.Names)})
	}
	slices.SortStableFunc(briefs, func(a, b api.RolloutBrief) int { return cmp.Compare(a.Prefix, b.Prefix) })
	return briefs
}

// MayOperate reports whether a scope covers the open rollout of a revision: its prefix, and every name of its change.
func (rs *Rollouts) MayOperate(revision uint64, scope access.Scope) bool {
	return slices.ContainsFunc(rs.table.Load().open(), func(r *rollout) bool {
		return r.Revision == revision && (scope.All || scope.Has(r.Plan.Prefix) && scope.HasAll(slices.Collect(maps.Keys(r.Names))))
	})
}

func (rs *Rollouts) count(r *rollout, view *api.Rollout) {
	var holders []string
	for _, c := range rs.Fleet.Candidates(r.key()) {
		view.Nodes++
		if c.Holds {
			holders = append(holders, c.Name)
		}
	}
	view.Released = len(holders)
	if view.TakenBack {
		slices.Sort(holders)
		view.Holders = holders[:min(len(holders), shownHolders)]
	}
}

// Fate is what the rollouts that carry a change have made of it so far.
type Fate struct {
	// Rolling says that more may come of it unaided, and Abandoned that it has been taken back.
	Rolling, Abandoned bool
	// Unfinished is why it has not come to a good end.
	Unfinished error
}

// FateOf finds the rollouts that carry the versions which some names had at a revision.
func (rs *Rollouts) FateOf(revision uint64, wanted map[string]uint64, sees access.Scope) (fate Fate) {
	for _, r := range rs.table.Load().sorted(func(r *rollout) bool { return r.carries(revision, wanted) }) {
		phase, why := rs.standing(r, sees)
		fate.Rolling = fate.Rolling || r.Phase == api.RolloutRunning || r.Phase == api.RolloutQueued
		fate.Abandoned = fate.Abandoned || r.takenBack()
		fate.Unfinished = api.CodeConflict.Errorf("the change is stored, but the rollout of %s is %s: %s", r.Plan.Prefix, phase, cmp.Or(why, "it was taken back"))
	}
	return fate
}

func (r *rollout) carries(revision uint64, wanted map[string]uint64) bool {
	if !r.matters() {
		return false
	}
	madeIt := r.First <= revision && revision <= r.Revision
	for name, number := range wanted {
		v, has := r.Names[name]
		// Setting a name to the value that a rollout has for it waits for that rollout too.
		meanwhile := revision >= r.Revision && (!r.takenBack() || revision < r.TakenBackAt)
		if has && (madeIt && (number == 0 || number >= v.First) || meanwhile && number == v.inForce()) {
			return true
		}
	}
	return false
}

// Standstill is an open rollout that may need an operator.
type Standstill struct {
	Prefix string
	Halted bool
	// PausedAt is zero for one that has yet to say whether it can go on.
	PausedAt time.Time
	Reason   string
}

// Standstills lists them, the oldest first.
func (rs *Rollouts) Standstills() (list []Standstill) {
	for _, r := range rs.table.Load().open() {
		p := rs.progressOf(r)
		if r.Phase == api.RolloutHalted || r.Phase == api.RolloutRunning && (!p.pausedAt.IsZero() || p.What == "") {
			_, why := rs.standing(r, access.Everything)
			list = append(list, Standstill{r.Plan.Prefix, r.Phase == api.RolloutHalted, p.pausedAt, why})
		}
	}
	return list
}
