package replica

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"postern/internal/backoff"
)

// largestLog is the size past which the log is emptied. raft bounds only the number of its entries.
const largestLog = 64 << 20

// Scrubbed is the index up to which no file of this hub holds anything that a Rewrite deleted.
func (r *Replica) Scrubbed() uint64 {
	at, _ := ReadPosition(r.config.DB) // a database that cannot be read has scrubbed nothing
	return min(at.Fresh, r.log.trimmed.Load())
}

func (r *Replica) keepLogClean() {
	for wait := time.Duration(0); backoff.Sleep(r.stopped, wait, r.scrub); wait = time.Second {
		if err := r.cleanLog(); err != nil {
			r.config.Log.Debug("cannot empty the replicated log yet", "error", err)
		}
	}
}

func (r *Replica) cleanLog() error {
	at, err := ReadPosition(r.config.DB)
	if err != nil {
		return err
	}
	upTo := max(at.Fresh, r.state.read().Installed)
	stat, _ := r.dir.Stat(logName) // what cannot be measured is not large
	switch {
	case upTo > r.log.trimmed.Load():
		r.awaitFollowers()
	case stat.Size > 4*largestLog, stat.Size > largestLog && r.awaitFollowers():
		upTo = at.Index
	default:
		return nil
	}
	// This fails inside a commit, and after a start until a leader is heard. An earlier snapshot may do.
	err = await(r.stopped, r.raft.Snapshot(), time.Minute)
	snapshot := r.state.read().Snapshot
	if snapshot == nil || snapshot.Index < upTo {
		return err
	}
	defer r.config.Changed()
	return r.log.trim(snapshot.Index, snapshot.Term)
}

// awaitFollowers gives those that answer a moment to take the log's last entries, or they would need the whole database.
func (r *Replica) awaitFollowers() (inTime bool) {
	last := r.raft.LastIndex()
	lags := func(p Peer) bool {
		heard := r.transport.heardFrom(raft.ServerID(p.ID))
		return heard.matched < last && time.Since(heard.asked) < silence
	}
	for deadline := time.Now().Add(2 * time.Second); r.Leads() && slices.ContainsFunc(r.Peers(), lags); {
		if time.Now().After(deadline) || !backoff.Sleep(r.stopped, 5*time.Millisecond, nil) {
			return false
		}
	}
	return true
}
