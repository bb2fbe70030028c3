package rollout

import (
	"maps"
	"slices"

	"postern/internal/api"
)

// Unfinished is a rollout that has not ended.
type Unfinished struct {
	Chosen
	Revision          uint64
	Halted, TakenBack bool
	// Why it has halted may name any secret.
	Why string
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
