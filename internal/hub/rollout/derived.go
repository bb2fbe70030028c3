package rollout

import (
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/change"
)

// A rollout may be taken back or resumed while the vault is locked, so no template can run then.
// A derived value and its source therefore never move apart: a change to one that would leave
// the other in an open rollout either takes that over, or is refused.

// Reinstate puts in force again what the change will carry of the rollouts that were taken back,
// so that values are derived from what the nodes will get.
func (rs *Rollouts) Reinstate(c *change.Change) error {
	d, err := rs.newDraft(c)
	if err != nil {
		return err
	}
	for _, r := range d.sorted(func(r *rollout) bool { return r.open() && r.takenBack() }) {
		if !slices.ContainsFunc(c.Asked(), r.has) {
			continue
		}
		given := setOf(slices.Concat(c.Asked(), c.Result.Names()))
		for _, name := range slices.Sorted(maps.Keys(r.Names)) {
			if given[name] {
				continue
			}
			if err := c.Reinstate(name, r.Names[name].After); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *content) has(name string) bool {
	_, found := c.Names[name]
	return found
}

// checkApart fails if the change moves a source or a derived value of a rollout that it does not take over.
func (d *draft) checkApart(r *rollout, moved []string) error {
	for _, name := range moved {
		if derived, found := r.sources[name]; found {
			return errBoundTo(r, d.Shown(derived)[0], name)
		}
	}
	for _, edited := range d.Result.Secrets {
		sources := edited.Origin.OrZero().Sources
		if i := slices.IndexFunc(sources, r.has); i >= 0 && edited.Effect != api.Unchanged {
			return errBoundTo(r, d.Shown(edited.Name)[0], d.Shown(sources[i])[0])
		}
	}
	return nil
}

// checkNotRestarted fails if the change would take r over only by way of a derived value, with no
// person behind it. It also fails if r has halted, and the change replaces nothing that r was made for.
func (d *draft) checkNotRestarted(r *rollout) error {
	asked := slices.DeleteFunc(d.Asked(), func(name string) bool { return !r.has(name) })
	switch {
	case r.Phase == api.RolloutHalted && !d.Purges && (d.Renames || len(r.withoutFollowers(asked)) == 0 && slices.ContainsFunc(d.Made(), r.has)):
		return api.CodeConflict.Errorf("this would send change %d out again, which has halted, so nothing was stored: "+
			"set a new value for one of its secrets, or run `postern rollout abort %[1]d` first", r.Revision)
	case d.MayTakeOver == nil && len(asked) == 0:
		return api.CodeConflict.Errorf("a value that is derived from it is in the rollout of change %d, so nothing was stored", r.Revision)
	}
	return nil
}

func errBoundTo(r *rollout, derived, source string) error {
	remedy := "wait for it"
	if r.Phase == api.RolloutHalted {
		remedy = "resume it"
	}
	return api.CodeConflict.Errorf("%[2]s is derived from %[3]s, and one of them is in the rollout of change %[1]d, "+
		"so nothing was stored: %[4]s, or run `postern rollout abort %[1]d`", r.Revision, derived, source, remedy)
}

// withoutFollowers leaves out the names that only followed their sources into r. Whoever may set those may move them.
func (r *rollout) withoutFollowers(secrets []string) []string {
	return slices.DeleteFunc(slices.Clone(secrets), func(name string) bool {
		v, _ := r.after.Find(name)
		return v.Origin.OrZero().Follows
	})
}
