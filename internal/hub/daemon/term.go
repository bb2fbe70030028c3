package daemon

import (
	"context"
	"errors"
	"time"

	"postern/internal/hub"
	"postern/internal/hub/admin"
	"postern/internal/hub/cluster"
	"postern/internal/hub/forward"
	"postern/internal/hub/store"
	"postern/internal/service"
)

// drainTime is how long a hub that must stop or hand over waits for the commands in progress.
const drainTime = 5 * time.Second

// serveTerm does the work of the active hub, until ctx ends. It starts from the database as a restart does.
func (d *daemon) serveTerm(ctx context.Context, t *cluster.Tenure) error {
	h, vacate, err := d.beginTerm(t)
	if err != nil {
		return err
	}
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	reopen := func() {}
	err = service.RunTasks(working, append(h.Tasks(),
		func(working context.Context) error { return d.port.Reach(working, h) },
		func(working context.Context) error { return h.Checks.SaveOften(working, d.cluster.Several) },
		func(working context.Context) error { return d.watchShutOuts(working, h) },
		func(working context.Context) error { return d.settleGrants(working, h) },
		func(working context.Context) error {
			select {
			case <-ctx.Done():
				reopen = d.drain(t)
			case <-working.Done():
			}
			stop()
			vacate()
			return nil
		},
	)...)
	defer reopen()
	t.Release()
	if closeErr := h.Close(); !store.IsDeposed(closeErr) {
		err = errors.Join(err, closeErr)
	}
	return err
}

// beginTerm opens a Hub, and lets calls and nodes reach it.
func (d *daemon) beginTerm(t *cluster.Tenure) (h *hub.Hub, vacate func(), err error) {
	d.turning.Lock()
	defer d.turning.Unlock()
	storage, err := d.storage.Through(t.DB, admin.Membership{List: d.hubs, Verify: t.Verify})
	if err != nil {
		return nil, nil, err
	}
	if h, err = hub.Open(storage, d.config.Load(), d.log); err != nil {
		return nil, nil, err
	}
	d.port.Attach(h, t)
	if err := t.Adopt(h.Vault); err != nil {
		t.Release()
		return nil, nil, errors.Join(err, h.Close())
	}
	d.boot.Do(func() { d.unlockUnattended(activeKeys{h}) })
	h.UnlockFailure = d.unlockFailure()
	d.office.Store(&forward.Office{Tenure: t, Routes: d.routes(h), Admit: h.Admit})
	return h, d.seat.Take(h), nil
}

// settleGrants puts all of this hub's config in force once the hubs that gave less have the same.
func (d *daemon) settleGrants(ctx context.Context, h *hub.Hub) error {
	for {
		changed := d.cluster.Changed()
		err := h.SettleLimits(d.hubs())
		if err != nil && !store.IsDeposed(err) {
			d.log.Error("cannot store which grants are in force", "error", err)
		}
		var again <-chan time.Time
		if err != nil || h.Members.GrantsLimitedBy() != nil {
			again = time.After(time.Second)
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
			return nil
		}
	}
}

// drain lets the commands in progress finish, if this hub is handing over and can still commit them.
func (d *daemon) drain(t *cluster.Tenure) (reopen func()) {
	if !d.cluster.Several() {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	go func() {
		select {
		case <-t.Lost():
			cancel()
		case <-ctx.Done():
		}
	}()
	reopen, _ = d.router.Drain(ctx) // what is left is told that its outcome is unknown
	return reopen
}

// enter is the Seat's Enter, for the router.
func (d *daemon) enter(ctx context.Context) (*forward.Office, context.Context, func()) {
	h, during, leave := d.seat.Enter(ctx)
	if h == nil {
		return nil, during, leave
	}
	return d.office.Load(), during, leave
}

// withHub calls use with the Hub, or with nil on a standby. No term begins meanwhile.
func (d *daemon) withHub(use func(*hub.Hub) error) error {
	d.turning.Lock()
	defer d.turning.Unlock()
	h, _, leave := d.seat.Enter(context.Background())
	defer leave()
	err := use(h)
	if h != nil && store.IsDeposed(err) {
		return use(nil)
	}
	return err
}
