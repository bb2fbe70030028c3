package apply

import (
	"fmt"
	"slices"

	"postern/internal/node/ledger"
)

// Any values seem to work while their unit is stopped, since nothing reads them. So values that a
// unit has failed with are remembered, even across a reboot, and are tried again only
// while it runs. Otherwise they would permanently replace the last good file.

func (j *job) refusalBy(unit string) ledger.Refusal {
	return ledger.Refusal{Stamp: j.values.Push.Stamp.Hash, Recipe: j.config.Recipe, Unit: unit}
}

func (j *job) wasRefused() bool { return j.record.Refused == j.refusalBy(j.record.Refused.Unit) }

// untestableRetries finds the jobs that only repeat a refused change while its unit is stopped.
func (p *pass) untestableRetries() map[*job]*failure {
	found := map[*job]*failure{}
	changes := slices.DeleteFunc(slices.Clone(p.jobs), func(j *job) bool { return !j.isChange })
	for _, partners := range connected(changes, func(j *job) []string { return j.shared }) {
		// A partner's new value may be just what the others lacked.
		if slices.ContainsFunc(partners, func(j *job) bool { return j.requested || !j.wasRefused() }) {
			continue
		}
		for _, j := range partners {
			unit := j.record.Refused.Unit
			hasUnit := func(other *job) bool { return slices.Contains(unitsOf(other.config), unit) }
			if !slices.ContainsFunc(partners, hasUnit) {
				continue
			}
			if health, err := p.healthOf(p.ctx, unit); err == nil && health.Stopped {
				found[j] = failureOf(fmt.Errorf("%s failed on these values, and was not running at the last try: "+
					"`postern retry` writes them all the same", unit))
				found[j].policy = loudRetry
			}
		}
	}
	return found
}
