package apply

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"postern/internal/wire"
)

// trial is the rest of a pass, for partners whose units have been reloaded or
// restarted. systemd reports success once the process runs, and a service often reads its
// files a moment later. So the old files are kept until the unit has run for its settle time.
type trial struct {
	*pass
	began, deadline time.Time
	settle          time.Duration
	// withdrawn has the withdrawals that came during the trial. The jobs' records
	// are older, and would bring those values back.
	withdrawn []wire.Withdrawal
}

const (
	// lookEvery is how often the units in a trial are looked at.
	lookEvery = 100 * time.Millisecond
	// lastWait is how long a node that is stopping waits for its trials. The next start undoes any that is left.
	lastWait = 5 * time.Second
)

func (g *hookGroup) isWatched() bool { return g.isUnit() && (g.acted || g.awaited) && g.failure == nil }

// beginTrials takes the jobs that must settle out of the pass.
func (p *pass) beginTrials() {
	involved := slices.DeleteFunc(p.live(), func(j *job) bool { return !j.reloads })
	for _, jobs := range connected(involved, func(j *job) []string { return j.shared }) {
		t := &trial{pass: &pass{Engine: p.Engine, ctx: p.ctx, jobs: jobs}, began: time.Now()}
		for _, g := range p.reloads {
			own := *g
			own.jobs = slices.DeleteFunc(g.live(), func(j *job) bool { return !slices.Contains(jobs, j) })
			if len(own.jobs) > 0 {
				t.reloads = append(t.reloads, &own)
			}
			for _, j := range own.jobs {
				if g.isWatched() {
					t.settle = max(t.settle, time.Duration(*j.config.Settle))
				}
			}
		}
		if t.settle == 0 {
			continue
		}
		t.deadline = t.began.Add(t.settle)
		t.release()
		p.trials = append(p.trials, t)
		p.jobs = slices.DeleteFunc(slices.Clone(p.jobs), func(j *job) bool { return slices.Contains(jobs, j) })
		p.update(func() {
			for _, j := range jobs {
				j.target.onTrial = true
			}
		})
		p.News.Raise() // Report no longer calls them busy
	}
}

// isOnTrial goes by name, so it also finds a target that was taken out of the config and put back meanwhile.
func (e *Engine) isOnTrial(name string) bool {
	return slices.ContainsFunc(e.trials, func(t *trial) bool {
		return slices.ContainsFunc(t.jobs, func(j *job) bool { return j.config.Name == name })
	})
}

// followTrials ends the trials that have an outcome, and says how long the others can wait.
func (e *Engine) followTrials() (wait time.Duration) {
	wait = checkEvery
	for _, t := range slices.Clone(e.trials) {
		if !t.isOver() {
			wait = min(wait, lookEvery)
			continue
		}
		e.trials = slices.DeleteFunc(e.trials, func(other *trial) bool { return other == t })
		wait = 0
		t.reloadAgain()
		e.finish(t.conclude())
		t.withdrawAgain()
		e.update(func() { e.reconfigured = true }) // the ledger has skipped these targets
	}
	return wait
}

func (t *trial) withdrawAgain() {
	if t.withdrawn == nil {
		return
	}
	var targets []string
	for _, j := range t.jobs {
		targets = append(targets, j.config.Name)
	}
	t.noteWithdrawal(t.ledger.WithdrawFrom(targets, t.withdrawn))
}

func (e *Engine) endTrials() {
	for stop := time.Now().Add(lastWait); len(e.trials) > 0 && time.Now().Before(stop); {
		time.Sleep(min(e.followTrials(), lookEvery))
	}
}

// isOver looks at the units, and undoes the files of one that has failed.
func (t *trial) isOver() bool {
	over := true
	for _, g := range t.reloads {
		if !g.isWatched() {
			continue
		}
		trouble, err := t.examine(g)
		// A unit whose state is unknown is neither well nor broken, so it gets as long as a hook would.
		if err != nil && time.Since(t.deadline) < g.timeout {
			over = false
			continue
		}
		if err := errors.Join(trouble, err); err != nil {
			after := time.Since(t.began).Round(100 * time.Millisecond)
			err = fmt.Errorf("%s after the %s %s, %w: see `journalctl -u %[3]s`", after, g.kind, g.argv[0], err)
			g.failure = reloadFailure(err)
			t.undoAfterReload(g)
			return true
		}
	}
	return over && !time.Now().Before(t.deadline)
}

func (t *trial) examine(g *hookGroup) (trouble, err error) {
	health, err := t.healthOf(t.ctx, g.argv[0])
	if err != nil {
		return nil, fmt.Errorf("systemd does not say how it is (%w)", err)
	}
	if g.awaited {
		if health.Starting && time.Since(t.began) < g.timeout {
			t.deadline = time.Now().Add(t.settle)
		}
		// A start that was cancelled says nothing about the files.
		g.acted = g.acted || !health.Stopped
		if !g.acted {
			return nil, nil
		}
	}
	switch {
	case health.Failed:
		trouble = errors.New("it had failed")
	case health.Exited:
		trouble = errors.New("it had stopped")
	case g.restarts != nil && health.Restarts > *g.restarts:
		trouble = errors.New("it had died and been restarted")
	}
	g.restarts = &health.Restarts
	return trouble, nil
}
