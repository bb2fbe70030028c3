package rollout

import (
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/access"
)

// Unfinished is a rollout that has not ended.
type Unfinished struct {
	Chosen
	Revision          uint64
	Halted, TakenBack bool
	// Why it has halted may name any secret.
	Why string
}

// WhyPaused says what the open rollout of a change waits for, as a caller may be told. It is empty unless that is paused.
func (rs *Rollouts) WhyPaused(revision uint64, sees access.Scope) string {
	for _, r := range rs.table.Load().sorted(func(r *rollout) bool { return r.open() && r.Revision == revision }) {
		if phase, why := rs.standing(r, sees); phase == api.RolloutPaused && sees.Has(r.Plan.Prefix) {
			return why
		}
	}
	return ""
}

// Holding returns the oldest open rollout that has any of the secrets.
func (rs *Rollouts) Holding(secrets []string) (open Unfinished, found bool) {
	holding := rs.table.Load().sorted(func(r *rollout) bool { return r.open() && slices.ContainsFunc(secrets, r.has) })
	if len(holding) == 0 {
		return open, false
	}
	r := holding[0]
	return Unfinished{
		Chosen: Chosen{r.Plan.Prefix, slices.Sorted(maps.Keys(r.Names)), r.key()}, Revision: r.Revision,
		Halted: r.Phase == api.RolloutHalted, TakenBack: r.takenBack(), Why: r.Why.Error(),
	}, true
}
