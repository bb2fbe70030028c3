package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"postern/internal/node/config"
	"postern/internal/node/units"
	"postern/internal/wire"
)

const (
	// watchEvery is how often systemd is asked about the units between changes.
	watchEvery = 2 * time.Second
	// lookTime is how long systemd may take to say how a unit is.
	lookTime = time.Second
	// failedAfterRestart is how long a unit counts as failed after systemd has restarted
	// it. It is longer than a listening node waits for a poll.
	failedAfterRestart = wire.PollEvery + 5*time.Second
)

// unitWatch is what Run knows of the targets' units between changes.
type unitWatch struct {
	due   time.Time
	units map[string]unitState
}

type unitState struct {
	failed   bool
	restarts uint32
	// restarted is when restarts was last seen to grow.
	restarted time.Time
}

func unitsOf(c *config.Target) []string {
	if c.Observe {
		return nil
	}
	return slices.Concat(c.RestartUnits, c.ReloadUnits)
}

// watchUnits finds the units that have failed, and returns how long until it must be called again.
func (e *Engine) watchUnits(ctx context.Context) (wait time.Duration) {
	wait = time.Until(e.unitWatch.due)
	if wait > 0 {
		return wait
	}
	seen := map[string]unitState{}
	e.mu.Lock()
	for _, t := range e.targets {
		for _, unit := range unitsOf(t.config) {
			seen[unit] = unitState{}
		}
	}
	e.mu.Unlock()
	if len(seen) == 0 && len(e.unitWatch.units) == 0 {
		return checkEvery
	}
	wait = watchEvery
	for _, unit := range slices.Sorted(maps.Keys(seen)) {
		state, err := e.lookAt(ctx, unit)
		if err != nil {
			// Each try may delay deliveries, so try less often. Keep the last known states meanwhile.
			e.Log.Debug("cannot watch a unit", "unit", unit, "error", err)
			seen, wait = e.unitWatch.units, checkEvery
			break
		}
		seen[unit] = state
	}
	e.unitWatch = unitWatch{time.Now().Add(wait), seen}
	e.reportTrouble()
	return wait
}

func (e *Engine) healthOf(ctx context.Context, unit string) (units.Health, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTime)
	defer cancel()
	return e.Units.Health(ctx, unit)
}

func (e *Engine) lookAt(ctx context.Context, unit string) (unitState, error) {
	health, err := e.healthOf(ctx, unit)
	state, known := e.unitWatch.units[unit]
	if known && health.Restarts > state.restarts || health.Failed {
		state.restarted = time.Now()
	}
	state.failed = health.Failed
	if !health.Failed {
		state.restarts = health.Restarts
		if health.Restarts == 0 {
			state.restarted = time.Time{} // someone has started or stopped it on purpose
		}
	}
	return state, err
}

// forgetTrouble is for a unit that has just been reloaded or restarted.
func (e *Engine) forgetTrouble(unit string) {
	delete(e.unitWatch.units, unit)
	e.reportTrouble()
}

func (e *Engine) reportTrouble() {
	e.update(func() {
		for _, t := range e.targets {
			before := t.unitTrouble
			t.unitTrouble = ""
			for _, unit := range unitsOf(t.config) {
				if state := e.unitWatch.units[unit]; state.failed || time.Since(state.restarted) < failedAfterRestart {
					t.unitTrouble = fmt.Sprintf("the file is in place, but %s has failed: see `journalctl -u %[1]s`", unit)
				}
			}
			if before == "" && t.unitTrouble != "" && !t.onTrial {
				e.Log.Warn("a unit has failed", "target", t.name, "reason", t.unitTrouble)
			}
		}
	})
}
