package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"postern/internal/hub/store"
)

// A large commit goes in entries of partBytes, of which window are under way. So raft is never
// busy for long, and a slow link shows progress. slowestLink is in bytes a second.
const (
	partBytes   = 128 << 10
	window      = 8
	slowestLink = 32 << 10
)

type proposal struct {
	lease  *Lease
	at     Position
	header header
	unsent []byte
	// underWay is the entries that are not yet committed, and index the last that is.
	underWay []sentEntry
	index    uint64
	// agreed is set once a majority has the whole commit.
	agreed bool
}

type sentEntry struct {
	raft.ApplyFuture
	size int
}

func (p *proposal) Add(writes []store.Write) error {
	for _, w := range writes {
		if len(p.unsent) >= partBytes {
			if err := p.send(window); err != nil {
				p.lease.End()
				return store.ErrNotActive // without its last entry, a commit is void
			}
		}
		p.unsent = appendWrite(p.unsent, w)
	}
	return nil
}

// send makes an entry of what is unsent, and waits until at most so many are under way.
func (p *proposal) send(atMost int) error {
	entry := p.header.encode(p.unsent)
	p.underWay = append(p.underWay, sentEntry{p.lease.r.raft.Apply(entry, patience), len(entry)})
	p.unsent = p.unsent[:0]
	p.header.part++
	for ; len(p.underWay) > atMost; p.underWay = p.underWay[1:] {
		size := 0
		for _, sent := range p.underWay {
			size += sent.size
		}
		oldest := p.underWay[0]
		if err := await(p.lease.ctx, oldest, patience+time.Duration(size/slowestLink)*time.Second); err != nil {
			return err
		}
		if oldest.Response() != nil {
			return raft.ErrNotLeader // it was committed in a later term, and is void
		}
		p.index = oldest.Index()
	}
	return nil
}

func (p *proposal) Commit(tx store.Tx) error {
	if len(p.unsent) == 0 && !p.header.fresh {
		return p.lease.Verify(p.lease.ctx) // what the transaction has read must still be current
	}
	if err := p.lease.Check(); err != nil {
		return err
	}
	p.header.last = true
	if err := p.send(0); err != nil {
		p.lease.End()
		if p.header.part == 1 && errors.Is(err, raft.ErrNotLeader) {
			return store.ErrNotActive
		}
		return fmt.Errorf("%w (%v)", store.ErrUnknownOutcome, err) //nolint:errorlint // the cause must not pass for the outcome
	}
	p.agreed = true
	return p.at.after(p.header, p.index).store(tx)
}

func (p *proposal) End(err error) error {
	switch {
	case err == nil:
		p.lease.r.applier.forget(p.index)
		if p.header.fresh {
			p.lease.r.scrub.Raise()
		}
	case p.agreed:
		p.lease.r.config.Log.Error("cannot store a change that the other hubs have", "error", err)
		p.lease.End()
		return fmt.Errorf("%w: the other hubs have it, but this one failed: %w", store.ErrUnknownOutcome, err)
	case errors.Is(err, context.Canceled) && p.lease.ctx.Err() != nil:
		return store.ErrNotActive
	case p.header.part > 0 && !p.header.last:
		p.lease.r.raft.Apply(nil, patience) // so that nobody waits for the rest
	}
	return err
}
