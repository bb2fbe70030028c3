package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"postern/internal/hub/replica"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// Run calls serve each time that this hub becomes active, one call at a time. serve works until its context ends.
// If that end is planned, the Tenure commits until serve has returned. When ctx ends, Run hands over to another hub,
// for which the node port must still be served.
func (c *Cluster) Run(ctx context.Context, serve func(context.Context, *Tenure) error) (err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer func() {
		if cause := context.Cause(ctx); err == nil && errors.Is(cause, store.ErrInDoubt) {
			err = cause
		}
		fail(nil)
		c.stop()
		c.closeConns(func(*Conn) bool { return true })
		c.tasks.Wait()
		err = errors.Join(err, c.stopReplica())
	}()
	if err := c.resume(); err != nil {
		return err
	}
	c.tasks.Go(func() { fail(c.config.DB.AwaitDoubt(ctx)) })
	c.tasks.Go(c.tend)
	c.tasks.Go(c.reconcile)
	for err == nil && ctx.Err() == nil {
		changed := c.Changed()
		var t *Tenure
		if t, err = c.claim(ctx); t != nil {
			err = c.hold(ctx, t, serve)
		} else if err == nil {
			c.idle(ctx, changed)
		}
	}
	if r := c.replica.Load(); r != nil && r.Leads() {
		if to, found := c.bestStandby(r, r.CaughtUp); found {
			_ = c.handTo(r, to.record) // or else they hold an election
		}
	}
	if errors.Is(err, errServed) {
		return nil
	}
	return err
}

// resume starts raft if the hub has stopped as a member.
func (c *Cluster) resume() error {
	if c.Several() && !c.removed() {
		_, err := c.startReplica(replica.Start, c.self())
		return err
	}
	if c.identity.Load() == nil {
		return nil
	}
	if c.removed() {
		c.config.Log.Error(ErrRemoved.Error())
		c.Keys.Lock()
	}
	return errors.Join(replica.Erase(c.config.Dir), c.eraseIfDue()) // the rest of a change that was cut short
}

// errand is work that needs the hub not to be active.
type errand struct {
	do   func() error
	done chan error
}

// between ends the present tenure, if there is one, and runs do before the next.
func (c *Cluster) between(ctx context.Context, do func() error) error {
	e := errand{do, make(chan error, 1)}
	select {
	case c.errands <- e:
		return <-e.done
	case <-ctx.Done():
		return ctx.Err()
	case <-c.running.Done():
		return errStopping
	}
}

func (c *Cluster) idle(ctx context.Context, changed <-chan struct{}) {
	select {
	case e := <-c.errands:
		e.done <- e.do()
	case <-changed:
	case <-ctx.Done():
	case <-time.After(250 * time.Millisecond):
	}
}

// claim returns a Tenure if this hub should be active now.
func (c *Cluster) claim(ctx context.Context) (*Tenure, error) {
	if !c.Several() {
		at, err := replica.ReadPosition(c.config.DB)
		if err != nil {
			return nil, err
		}
		return c.newTenure(nil, at.Term), nil
	}
	r := c.replica.Load()
	if r == nil || !r.Leads() || !c.Keys.Unlocked() && !c.triedAllPeers() {
		return nil, nil
	}
	var stayUntil time.Time
	for range 3 {
		if to, found := c.betterHub(r, func(string) bool { return true }); found && r.Leads() && c.handTo(r, to.record) != nil {
			stayUntil = time.Now().Add(5 * time.Second)
		}
	}
	lease, err := r.Lead(ctx)
	if err != nil {
		c.config.Log.Debug("cannot become the active hub", "error", err)
		return nil, nil
	}
	c.config.Log.Info("this hub is now active", "term", lease.Term())
	t := c.newTenure(lease, lease.Term())
	t.stayUntil = stayUntil
	return t, nil
}

var errServed = errors.New("serve has returned by itself")

// hold runs serve for one tenure.
func (c *Cluster) hold(ctx context.Context, t *Tenure, serve func(context.Context, *Tenure) error) error {
	serving, end := context.WithCancel(ctx)
	defer end()
	c.tenure.Store(t)
	c.notify()
	served := make(chan error, 1)
	go func() { served <- serve(serving, t) }()

	next, err := c.watchTenure(t, served, end)
	lost, alone := t.check() != nil, t.lease.Load() == nil
	t.Release()
	t.lose()
	if next != nil {
		next.done <- next.do()
	}
	switch {
	case errors.Is(err, store.ErrInDoubt), alone && err != nil:
		return err
	case lost || store.IsDeposed(err):
		c.config.Log.Warn("this hub is no longer active")
	case serving.Err() == nil:
		return cmp.Or(err, errServed)
	case err != nil:
		c.config.Log.Error("cannot hand over cleanly", "error", err)
	}
	return nil
}

// watchTenure calls end when the tenure should end, and waits for serve. It returns the errand that ended it, if one did.
func (c *Cluster) watchTenure(t *Tenure, served <-chan error, end func()) (next *errand, err error) {
	// settle lets `postern lock` reach every hub before any takes it for a reason to move.
	const settle = 300 * time.Millisecond
	var again <-chan time.Time
	var misplacedSince time.Time
	for errands := c.errands; ; {
		changed := c.Changed()
		if t.check() != nil {
			t.lose()
			end()
			return next, <-served
		}
		if c.Several() {
			again = time.After(settle)
		}
		switch {
		case !c.misplaced(t):
			misplacedSince = time.Time{}
		case misplacedSince.IsZero():
			misplacedSince = time.Now()
		case time.Since(misplacedSince) >= settle:
			if !c.Keys.Unlocked() {
				t.lose() // the unlocked hubs would refuse its last commits
			}
			end()
		}
		select {
		case err := <-served:
			return next, err
		case e := <-errands:
			next, errands = &e, nil
			end()
		case <-changed:
		case <-again:
			again = nil
		}
	}
}

// misplaced reports whether another hub should be active, or this one anew.
func (c *Cluster) misplaced(t *Tenure) bool {
	if v := t.vault.Load(); v != nil && c.Keys.Unlocked() && v.State() != vault.Unlocked {
		return true // it was unlocked as a standby, just as it became active
	}
	r := c.replica.Load()
	if r == nil || time.Now().Before(t.stayUntil) {
		return false
	}
	_, found := c.betterHub(r, r.CaughtUp)
	return found
}
