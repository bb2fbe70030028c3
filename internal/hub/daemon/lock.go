package daemon

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/cluster"
	"postern/internal/hub/forward"
	"postern/internal/localapi"
)

// The calls that only members make.
const (
	peerLock   localapi.Call[none, none]        = "peer/lock"
	peerRecord localapi.Call[[]audit.Row, none] = "peer/record"
)

// lockTime is how long `lock` tries to reach a member.
const lockTime = 2 * time.Second

func (d *daemon) peerRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	localapi.Handle(mux, peerLock, func(c caller, _ none) (none, error) {
		d.log.Info("locking, as another hub asks", "hub", c.Hub)
		d.lockHere()
		return none{}, nil
	})
	localapi.Handle(mux, peerRecord, func(c caller, rows []audit.Row) (none, error) {
		for i := range rows {
			rows[i].Hub = c.Hub
		}
		return none{}, d.recordHere(rows)
	})
	return mux
}

// lockAll locks every member, or an unlocked one would take over and go on delivering.
func (d *daemon) lockAll(ctx context.Context, c caller, _ none) (locking api.Locking, err error) {
	if !d.cluster.Several() {
		h, _, leave := d.seat.Enter(ctx)
		defer leave()
		if h != nil {
			return h.Lock(c, none{})
		}
		return locking, d.administer(c, "lock", func() error { d.lockHere(); return nil })
	}
	err = d.authorise(c, "lock", func(a audit.Act) error {
		ctx := context.WithoutCancel(ctx) // half a lock is none
		wasUnlocked := d.cluster.Keys.State() == api.Unlocked
		// The row goes first, since a locked member cannot pass it on. The lock waits only briefly for that.
		brief, recorded := context.WithTimeout(ctx, time.Second)
		go func() {
			defer recorded()
			d.record(a.Row)
			d.backlog.await(brief)
		}()
		<-brief.Done()

		locking = d.lockOthers(ctx)
		d.lockHere()
		if !wasUnlocked && locking.Unreached != nil {
			return api.CodeLocked.Errorf("this hub was locked already, so it cannot tell the others: run `postern lock` on %s",
				locking.Unreached[0])
		}
		return nil
	})
	return locking, err
}

// lockOthers leaves the active hub for last, which would otherwise hand over.
func (d *daemon) lockOthers(ctx context.Context) (locking api.Locking) {
	members := d.cluster.Status().Members
	failures := make([]error, len(members))
	for _, active := range []bool{false, true} {
		var all sync.WaitGroup
		for i, m := range members {
			if !m.Self && m.Active == active {
				all.Go(func() { failures[i] = d.lockMember(ctx, m.Name) })
			}
		}
		all.Wait()
	}
	for i, m := range members {
		if failures[i] == nil {
			locking.Locked = append(locking.Locked, m.Name)
		} else {
			d.log.Warn("cannot lock another hub", "hub", m.Name, "error", failures[i])
			locking.Unreached = append(locking.Unreached, m.Name)
		}
	}
	return locking
}

func (d *daemon) lockMember(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, lockTime)
	defer cancel()
	for began := time.Now(); ; {
		_, err := forward.Ask(ctx, d.cluster, name, peerLock, none{})
		// One that is locked takes no call, and may have been unlocked since it last said so.
		saysLocked := func(m cluster.MemberStatus) bool {
			return m.Name == name && m.Vault != api.Unlocked && m.Seen.After(began)
		}
		if err == nil || slices.ContainsFunc(d.cluster.Status().Members, saysLocked) {
			return nil
		}
		if !backoff.Sleep(ctx, 50*time.Millisecond, nil) {
			return errors.Join(err, ctx.Err())
		}
	}
}

func (d *daemon) lockHere() {
	d.cluster.Keys.Lock()
	h, _, leave := d.seat.Enter(context.Background())
	defer leave()
	if h != nil {
		h.NoteLockChanged()
	}
}
