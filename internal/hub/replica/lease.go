package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/singleflight"

	"postern/internal/hub/store"
)

// Lease is the right to commit, in one term. It ends at the first commit that goes wrong, since
// only a replay can then bring the database up to date.
type Lease struct {
	r    *Replica
	term uint64
	ctx  context.Context
	end  context.CancelFunc
	// asking lets a whole fleet's calls of Verify share one round of heartbeats.
	asking singleflight.Group
}

// Lead returns a Lease once the database has all that any earlier leader committed.
func (r *Replica) Lead(ctx context.Context) (*Lease, error) {
	term := r.Term()
	// Unlike a Barrier, an empty entry reaches the applier, which then drops a commit that was left unfinished.
	if err := await(ctx, r.raft.Apply(nil, patience), patience); err != nil {
		return nil, err
	}
	if err := r.applier.catchUp(); err != nil {
		return nil, err
	}
	l := &Lease{r: r, term: term}
	l.ctx, l.end = context.WithCancel(r.stopped)
	r.lease.Store(l)
	return l, l.Check()
}

// Term is the one in which the lease was taken.
func (l *Lease) Term() uint64 { return l.term }

// End gives the lease up. The replica may still lead.
func (l *Lease) End() {
	l.end()
	if l.r.lease.CompareAndSwap(l, nil) {
		l.r.applier.wake.Raise()
		l.r.config.Changed()
	}
}

// Check asks nobody. It fails if the lease is known to have ended.
func (l *Lease) Check() error {
	if l.ctx.Err() == nil && l.r.Leads() && l.r.Term() == l.term {
		return nil
	}
	l.End()
	return store.ErrNotActive
}

// Verify returns nil once a majority has confirmed the lease, in answers to questions asked after this call.
// raft's own check also counts members without a vote, and answers that waited while this process was paused.
func (l *Lease) Verify(ctx context.Context) error {
	for began := time.Now(); ctx.Err() == nil; {
		if err := l.Check(); err != nil {
			return err
		}
		if l.confirmedSince(began) {
			return nil
		}
		select {
		case round := <-l.asking.DoChan("", func() (any, error) { return nil, await(l.ctx, l.r.raft.VerifyLeader(), patience) }):
			if round.Err != nil || time.Since(began) > patience && !l.confirmedSince(began) {
				return store.ErrNotActive
			}
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (l *Lease) confirmedSince(began time.Time) bool {
	lead := 0
	for _, p := range l.r.Peers() {
		heard := l.r.transport.heardFrom(raft.ServerID(p.ID))
		switch {
		case !p.Voter:
		case p.ID == l.r.config.Self.ID || heard.term == l.term && heard.asked.After(began):
			lead++
		default:
			lead--
		}
	}
	return lead > 0
}

// Adopt makes the database in tx the one that the log of Found begins with.
func (l *Lease) Adopt(tx store.Tx) error {
	return errors.Join(l.Check(), Position{Index: firstIndex, Commit: rand.Text(), Term: l.term}.store(tx))
}

// Begin is as store.Replicator's.
func (l *Lease) Begin(fresh bool) (store.Proposal, error) {
	at, err := ReadPosition(l.r.config.DB)
	if err == nil {
		err = l.Check()
	}
	if err != nil {
		return nil, err
	}
	return &proposal{lease: l, at: at, header: header{id: rand.Text(), base: at.Commit, term: l.term, fresh: fresh}}, nil
}
