package replica

import (
	"time"

	"github.com/hashicorp/raft"

	"postern/internal/backoff"
)

// largestLog is the size past which the log is emptied. raft bounds only the number of its entries.
const largestLog = 64 << 20

// Scrubbed is the index up to which no file of this hub holds anything that a Rewrite deleted.
func (r *Replica) Scrubbed() uint64 {
	at, _ := ReadPosition(r.config.DB) // a database that cannot be read has scrubbed nothing
	return min(at.Fresh, r.log.trimmedTo())
}

func (r *Replica) keepLogClean() {
	for wait := time.Duration(0); backoff.Sleep(r.stopped, wait, r.scrub); {
		wait = time.Second
		at, err := ReadPosition(r.config.DB)
		stat, _ := r.dir.Stat(logName)
		if err != nil || at.Fresh <= r.log.trimmedTo() && stat.Size < largestLog {
			continue
		}
		r.awaitFollowers()
		// That fails inside a commit, and after a start until a leader is heard. An earlier snapshot may do.
		err = await(r.stopped, r.raft.Snapshot(), time.Minute)
		if snapshot := r.state.read().Snapshot; snapshot != nil && snapshot.Index >= at.Fresh {
			err = r.log.trim(snapshot.Index, snapshot.Term)
		}
		if err != nil {
			r.config.Log.Debug("cannot empty the replicated log yet", "error", err)
		}
		r.config.Changed()
	}
}

// awaitFollowers gives those that answer a moment to take the log's last entries, or they would need the whole database.
func (r *Replica) awaitFollowers() {
	last, deadline := r.raft.LastIndex(), time.Now().Add(2*time.Second)
	for _, p := range r.Peers() {
		for r.Leads() && time.Now().Before(deadline) {
			heard := r.transport.heardFrom(raft.ServerID(p.ID))
			if heard.matched >= last || time.Since(heard.asked) > silence || !backoff.Sleep(r.stopped, 5*time.Millisecond, nil) {
				break
			}
		}
	}
}
