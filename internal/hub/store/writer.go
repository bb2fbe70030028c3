package store

import (
	"fmt"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// Update commits change, or nothing if it fails with other than ErrInDoubt or ErrUnknownOutcome.
// It may run change twice, so effects outside the database belong in tx.OnCommit.
// Those run in the order of the changes, before any later transaction begins.
func (db *DB) Update(change func(Tx) error) error {
	return db.submit(&update{change: change})
}

func (db *DB) submit(u *update) error {
	u.db, u.done = db, make(chan error, 1)
	db.mu.Lock()
	db.queue = append(db.queue, u)
	idle := !db.writing
	db.writing = true
	db.mu.Unlock()
	if idle {
		db.write()
	}
	return <-u.done
}

// write commits what is queued. An idle database is written by the caller
// itself, which saves a trip through the scheduler.
func (db *DB) write() {
	db.mu.Lock()
	batch := db.queue
	first := batch[0]
	if apart := slices.IndexFunc(batch, func(u *update) bool { return u.alone != nil || u.db != first.db }); apart >= 0 {
		batch = batch[:max(apart, 1)]
	}
	db.queue = slices.Clone(db.queue[len(batch):])
	db.mu.Unlock()

	if first.alone != nil {
		first.done <- catchDamage(first.alone)
	} else {
		first.db.commit(batch)
	}

	db.mu.Lock()
	defer db.mu.Unlock()
	if db.writing = len(db.queue) > 0; db.writing {
		go db.write()
	}
}

func (db *DB) commit(batch []*update) {
	for len(batch) > 0 {
		failed := -1
		err := db.propose(false, func(tx Tx, proposal Proposal) error {
			err := db.transact(func(open *bolt.Tx) error {
				tx.bolt = open
				for i, u := range batch {
					if err := u.run(tx); err != nil {
						failed = i
						return err
					}
				}
				return tx.agree(proposal)
			})
			if err != nil && failed < 0 && !IsDeposed(err) {
				err = fmt.Errorf("write %s: %w", File, err)
			}
			return err
		})
		if failed < 0 {
			for _, u := range batch {
				u.done <- err
			}
			return
		}
		db.commit(batch[:failed])
		batch[failed].done <- err
		batch = batch[failed+1:]
	}
}

// transact can meet a bad page as it commits, after every change has passed.
func (db *DB) transact(change func(*bolt.Tx) error) error {
	if db.doubted != nil {
		return db.doubted
	}
	var writing, newest int
	err := catchDamage(func() error {
		return db.bolt.Load().Update(func(tx *bolt.Tx) error {
			writing = tx.ID()
			return change(tx)
		})
	})
	// If only its last sync fails, bbolt reports a rollback and keeps the commit.
	if err != nil && db.View(func(tx Tx) error { newest = tx.bolt.ID(); return nil }) == nil && newest == writing {
		return db.doubt(err)
	}
	return err
}

func (u *update) run(tx Tx) error { return catchDamage(func() error { return u.change(tx) }) }
