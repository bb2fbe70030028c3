package apply

import (
	"slices"
	"time"

	"postern/internal/backoff"
	"postern/internal/node/ledger"
)

// checkEvery is how often files are compared with their record even if nothing has happened. That
// finds what inotify cannot, such as a mount that hides a file.
const checkEvery = 30 * time.Second

var (
	// restartPace stays under systemd's default of five starts in ten seconds, with one left for a rollback.
	restartPace = backoff.Pace{Burst: 2, Gap: 4 * time.Second}
	reloadPace  = backoff.Pace{Burst: 5, Gap: 500 * time.Millisecond}
	// repairPace limits the repairs of a file that another program keeps changing.
	repairPace = backoff.Pace{Burst: 5, Gap: 10 * time.Second}
)

// pacer has, for each thing that is rate-limited, the time at which it may use its whole burst again.
type pacer map[string]time.Time

func (p pacer) spend(key string, rate backoff.Pace) {
	p[key] = rate.Spend(p[key], 1)
}

func (p pacer) allowedAt(key string, rate backoff.Pace) time.Time {
	return rate.AllowedAt(p[key])
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func repairKey(name string) string { return "repair " + name }

// takeDue returns the jobs of the next pass, or else how long to sleep.
func (e *Engine) takeDue() (jobs []*job, wait time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.reconfigured || e.withdrawals != nil {
		return nil, 0 // the ledger must follow these first
	}
	e.asked.Lower()
	now, wait := time.Now(), checkEvery
	reached := func(due time.Time) bool {
		if due.After(now) {
			wait = min(wait, due.Sub(now))
		}
		return !due.After(now)
	}
	changes := e.dueChanges(reached)
	if e.reportLags && e.surveyDue.After(time.Now()) {
		e.reportLags = false
		e.News.Raise()
	}
	for _, t := range e.targets {
		switch {
		case changes[t] != nil:
			jobs = append(jobs, changes[t])
		case t.mustRetract() && !e.partial && !e.awaitsTrial(t) && reached(t.retraction.due):
			j := t.startJob(nil, false)
			j.retracts = true
			jobs = append(jobs, j)
		case !e.isOnTrial(t.name) &&
			reached(later(t.upkeep.due, e.pacer.allowedAt(repairKey(t.name), repairPace))):
			jobs = append(jobs, t.startJob(t.record.Values, false))
			t.upkeep.due = now.Add(checkEvery)
		}
	}
	return jobs, wait
}

// dueChanges starts the jobs whose new values are due. Partners whose values have failed are
// tried with them, since a new key may be just what the new certificate lacked. If that
// fails too, each revision is tried alone, so that a bad one delays no other.
func (e *Engine) dueChanges(reached func(time.Time) bool) map[*target]*job {
	e.waitForPartners()
	jobs, pacedUntil := map[*target]*job{}, e.pacedRevisions()
	waiting := slices.DeleteFunc(slices.Clone(e.targets), func(t *target) bool {
		return t.next == nil || t.awaits != "" || e.partial
	})
	for _, partners := range connected(waiting, func(t *target) []string { return t.shared }) {
		var notBefore time.Time
		for _, t := range partners {
			notBefore = later(notBefore, pacedUntil[t.next.Push.Stamp.Revision])
		}
		isDue := func(t *target) bool { return reached(later(t.change.due, notBefore)) }
		if slices.ContainsFunc(partners, e.awaitsTrial) || !slices.ContainsFunc(partners, isDue) {
			continue
		}
		cohorts := connected(partners, (*target).cohortKeys)
		mustGoAlone := func(cohort []*target) bool {
			return slices.ContainsFunc(cohort, func(t *target) bool { return t.alone })
		}
		if i := slices.IndexFunc(cohorts, mustGoAlone); i >= 0 {
			cohorts = cohorts[i : i+1]
		}
		for _, cohort := range cohorts {
			wasDue := slices.ContainsFunc(cohort, isDue)
			for _, t := range cohort {
				j := t.startJob(t.next, true)
				j.mixed, j.wasDue, j.lost, j.requested = len(cohorts) > 1, wasDue, t.lost, t.requested
				t.requested = false
				jobs[t] = j
			}
		}
	}
	return jobs
}

// cohortKey is the same for a cohort: partners whose new values came in the same revision.
type cohortKey struct {
	hook     string
	revision uint64
}

func (t *target) cohortKeys() (keys []cohortKey) {
	for _, hook := range t.shared {
		for _, revision := range slices.Concat(t.revisions, t.missed) {
			keys = append(keys, cohortKey{hook, revision})
		}
	}
	return keys
}

// awaitsTrial reports whether a change to t would disturb a unit that is being watched.
func (e *Engine) awaitsTrial(t *target) bool {
	isDisturbed := func(j *job) bool { return j.config.Name == t.name || overlap(j.shared, t.shared) }
	return slices.ContainsFunc(e.trials, func(other *trial) bool {
		return slices.ContainsFunc(other.jobs, isDisturbed)
	})
}

// pacedRevisions says until when each revision must wait for a hook that ran
// too often. All of a revision waits, and later changes replace it meanwhile.
func (e *Engine) pacedRevisions() map[uint64]time.Time {
	pacedUntil := map[uint64]time.Time{}
	for _, t := range e.targets {
		if t.next == nil {
			continue
		}
		revision := t.next.Push.Stamp.Revision
		for _, h := range reloadHooks(t.config) {
			pacedUntil[revision] = later(pacedUntil[revision], e.pacer.allowedAt(h.paceKey(), h.pace()))
		}
	}
	return pacedUntil
}

func (t *target) startJob(v *ledger.Values, isChange bool) *job {
	j := &job{
		target: t, config: t.config, shared: t.shared, record: t.record,
		values: v, isChange: isChange, overwriteDrift: t.overwriteDrift,
	}
	// A reload that keeps failing waits for its back-off, however often the file is checked.
	mayRetry := isChange || t.upkeep.failure == nil || !t.upkeep.failure.retryAt.After(time.Now())
	j.forceReload = t.forceReload || t.record.ReloadOwed && mayRetry
	t.overwriteDrift, t.forceReload = false, false
	return j
}

// checkSoon schedules a check of the matching targets' files, after a pause that lets an editor finish.
func (e *Engine) checkSoon(matches func(*target) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	soon := time.Now().Add(50 * time.Millisecond)
	for _, t := range e.targets {
		if matches(t) && t.upkeep.due.After(soon) {
			t.upkeep.due = soon
			e.wake.Raise()
		}
	}
}
