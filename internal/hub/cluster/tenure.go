package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/hub/replica"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// Tenure is one unbroken time as the active hub. It goes on when a hub that was alone gets a second, and the other way.
type Tenure struct {
	// DB commits only until Lost.
	DB *store.DB

	c *Cluster
	// lease is nil while the hub is alone. Only the database's writer changes that.
	lease atomic.Pointer[replica.Lease]
	term  atomic.Uint64
	vault atomic.Pointer[vault.Vault]
	// stayUntil spaces the attempts to hand over, each of which ends a tenure.
	stayUntil time.Time
	losing    sync.Once
	lost      chan struct{}
}

func (c *Cluster) newTenure(lease *replica.Lease, term uint64) *Tenure {
	t := &Tenure{c: c, lost: make(chan struct{})}
	t.DB = c.config.DB.Through(commits{t})
	t.lease.Store(lease)
	t.term.Store(term)
	return t
}

// Lost is closed once DB commits no more.
func (t *Tenure) Lost() <-chan struct{} { return t.lost }

func (t *Tenure) lose() {
	t.losing.Do(func() {
		close(t.lost)
		if lease := t.lease.Load(); lease != nil {
			lease.End()
		}
		t.c.tenure.CompareAndSwap(t, nil)
		t.c.notify()
	})
}

// check asks no other hub.
func (t *Tenure) check() error {
	select {
	case <-t.lost:
		return store.ErrNotActive
	default:
	}
	if lease := t.lease.Load(); lease != nil && lease.Check() != nil && t.lease.Load() == lease {
		return store.ErrNotActive
	}
	return nil
}

// Term is later than that of every earlier active hub in this epoch. It is 0 for a hub that has always been alone.
func (t *Tenure) Term() uint64 { return t.term.Load() }

// Verify returns nil if a majority has confirmed, after this call began, that no other hub is active.
func (t *Tenure) Verify(ctx context.Context) error {
	if lease := t.lease.Load(); lease != nil {
		if err := lease.Verify(ctx); err != nil && t.lease.Load() == lease {
			return err
		}
	}
	return t.check()
}

// Adopt unlocks v if this hub has the key. Until Release, what is done to v's lock is done to the hub's.
func (t *Tenure) Adopt(v *vault.Vault) error {
	defer t.vault.Store(v)
	return t.c.Keys.Lend(v)
}

// Release ends Adopt.
func (t *Tenure) Release() {
	if t.vault.Swap(nil) != nil {
		t.c.Keys.TakeBack()
	}
}

// commits is a Tenure as a store.Replicator.
type commits struct{ *Tenure }

func (t commits) Begin(fresh bool) (store.Proposal, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	if lease := t.lease.Load(); lease != nil {
		return lease.Begin(fresh)
	}
	return nil, nil
}

// AwaitScrubbed does not wait for a hub that is away or in trouble. That scrubs itself when it can.
func (t commits) AwaitScrubbed() {
	r := t.c.replica.Load()
	at, err := replica.ReadPosition(t.DB)
	if r == nil || err != nil {
		return
	}
	behind := func(p peer) bool { return p.up && p.report.Problem == "" && p.report.Scrubbed < at.Fresh }
	_ = t.c.awaitFor(10*time.Second, func() bool {
		return t.check() != nil || r.Scrubbed() >= at.Fresh && !slices.ContainsFunc(t.c.peerStates(), behind)
	})
}

// active returns the present tenure.
func (c *Cluster) active() (*Tenure, error) {
	if t := c.tenure.Load(); t != nil {
		return t, nil
	}
	if c.removed() {
		return nil, ErrRemoved
	}
	return nil, store.ErrNotActive
}

// alone is for the commits that start and stop replication. They stay on this hub, and need the tenure all the same.
func (t *Tenure) alone() store.Replicator { return ownCommits{t} }

type ownCommits struct{ *Tenure }

func (t ownCommits) Begin(bool) (store.Proposal, error) { return nil, t.check() }
func (ownCommits) AwaitScrubbed()                       {}
