package apply

import (
	"fmt"
	"slices"
)

// hookGroup is a hook and the jobs that share it.
type hookGroup struct {
	hook
	jobs []*job

	// ran says that the hook has been run in this pass, and acted that this
	// touched the service. failure is how its last run ended.
	ran, acted bool
	failure    *failure
	// stale says that files were undone after it ran, so it must run again.
	stale bool
	// awaited says that the unit was not touched, because its start is already queued, as at boot.
	awaited bool
	// restarts is the unit's count of restarts, as last seen in a trial.
	restarts *uint32
}

func (g *hookGroup) live() []*job {
	return slices.DeleteFunc(slices.Clone(g.jobs), func(j *job) bool { return j.failure != nil })
}

type hookGroups []*hookGroup

func (groups *hookGroups) add(h hook, j *job) {
	i := slices.IndexFunc(*groups, func(g *hookGroup) bool { return g.equal(h) })
	if i < 0 {
		i = len(*groups)
		*groups = append(*groups, &hookGroup{hook: h})
	}
	g := (*groups)[i]
	g.jobs, g.timeout = append(g.jobs, j), max(g.timeout, h.timeout)
}

func (groups hookGroups) of(j *job) hookGroups {
	return slices.DeleteFunc(slices.Clone(groups), func(g *hookGroup) bool { return !slices.Contains(g.jobs, j) })
}

// reload runs each reload hook once. If one fails, the new files that share it
// are undone, and every service that may have read them is reloaded again.
func (p *pass) reload() {
	for _, j := range p.live() {
		j.reloads = j.newContent || j.forceReload
		if j.reloads {
			for _, h := range reloadHooks(j.config) {
				p.reloads.add(h, j)
			}
		}
	}
	for _, g := range p.reloads {
		if len(g.live()) == 0 {
			continue
		}
		p.runReload(g)
		if g.failure != nil {
			p.undoAfterReload(g)
		} else {
			g.awaited = p.isAboutToStart(g)
		}
	}
	p.reloadAgain()
}

// isAboutToStart reports whether g is a stopped unit whose queued start will be the test of new files.
func (p *pass) isAboutToStart(g *hookGroup) bool {
	if !g.isUnit() || g.acted || !slices.ContainsFunc(g.live(), func(j *job) bool { return j.untried && !j.first }) {
		return false
	}
	health, err := p.healthOf(p.ctx, g.argv[0])
	return err == nil && (health.Starting || !health.Stopped)
}

// undoAfterReload undoes the files for which a failed reload was run.
func (p *pass) undoAfterReload(g *hookGroup) {
	before := p.live()
	p.failTogether(g.failure, slices.DeleteFunc(g.live(), func(j *job) bool { return !j.isUndoneBy(g.failure) })...)
	for _, j := range before {
		if j.failure != nil && j.isChange && g.isUnit() && g.acted {
			j.record = j.record.WithRefusal(j.refusalBy(g.argv[0]))
		}
		for _, other := range p.reloads.of(j) {
			other.stale = other.stale || other.ran && j.failure != nil
		}
	}
}

func (p *pass) reloadAgain() {
	for _, g := range p.reloads {
		if g.stale {
			p.runReload(g)
		}
	}
}

func (p *pass) runReload(g *hookGroup) {
	g.stale = false
	// While one file cannot be put back, the service would read it together with the old files of its partners.
	for _, j := range p.jobs {
		if err := p.ledger.Stuck(j.config.Name); err != nil && slices.Contains(j.shared, g.key()) {
			g.failure = failureOf(fmt.Errorf("%s %s waits for target %s: %w", g.kind, g.argv[0], j.config.Name, err))
			return
		}
	}
	p.pacer.spend(g.paceKey(), g.pace())
	// A service that the first run brought down must be brought back.
	g.acted, g.failure = g.run(p, g.acted)
	g.ran = true
	if g.isUnit() && g.acted && g.failure == nil {
		p.forgetTrouble(g.argv[0])
	}
}

// noteReloadOwed records whether a service still runs on other content than j's files have.
func (j *job) noteReloadOwed(groups hookGroups) {
	var failed *failure
	for _, g := range groups {
		if g.failure != nil {
			failed = g.failure
		}
	}
	switch {
	case !j.reloads:
	case j.failure == nil:
		j.planned.NeverLoaded = j.first
		j.planned = j.planned.WithReloadOwed(failed != nil)
		j.stands, j.failure = true, failed
	case failed != nil:
		j.record, j.reloadFailure = j.record.WithReloadOwed(true), failed
	}
}
