package sim

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"postern/internal/durable"
	"postern/internal/hub/store"
)

// standby is another member, as the hub's database sees it: a snapshot, and each later commit's writes.
// It stands in for raft, under which the simulated clock would stop: a commit waits for a timer with locks held.
type standby struct {
	snapshot *os.File
	// depose ends the active hub's term.
	depose context.CancelFunc

	mu  sync.Mutex
	log []*proposal
	// cutOff has the next commit go unanswered. It still reaches the standby if lastArrives.
	cutOff, lastArrives, deposed bool
}

type proposal struct {
	standby *standby
	fresh   bool
	writes  []store.Write
}

func (w *World) newStandby(db *store.DB, depose context.CancelFunc) *standby {
	snapshot, err := db.Snapshot()
	w.Must(err)
	file, err := snapshot.Copy()
	w.Must(err)
	return &standby{snapshot: file, depose: depose}
}

func (s *standby) Begin(fresh bool) (store.Proposal, error) {
	if s.hasTakenOver() {
		return nil, store.ErrNotActive
	}
	return &proposal{standby: s, fresh: fresh}, nil
}

func (*standby) AwaitScrubbed() {}

func (p *proposal) Add(writes []store.Write) error {
	p.writes = append(p.writes, writes...)
	return nil
}

func (p *proposal) Commit(store.Tx) error {
	s := p.standby
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.cutOff || s.lastArrives {
		s.log = append(s.log, p)
	}
	if !s.cutOff {
		return nil
	}
	s.deposed = true
	s.depose()
	return store.ErrUnknownOutcome
}

func (*proposal) End(err error) error { return err }

func (s *standby) hasTakenOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.deposed
}

// KeepStandby restarts the hub with a standby, and gives it one at each later start.
func (w *World) KeepStandby() {
	w.replicated = true
	w.RestartHub()
}

// FailOver loses the hub with its state directory, and all that it saves only when it stops. The standby takes over.
// The hub notices at its next commit, which is stored if lastArrives, or else after electionTime.
func (w *World) FailOver(lastArrives bool) {
	s := w.life.standby
	s.mu.Lock()
	s.cutOff, s.lastArrives = true, lastArrives
	s.mu.Unlock()
	w.Pass(electionTime)
	s.mu.Lock()
	s.deposed = true
	s.mu.Unlock()
	snapshot, err := io.ReadAll(s.snapshot)
	w.StopHub()

	w.Must(err, os.RemoveAll(w.hubState()))
	dir, err := durable.OpenState(durable.OS{}, w.hubState())
	w.Must(err, os.WriteFile(filepath.Join(w.hubState(), store.File), snapshot, 0o600))
	db, err := store.Open(dir)
	w.Must(err)
	for _, p := range s.log {
		commit := db.Update
		if p.fresh {
			commit = db.Rewrite
		}
		w.Must(commit(func(tx store.Tx) error { return tx.Replay(p.writes) }))
	}
	w.Must(db.Close(), dir.Close())
	w.StartHub()
}

const electionTime = time.Second
