package apply

import (
	"fmt"
	"slices"
)

// hookGroup is a hook and the jobs that share it.
type hookGroup struct {
	hook
	jobs []*job

	// ran is whether the hook has been run in this pass, acted whether that
	// touched the service, and failure how its last run ended.
	ran, acted bool
	failure    *failure
	// stale says that files have gone back since it ran.
	stale bool
}

type hookGroups []*hookGroup

func (groups *hookGroups) add(h hook, j *job) {
	i := slices.IndexFunc(*groups, func(g *hookGroup) bool { return g.equal(h) })
	if i < 0 {
		i, *groups = len(*groups), append(*groups, &hookGroup{hook: h})
	}
	g := (*groups)[i]
	g.jobs, g.timeout = append(g.jobs, j), max(g.timeout, h.timeout)
}

func (groups hookGroups) of(j *job) hookGroups {
	return slices.DeleteFunc(slices.Clone(groups), func(g *hookGroup) bool { return !slices.Contains(g.jobs, j) })
}

// reload runs each reload hook once. If one fails, the new files that share it
// go back, and every service that may have read them is reloaded again.
func (p *pass) reload() {
	var groups hookGroups
	reloading := slices.DeleteFunc(p.live(), func(j *job) bool { return !j.newContent && !j.payReload })
	for _, j := range reloading {
		for _, h := range reloadHooks(j.config) {
			groups.add(h, j)
		}
	}
	for _, g := range groups {
		if !slices.ContainsFunc(g.jobs, func(j *job) bool { return j.failure == nil }) {
			continue
		}
		if p.runReload(g); g.failure == nil {
			continue
		}
		for _, j := range g.jobs {
			if j.untried && j.failure == nil {
				p.fail(j, g.failure)
				for _, other := range groups.of(j) {
					other.stale = other.ran
				}
			}
		}
	}
	for _, g := range groups {
		if g.stale {
			p.runReload(g)
		}
	}
	for _, j := range reloading {
		j.settleReload(groups.of(j))
	}
}

func (p *pass) runReload(g *hookGroup) {
	// While a file cannot be put back, the service would read it beside those that were.
	for _, j := range p.jobs {
		if err := p.store.stuck(j.config.Name); err != nil && j.failure != nil && reloadsBy(j.config, g.hook) {
			g.failure = failureOf(fmt.Errorf("%s %s waits for target %s: %w", g.kind, g.argv[0], j.config.Name, err))
			return
		}
	}
	p.pacer.spend(g.key(), g.pace())
	// A service that the first run brought down must be brought back.
	g.acted, g.failure = g.run(p, g.acted)
	g.ran = true
}

// settleReload records whether a service still runs on other content than j's files have.
func (j *job) settleReload(groups hookGroups) {
	var unpaid *failure
	for _, g := range groups {
		if g.failure != nil {
			unpaid = g.failure
		}
	}
	if j.failure == nil {
		j.planned = j.planned.owing(unpaid != nil)
		j.stands, j.failure = true, unpaid
	} else if unpaid != nil {
		j.record, j.reloadFailure = j.record.owing(true), unpaid
	}
}
