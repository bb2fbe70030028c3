package rotation

import (
	"cmp"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/access"
)

// standing is a worker at one moment.
type standing struct {
	secret string
	plan   *plan
	record *record
	hold   hold
	news   <-chan struct{}
	// started is when the hub did.
	started time.Time
}

func (w *worker) standing() standing {
	w.mu.Lock()
	defer w.mu.Unlock()
	return standing{w.secret, w.plan, w.record, w.hold, w.news, w.started}
}

// List reports the rotations whose secrets are in the scope, by name.
func (rs *Rotations) List(sees access.Scope) []api.Rotation {
	views := []api.Rotation{}
	for _, w := range rs.all() {
		if s := w.standing(); sees.Has(w.secret) && (s.plan != nil || s.record.Turn != nil) {
			views = append(views, rs.describe(s, sees))
		}
	}
	slices.SortFunc(views, func(a, b api.Rotation) int { return cmp.Compare(a.Name, b.Name) })
	return views
}

// Show reports one.
func (rs *Rotations) Show(chosen Chosen, sees access.Scope) api.Rotation {
	return rs.describe(chosen.worker.standing(), sees)
}

func (rs *Rotations) describe(s standing, sees access.Scope) api.Rotation {
	r, t, p := s.record, s.record.Turn, s.plan
	view := api.Rotation{
		Secret: s.secret, Step: api.StepIdle, Last: r.Last, Asked: r.Asked != nil, Removed: p == nil,
		WaitsFor: s.hold.describe(sees.Has), Lacking: visible(listed(s.hold.laggards), sees.Has), CutOff: visible(r.CutOff, sees.Has),
		Restored: t == nil && rs.mayBeOutdated(r),
	}
	if p != nil {
		view.Every, view.Window = time.Duration(p.Every), p.Window.String()
		view.Due = t == nil && p.Every != 0 && time.Now().After(r.due(p))
		view.Next = rs.next(p, r, time.Now().UTC().Truncate(time.Second))
	}
	if t != nil {
		p, view.Step = t.Plan, t.Step
		if !view.Next.IsZero() {
			view.Next = s.plan.Window.Next(latest(t.At.Add(view.Every), view.Next))
		}
	}
	if p != nil {
		if view.Name = p.Name; p.Users != nil {
			view.UserSecret = p.Rule.UserSecret
		}
	}
	if s.hold.revision != 0 {
		if why := rs.Rollouts.WhyPaused(s.hold.revision, sees); why != "" {
			view.WaitsFor += ", which is paused: " + why
		}
	}
	if view.Step == api.StepKeepOld && view.WaitsFor == "" {
		view.WaitsFor = "keep_old to pass, at " + t.Stepped.Add(time.Duration(*p.KeepOld)).Format(time.RFC3339)
	}
	if r.Failure != nil {
		view.Failure, view.FailedAt = r.Failure.toldTo(sees), r.Failure.At
	}
	patience := time.Duration(rs.Config().AlertSilentAfter)
	view.Overdue, view.Stuck = s.isOverdue(patience), s.isStuck(patience)
	return view
}

// isOverdue is for a turn that should have delivered by now. One that only waits out keep_old or a healthy rollout is not.
func (s standing) isOverdue(patience time.Duration) bool {
	r, t := s.record, s.record.Turn
	var wanted time.Time
	switch due := r.due(s.plan); {
	case s.hold.rollout && !s.hold.halted, t != nil && !t.isUndelivered():
		return false
	case t != nil:
		wanted = t.At
	case r.Asked != nil:
		wanted = r.Asked.At
	case s.hold.restored:
		wanted = s.started
	case due.IsZero():
		return false
	default:
		wanted = s.plan.Window.Next(due)
	}
	// A turn that has just been let go is not late for having waited.
	return time.Since(wanted) > patience && (s.hold.why != "" || t == nil && r.Asked == nil && !s.hold.until.IsZero())
}

// isStuck is for a turn that cannot take a password off the server.
func (s standing) isStuck(patience time.Duration) bool {
	t := s.record.Turn
	if t == nil || t.isUndelivered() || s.hold.rollout && !s.hold.halted {
		return false
	}
	since := latest(t.Moved, t.Stepped)
	if t.Step == api.StepKeepOld {
		since = since.Add(time.Duration(*t.Plan.KeepOld))
	}
	return (s.hold.why != "" || s.record.Pause.Count > 0) && time.Since(since) > patience
}

// visible leaves out the targets that take the password under a name outside the scope.
func visible(all api.Laggards, sees func(name string) bool) api.Laggards {
	all.First = slices.DeleteFunc(slices.Clone(all.First), func(l api.Laggard) bool { return !sees(l.Secret) })
	return all
}

func (h *hold) describe(sees func(name string) bool) string {
	if len(h.laggards) == 0 {
		return h.why
	}
	return h.why + ": " + visible(listed(h.laggards), sees).String()
}
