package apply

import (
	"time"

	"postern/internal/backoff"
)

// checkEvery is how often files are compared with their record unprompted. It
// finds what inotify cannot, such as a mount that hides a file.
const checkEvery = 30 * time.Second

var (
	// restartPace stays under systemd's default of five starts in ten seconds, with one left for a rollback.
	restartPace = backoff.Pace{Burst: 2, Gap: 4 * time.Second}
	reloadPace  = backoff.Pace{Burst: 5, Gap: 500 * time.Millisecond}
	// repairPace bounds a fight with another program over a file.
	repairPace = backoff.Pace{Burst: 5, Gap: 10 * time.Second}
)

// pacer holds, for each thing that is paced, the time at which its whole burst is back.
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
	e.asked.Lower()
	now, wait := time.Now(), checkEvery
	reached := func(due time.Time) bool {
		if due.After(now) {
			wait = min(wait, due.Sub(now))
		}
		return !due.After(now)
	}
	heldUntil := e.pacedRevisions()
	for _, t := range e.targets {
		switch {
		case t.next != nil && !e.partial && reached(later(t.change.due, heldUntil[t.next.Push.Stamp.Revision])):
			jobs = append(jobs, t.startJob(t.next, true))
		case reached(later(t.upkeep.due, e.pacer.allowedAt(repairKey(t.name), repairPace))):
			jobs = append(jobs, t.startJob(t.record.Values, false))
			t.upkeep.due = now.Add(checkEvery)
		}
	}
	return jobs, wait
}

// pacedRevisions says until when each revision must wait for a hook that ran
// too often. A revision waits whole, and later changes replace it meanwhile.
func (e *Engine) pacedRevisions() map[uint64]time.Time {
	heldUntil := map[uint64]time.Time{}
	for _, t := range e.targets {
		if t.next == nil {
			continue
		}
		revision := t.next.Push.Stamp.Revision
		for _, h := range reloadHooks(t.config) {
			heldUntil[revision] = later(heldUntil[revision], e.pacer.allowedAt(h.key(), h.pace()))
		}
	}
	return heldUntil
}

func (t *target) startJob(v *values, isChange bool) *job {
	j := &job{target: t, config: t.config, record: t.record, values: v, isChange: isChange, overDrift: t.overDrift}
	// A reload that keeps failing waits out its back-off, however often the file is checked.
	j.payReload = t.record.ReloadOwed && (isChange || t.upkeep.failure == nil || !t.upkeep.failure.retryAt.After(time.Now()))
	if !isChange && (!v.cover(t.config.Secrets) || t.record.Recipe != t.config.Recipe) {
		j.values = nil // they would not render the file that the record describes
	}
	t.overDrift = false
	return j
}

// checkSoon has the targets that match compared with their files, once an editor has had time to finish.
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
