package apply

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/node/units"
	"postern/internal/wire"
)

// variable is what a program would get as the key "file" of the target web-file, or why it gets nothing.
func variable(e *Engine) string {
	record, err := e.InForce("web-file")
	if err != nil {
		return "refused: " + err.Error()
	}
	values, err := Variables(e.ledger, record)
	if err != nil {
		return "refused: " + err.Error()
	}
	return string(values["file"].Expose())
}

func (r *rig) expectVariable(e *Engine, want string) {
	r.t.Helper()
	if got := variable(e); !strings.HasPrefix(got, want) {
		r.failf("a program would get %q, not %q", got, want)
	}
}

// startedByExec is a unit whose ExecStart= is `postern-node exec`.
type startedByExec struct {
	*rig
	engine *Engine
	got    []string
}

func (s *startedByExec) Refresh(ctx context.Context, unit string, restart, evenIfStopped bool) (bool, error) {
	s.got = append(s.got, variable(s.engine))
	return s.rig.Refresh(ctx, unit, restart, evenIfStopped)
}

func TestRestartedServiceGetsWhatItsFileHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, fileTarget("web/file", reloadsWeb+`settle = "3s"`))
		r.run(func(e *Engine) {
			synctest.Wait()
			unit := &startedByExec{rig: r, engine: e}
			e.Units = unit
			r.deliver(e, 1, contents{"web/file": "one"})
			r.deliver(e, 2, contents{"web/file": poison})
			if want := []string{"one", poison, "one"}; !slices.Equal(unit.got, want) {
				r.failf("the unit started with %q, not %q", unit.got, want)
			}

			r.offer(e, 3, contents{"web/file": "dies later"})
			time.Sleep(time.Second)
			r.expectVariable(e, "dies later")
			r.mu.Lock()
			r.health = map[string]units.Health{"web.service": {Failed: true}}
			r.mu.Unlock()
			r.awaitIdle(e)
			r.expectVariable(e, "one")
		})
	})
}

func TestValueThatIsWithdrawnInATrialIsNotGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, fileTarget("web/file", reloadsWeb+`settle = "3s"`))
		r.run(func(e *Engine) {
			r.offer(e, 1, contents{"web/file": "one"})
			time.Sleep(time.Second)
			r.expectVariable(e, "one")
			e.Offer(&wire.Reply{Withdrawals: []wire.Withdrawal{{Selector: "web/file"}}})
			for range 10 {
				r.expectVariable(e, "refused")
				time.Sleep(time.Second / 2)
			}
			r.deliver(e, 2, contents{"web/file": "two"})
			r.expectVariable(e, "two")
		})
	})
}

func TestValueThatWasTakenBackIsNotGivenThoughItsFileStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, fileTarget("web/file", reloadsWeb))
		r.writeByHand("web/file", poison)
		r.run(func(e *Engine) {
			r.deliver(e, 1, contents{"web/file": "new"})
			r.retract(e)
			r.expectVariable(e, "refused: the hub has taken")
			r.deliver(e, 2, contents{"web/file": poison})
			r.expectVariable(e, "refused: the hub has taken")
			r.deliver(e, 3, contents{"web/file": "newer"})
			r.expectVariable(e, "newer")
		})
	})
}

func TestValueThatWasTakenBackIsNotGivenAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, fileTarget("web/file", reloadsWeb))
		r.writeByHand("web/file", poison)
		r.run(func(e *Engine) {
			r.deliver(e, 1, contents{"web/file": "new"})
			r.retract(e)
		})
		for range 2 {
			r.run(func(e *Engine) { r.expectVariable(e, "refused: the hub has taken") })
		}
		// The rollout is resumed.
		r.run(func(e *Engine) { r.deliver(e, 1, contents{"web/file": "new"}) })
		r.run(func(e *Engine) { r.expectVariable(e, "new") })
	})
}
