package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/replica"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// preference is negative if a should be active sooner than b. An unlocked hub comes first. Then comes
// the older format, since a newer hub can store what an older one writes, but not the other way round.
func preference(a, b Report) int {
	locked := func(r Report) int {
		if r.Vault == vault.Unlocked {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(locked(a), locked(b)), cmp.Compare(a.Format, b.Format))
}

func votes(r *replica.Replica, m record) bool {
	return slices.ContainsFunc(r.Peers(), func(p replica.Peer) bool { return p.Voter && p.ID == m.id() })
}

// unfit says why p cannot take over, or is nil.
func unfit(r *replica.Replica, p peer, caughtUp func(id string) bool) error {
	switch {
	case !p.up:
		return errors.New("it does not answer")
	case p.Leaving:
		return errors.New("it is being removed")
	case !votes(r, p.record):
		return errors.New("it is still joining")
	case p.report.Problem != "":
		return errors.New(p.report.Problem)
	case !caughtUp(p.id()):
		return errors.New("it has not caught up yet")
	}
	return nil
}

func (c *Cluster) bestStandby(r *replica.Replica, caughtUp func(id string) bool) (best peer, found bool) {
	fit := slices.DeleteFunc(c.peerStates(), func(p peer) bool { return unfit(r, p, caughtUp) != nil })
	if len(fit) == 0 {
		return peer{}, false
	}
	return slices.MinFunc(fit, func(a, b peer) int { return preference(a.report, b.report) }), true
}

// betterHub finds a standby that should be active in place of this hub.
func (c *Cluster) betterHub(r *replica.Replica, caughtUp func(id string) bool) (peer, bool) {
	best, found := c.bestStandby(r, caughtUp)
	order := preference(best.report, c.standing())
	return best, found && (order < 0 || order == 0 && r.Problem() != "" || c.self().Leaving)
}

// standing is as much of this hub's Report as preference needs.
func (c *Cluster) standing() Report { return Report{Vault: c.Keys.State(), Format: store.Format} }

func (c *Cluster) handTo(r *replica.Replica, to record) error {
	err := r.HandTo(to.peer())
	if err != nil {
		c.config.Log.Warn("cannot hand over", "to", to.Name, "error", err)
	} else {
		c.config.Log.Info("handed over", "to", to.Name)
	}
	return err
}

// successor checks the standby of that name, or picks one if it is "".
func (c *Cluster) successor(r *replica.Replica, name string) (record, error) {
	states := c.peerStates()
	if best, found := c.bestStandby(r, r.CaughtUp); name == "" && found {
		name = best.Name
	}
	var reasons []error
	for _, p := range states {
		if name != "" && p.Name != name {
			continue
		}
		why := unfit(r, p, r.CaughtUp)
		switch {
		case why != nil:
		case preference(p.report, c.standing()) <= 0:
			return p.record, nil
		case p.report.Vault != vault.Unlocked:
			why = errors.New("it is locked: run `postern unlock` there")
		default:
			why = errors.New("it stores a newer format: upgrade this hub first")
		}
		reasons = append(reasons, fmt.Errorf("%s cannot take over: %w", p.Name, why))
	}
	if reasons == nil {
		return record{}, errNoSuchHub(name)
	}
	return record{}, api.CodeConflict.Wrap(errors.Join(reasons...))
}

func errNoSuchHub(name string) error {
	return api.CodeNotFound.Errorf("no hub is named %q: see `postern hub ls`", name)
}

var errAlone = api.CodeConflict.Errorf("this is the only hub: add another with `postern hub invite`")

// Transfer makes the named standby active, or the best if name is "". It returns once that one is.
func (c *Cluster) Transfer(ctx context.Context, act audit.Act, name string) (string, error) {
	t, err := c.active()
	r := c.replica.Load()
	switch {
	case err != nil:
		return "", err
	case r == nil:
		return "", errAlone
	case name == c.Name():
		return name, t.Verify(ctx)
	}
	to, err := c.successor(r, name)
	if err != nil {
		return "", err
	}
	act.Detail = fmt.Sprintf("from %s to %s", c.Name(), to.Name)
	if err := t.DB.Update(act.Record); err != nil {
		return "", err
	}
	if err := c.between(ctx, func() error { return c.handTo(r, to) }); errors.Is(err, errStopping) || ctx.Err() != nil {
		return "", cmp.Or(err, ctx.Err())
	}
	// Over a slow link raft reports a failure, and the election goes on.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	tookOver := func(p peer) bool { return p.Key == to.Key && p.up && p.active && r.Leader() == p.id() }
	if c.await(ctx, func() bool { return slices.ContainsFunc(c.peerStates(), tookOver) }) != nil {
		return "", api.CodeConflict.Errorf("%s did not take over: see `postern hub ls`", to.Name)
	}
	return to.Name, nil
}
