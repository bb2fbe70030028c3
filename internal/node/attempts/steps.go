package attempts

import (
	"postern/internal/node/config"
	"postern/internal/node/rotate"
	"postern/internal/wire"
)

// stepsPerService is how many steps may be connected to one server. Each takes two
// connections, and steps that fall due together must leave enough for the application.
const stepsPerService = 4

const noSealingKey = "secret broker unavailable: the node has no usable sealing key"

// AllowRotations replaces what steps may do, which at first is nothing.
func (r *Runner) AllowRotations(may rotate.Permission) { r.mayRotate.Store(&may) }

// MayRotate reports whether any step is allowed.
func (r *Runner) MayRotate() bool { return !r.paused.Load() && r.mayRotate.Load().Any() }

// queueFor names the queue that a waits in, and says how many of its attempts run at once.
// Steps have queues of their own, so they never delay checks.
func queueFor(a *wire.Attempt) (name string, workers int) {
	switch {
	case a.Step == nil:
		return a.Probe.Service(), perService
	case a.Step.Commands != "":
		return "commands " + a.Step.Commands, 1
	}
	return "steps " + a.Probe.Service(), stepsPerService
}

func (r *Runner) takeStep(a *wire.Attempt) wire.Result {
	untouched := func(reason string) wire.Result {
		result := unmeasured(reason)
		result.Untouched = true
		return result
	}
	if r.paused.Load() {
		return untouched(config.WhyPaused)
	}
	if r.identity.Sealing == nil {
		return untouched(noSealingKey)
	}
	logins, err := r.identity.Sealing.OpenStep(a)
	if err != nil {
		return untouched("secret broker unavailable: " + err.Error())
	}
	defer logins.Clear()
	return r.Step(r.ctx, a, logins, *r.mayRotate.Load())
}
