package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/fleet"
	"postern/internal/names"
	"postern/internal/wire"
)

// checkEvery is how often a soak runs the checks, and polls the nodes that listen.
const checkEvery = 5 * time.Second

// prove returns nil once the wave's nodes have applied the change, and they
// and their checks have been well for the whole soak.
func (d *driver) prove(ctx context.Context) error {
	wave, err := d.watch(ctx, "applying", time.Time{}, func(fleet.Candidate) bool { return true })
	if err != nil {
		return err
	}
	soak, applied := time.Duration(*d.Plan.Soak), time.Now()
	var upSince time.Time
	for {
		asked := time.Now()
		err := d.gate(ctx, wave)
		_, failed := errors.AsType[haltError](err)
		var doing string
		var next time.Time
		switch {
		case err == nil:
			upSince = cmp.Or(upSince, asked)
			doing, next = "soaking", time.Now().Add(min(checkEvery, time.Until(upSince.Add(soak))))
		case failed && upSince.IsZero() && asked.Sub(applied) < time.Duration(*d.Plan.Grace):
			doing, next = "waiting for its checks", time.Now().Add(250*time.Millisecond)
		default:
			return err
		}
		over := err == nil && asked.Sub(upSince) >= soak
		// A listening node cannot say that its service has died until it is asked.
		isHeard := func(c fleet.Candidate) bool { return !c.Listens || soak == 0 || !c.LastSeen.Before(asked) }
		for _, c := range wave {
			if !isHeard(c) {
				d.Fleet.Wake(c.ID)
			}
		}
		if wave, err = d.watch(ctx, doing, next, isHeard); err != nil || over {
			return err
		}
	}
}

// watch follows the wave until the given time, and then until each of its nodes has the change and is ready.
func (d *driver) watch(ctx context.Context, doing string, until time.Time, ready func(fleet.Candidate) bool) ([]fleet.Candidate, error) {
	for {
		started := time.Now()
		d.follower.Take()
		wave, applied, err := d.look()
		if err != nil {
			return nil, err
		}
		d.report(trouble{What: doing}, false)
		left := until.Sub(started)
		if left <= 0 && applied && !slices.ContainsFunc(wave, func(c fleet.Candidate) bool { return !ready(c) }) {
			return wave, nil
		}
		if left <= 0 || left > time.Second { // a node that falls silent raises no signal
			left = time.Second
		}
		// A large wave reports all the time, and each look at it takes the fleet's lock.
		backoff.Sleep(ctx, 20*time.Since(started), nil)
		if !backoff.Sleep(ctx, left, d.follower.Signal) {
			return nil, ctx.Err()
		}
	}
}

// look returns the wave's nodes, and whether all have applied the change. A failure
// on a node of any wave so far halts the rollout.
func (d *driver) look() (wave []fleet.Candidate, applied bool, err error) {
	trying, passed := setOf(d.Trying), setOf(d.Passed)
	candidates := slices.DeleteFunc(d.Fleet.Candidates(d.key()), func(c fleet.Candidate) bool { return !trying[c.ID] && !passed[c.ID] })
	slices.SortFunc(candidates, func(a, b fleet.Candidate) int { return cmp.Compare(a.Name, b.Name) })
	applied, err = true, d.Vault.CheckCanSend()
	now := time.Now()
	var heldBack error // it comes last, since the partner itself is the better one to name
	for _, c := range candidates {
		if err := failureOf(c); err != nil {
			return nil, false, err
		}
		for _, t := range c.Targets {
			switch {
			case !trying[c.ID]:
			case !c.Online(now):
				err = cmp.Or(err, fmt.Errorf("%s is offline: %s", c.Name, c.WhyOffline()))
			case t.State == wire.Held || t.State == wire.Denied || t.State == wire.Drifted:
				if err == nil {
					err = trouble{What: describe(c, t), blocker: api.Blocker{Node: c.Name, Target: t.Name, State: t.State}}
				}
			case t.WaitsForPartner():
				heldBack = fmt.Errorf("%s: %s", describe(c, t), t.Reason)
			case !t.Has || !t.Good():
				applied = false
			}
		}
		if trying[c.ID] && c.Targets != nil {
			wave = append(wave, c)
		}
	}
	if wave == nil && err == nil {
		err = errWaveGone
	}
	return wave, applied, cmp.Or(err, heldBack)
}

func describe(c fleet.Candidate, t fleet.Progress) string {
	return fmt.Sprintf("%s/%s is %s", c.Name, t.Name, t.State)
}

// failureOf returns a haltError if any of c's targets has failed.
func failureOf(c fleet.Candidate) error {
	for _, t := range c.Targets {
		if t.Failed {
			return haltError{trouble{What: describe(c, t), Detail: t.Reason, About: t.Selectors}}
		}
	}
	return nil
}

// gate runs the plan's checks on the wave's own nodes, each of which needs at least one.
func (d *driver) gate(ctx context.Context, wave []fleet.Candidate) error {
	if len(d.Plan.Checks) == 0 {
		return nil
	}
	var ids []wire.NodeID
	unchecked := map[string]bool{}
	for _, c := range wave {
		ids, unchecked[c.Name] = append(ids, c.ID), true
	}
	var blind error
	for _, name := range d.Plan.Checks {
		rule, err := d.Checks.Rule(name)
		if err != nil {
			return err
		}
		results, err := d.Checks.Try(ctx, name, ids)
		if err != nil {
			return err
		}
		for _, result := range results {
			delete(unchecked, result.Node)
			why := trouble{What: fmt.Sprintf("check %s is %s on %s", name, result.Verdict, cmp.Or(result.Node, "no node")), Detail: result.Reason}
			for _, secret := range rule.Secrets() {
				why.About = append(why.About, names.Selector(secret))
			}
			switch result.Verdict {
			case wire.Down, wire.Rejected:
				return haltError{why}
			case wire.Unmeasured:
				blind = why
			case wire.Up:
			}
		}
	}
	if blind == nil && len(unchecked) > 0 {
		blind = fmt.Errorf("none of the rollout's checks has %s in its `from` list", names.Summarise(slices.Sorted(maps.Keys(unchecked))))
	}
	return blind
}
