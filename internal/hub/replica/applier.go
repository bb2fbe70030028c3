package replica

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"postern/internal/backoff"
	"postern/internal/hub/store"
)

const (
	// gather lets a follower's commits share a sync. They are safe in its log meanwhile.
	gather = 25 * time.Millisecond
	// replayBytes bounds what one transaction takes in, unless a single commit is larger.
	replayBytes = 16 << 20
)

// applier is raft's FSM. That only notes which commits are due, so it neither waits nor fails. They are
// then replayed from the log, and a hub whose disk is full stays behind until it has room.
type applier struct {
	r       *Replica
	local   *store.DB
	wake    backoff.Signal
	failure trouble
	// replaying is held by catchUp.
	replaying sync.Mutex

	mu   sync.Mutex
	open *commit // its last entry is yet to come
	due  []commit
}

// commit is a run of entries. Its header is that of the latest.
type commit struct {
	header
	from, to uint64
	size     int
}

func newApplier(r *Replica) *applier {
	return &applier{r: r, local: r.config.DB.Local(), wake: backoff.NewSignal(), failure: trouble{log: r.config.Log}}
}

var errVoid = errors.New("the entry is void")

// Apply returns nil, or errVoid for an entry that is part of no commit.
func (a *applier) Apply(entry *raft.Log) any {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.open
	a.open = nil
	h, _, err := decodeEntry(entry.Data)
	switch {
	case err != nil || h.term != entry.Term:
		return errVoid
	case h.part == 0:
		c = &commit{from: entry.Index}
	case c == nil || c.id != h.id || c.part+1 != h.part:
		return errVoid
	}
	c.header, c.to, c.size = h, entry.Index, c.size+len(entry.Data)
	if !h.last {
		a.open = c
		return nil
	}
	a.due = append(a.due, *c)
	if a.r.lease.Load() == nil { // or else the writer is making this commit
		a.wake.Raise()
	}
	return nil
}

// StoreConfiguration has raft count such entries as applied, or it could take no snapshot after one.
func (a *applier) StoreConfiguration(uint64, raft.Configuration) { a.r.config.Changed() }

// forget drops the commits that the database has.
func (a *applier) forget(upTo uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	done := 0
	for done < len(a.due) && a.due[done].to <= upTo {
		done++
	}
	a.due = a.due[done:]
}

func (a *applier) run() {
	for wait := time.Hour; backoff.Sleep(a.r.stopped, wait, a.wake) && backoff.Sleep(a.r.stopped, gather, nil); {
		wait = time.Hour
		if a.catchUp() != nil {
			backoff.Sleep(a.r.stopped, 500*time.Millisecond, nil)
			wait = gather
		}
	}
}

// catchUp replays the commits that are due now.
func (a *applier) catchUp() error {
	a.replaying.Lock()
	defer a.replaying.Unlock()
	a.mu.Lock()
	due := slices.Clone(a.due)
	a.mu.Unlock()
	for len(due) > 0 {
		at, err := ReadPosition(a.local)
		if err != nil {
			return a.failure.note(err)
		}
		a.forget(at.Index)
		if due = slices.DeleteFunc(due, func(c commit) bool { return c.to <= at.Index }); len(due) == 0 {
			break
		}
		if err := a.replay(due); err != nil && !errors.Is(err, errOvertaken) {
			return a.failure.note(fmt.Errorf("cannot store the active hub's changes: %w", err))
		}
		a.r.config.Replayed()
	}
	return a.failure.note(nil)
}

var (
	// errOvertaken is a commit that the writer, or a snapshot, has stored meanwhile.
	errOvertaken = errors.New("the commit is stored already")
	errDiverged  = fmt.Errorf("this hub's %s differs from the others': remove this hub, and join it again", store.File)
)

// replay stores the first of the commits, and as many more as can share its transaction.
func (a *applier) replay(commits []commit) error {
	if first := commits[0]; first.fresh {
		defer a.r.scrub.Raise()
		return a.local.Rewrite(func(tx store.Tx) error { return a.replayOne(tx, first) })
	}
	return a.local.Update(func(tx store.Tx) error {
		size := 0
		for _, c := range commits {
			if c.fresh || size > replayBytes {
				break
			}
			if err := a.replayOne(tx, c); err != nil {
				return err
			}
			size += c.size
		}
		return nil
	})
}

func (a *applier) replayOne(tx store.Tx, c commit) error {
	at, err := positionIn(tx)
	switch {
	case err != nil:
		return err
	case at.Index >= c.to:
		return errOvertaken
	case at.Commit != c.base:
		return errDiverged
	}
	return errors.Join(at.after(c.header, c.to).store(tx), a.replayFrom(tx, c, c.from))
}

func (a *applier) replayFrom(tx store.Tx, c commit, index uint64) error {
	for size := 0; index <= c.to; index++ {
		if c.fresh && size > replayBytes {
			tx.Continue(func(tx store.Tx) error { return a.replayFrom(tx, c, index) })
			break
		}
		var entry raft.Log
		if err := a.r.log.GetLog(index, &entry); err != nil {
			return err
		}
		if entry.Type != raft.LogCommand {
			continue
		}
		h, encoded, err := decodeEntry(entry.Data)
		if err != nil || h.id != c.id {
			return errEntry
		}
		writes, err := decodeWrites(encoded)
		if err := errors.Join(err, tx.Replay(writes)); err != nil {
			return err
		}
		size += len(encoded)
	}
	return nil
}

// replayRest takes every entry after the snapshot as committed. raft must have stopped.
func (a *applier) replayRest(snapshot uint64) error {
	last, err := a.r.log.LastIndex()
	if err != nil {
		return err
	}
	a.replaying.Lock()
	a.forget(last)
	for index := snapshot + 1; index <= last && err == nil; index++ {
		var entry raft.Log
		if err = a.r.log.GetLog(index, &entry); err == nil && entry.Type == raft.LogCommand {
			a.Apply(&entry)
		}
	}
	a.replaying.Unlock()
	if err != nil {
		return err
	}
	return a.catchUp()
}

// Snapshot is refused inside a commit, whose first entries raft would then delete.
func (a *applier) Snapshot() (raft.FSMSnapshot, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.open != nil {
		return nil, errors.New("a commit is half way")
	}
	return a, nil
}

// Persist writes nothing to the sink: hub.db is the snapshot, once it has all that is due.
func (a *applier) Persist(raft.SnapshotSink) error { return a.catchUp() }

func (a *applier) Release() {}

// Restore finds the work done: the sink has installed the file, in the step that made the snapshot durable.
func (a *applier) Restore(io.ReadCloser) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open = nil
	return nil
}
