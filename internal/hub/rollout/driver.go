package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/change"
	"postern/internal/hub/fleet"
	"postern/internal/names"
	"postern/internal/wire"
)

// Drive keeps a driver on each running rollout. A driver takes one step; the
// state that it stores gets a new one, as it does after a restart.
func (rs *Rollouts) Drive(ctx context.Context) error {
	var drivers sync.WaitGroup
	defer drivers.Wait()
	driven := map[*rollout]context.CancelFunc{}
	for {
		running := rs.driven.Load().sorted(func(r *rollout) bool { return r.Phase == api.RolloutRunning })
		for r, stop := range driven {
			if !slices.Contains(running, r) {
				stop()
				delete(driven, r)
			}
		}
		for _, r := range running {
			if driven[r] == nil {
				step, stop := context.WithCancel(ctx)
				driven[r] = stop
				drivers.Go(func() { (&driver{rs, r, nil}).run(step) })
			}
		}
		if !backoff.Sleep(ctx, time.Hour, rs.stepped) {
			return nil
		}
	}
}

var whilePaused = backoff.Policy{First: 20 * time.Millisecond, Most: 2 * time.Second}

type driver struct {
	*Rollouts
	*rollout
	follower *fleet.Follower
}

// haltError is a wave that went wrong. Any other error only pauses it.
type haltError struct{ trouble }

// errWaveGone is a wave whose nodes have all been revoked, or no longer select the change.
var errWaveGone = errors.New("the wave has no nodes left")

func (d *driver) run(ctx context.Context) {
	d.follower = d.Fleet.Follow()
	defer d.follower.Close()
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.progress, d.rollout)
	}()
	for pauses := 1; ; pauses++ {
		err := d.advance(ctx)
		if halt, ok := errors.AsType[haltError](err); ok && ctx.Err() == nil {
			err = d.halt(halt.trouble)
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		why, ok := errors.AsType[trouble](err)
		if !ok {
			why = trouble{What: err.Error()}
		}
		d.report(why, true)
		if !backoff.Sleep(ctx, whilePaused.After(pauses), nil) {
			return
		}
	}
}

func (d *driver) advance(ctx context.Context) error {
	if len(d.Trying) == 0 {
		return d.release()
	}
	err := d.prove(ctx)
	switch {
	case err == nil:
		return d.step(fmt.Sprintf("wave %d passed", d.Wave+1), (*state).pass)
	case errors.Is(err, errWaveGone):
		return d.step(err.Error(), func(s *state) { s.Trying = nil })
	}
	return err
}

func (d *driver) report(what trouble, paused bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := progress{trouble: what}
	if paused {
		p.pausedAt = cmp.Or(d.progress[d.rollout].pausedAt, time.Now())
	}
	d.progress[d.rollout] = p
}

// commit stores a step, unless something else has changed the rollout first.
func (d *driver) commit(step func(*draft, rollout) error) error {
	return d.Changes.Step(audit.Hub, func(c *change.Change) error {
		draft, err := d.newDraft(c)
		if err != nil {
			return err
		}
		if r := draft.byKey[d.key()]; r != nil && r.Serial == d.Serial {
			return step(draft, *r)
		}
		return nil
	})
}

func (d *driver) step(describe string, amend func(*state)) error {
	return d.commit(func(draft *draft, r rollout) error {
		amend(&r.state)
		return draft.save(r, describe)
	})
}

func (d *driver) halt(why trouble) error {
	d.Log.Warn("a rollout has halted", "prefix", d.Plan.Prefix, "revision", d.Revision, "reason", why.Error())
	return d.commit(func(draft *draft, r rollout) error { return draft.halt(r, why) })
}

// halt stops r. Unless its plan says only to halt, the change is taken back.
func (d *draft) halt(r rollout, why trouble) (err error) {
	r.Phase, r.Why = api.RolloutHalted, why
	if r.Plan.OnFailure == "revert" {
		err = d.takeBack(&r, api.RolloutHalted)
	}
	return errors.Join(err, d.save(r, string(api.RolloutHalted)))
}

// release picks the nodes of a wave.
func (d *driver) release() error {
	if err := d.Vault.CheckCanSend(); err != nil {
		return err
	}
	now := time.Now()
	p := d.poolOf(d.Fleet.Candidates(d.key()), func(c fleet.Candidate) bool { return c.Online(now) })
	// Right after a start every node looks offline, and would get the change untested when it is done.
	if now.Sub(d.started) < wire.MaxSilence && len(d.Passed) > 0 && slices.ContainsFunc(p.offline, func(c fleet.Candidate) bool { return !c.Heard }) {
		return errors.New("the hub has just started, and some nodes have not reported yet")
	}
	// What is carried over may be what has failed before, which no other node should then try.
	for _, c := range p.offered {
		if err := failureOf(c); err != nil {
			return err
		}
	}
	wave, err := d.pick(p)
	switch {
	case errors.Is(err, errAllHad):
		return d.step("done", func(s *state) { s.close(api.RolloutDone) })
	case errors.Is(err, errSkipWave):
		return d.step(fmt.Sprintf("wave %d is skipped: %s", d.Wave+1, err), (*state).pass)
	case err != nil:
		return err
	}
	var ids []wire.NodeID
	var nodeNames []string
	for _, c := range wave {
		ids, nodeNames = append(ids, c.ID), append(nodeNames, c.Name)
	}
	return d.step(fmt.Sprintf("wave %d: %s", d.Wave+1, names.Summarise(nodeNames)), func(s *state) { s.Trying, s.Resumed = ids, false })
}
