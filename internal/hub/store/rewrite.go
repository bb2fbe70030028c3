package store

import (
	"errors"

	bolt "go.etcd.io/bbolt"
)

// The working files of Rewrite. A crash can leave them, so Open removes them.
const (
	scratchFile = ".hub.db.scratch"
	freshFile   = ".hub.db.fresh"
)

// Rewrite is Update into a fresh file. bbolt leaves what was deleted or
// replaced in its free pages, and this leaves none of it.
func (db *DB) Rewrite(change func(Tx) error) error {
	err := db.submit(&update{alone: func() error {
		return db.propose(true, func(tx Tx, proposal Proposal) error { return db.rewrite(tx, proposal, change) })
	}})
	if err == nil && db.through != nil {
		db.through.AwaitScrubbed()
	}
	return err
}

// Compact gives the file's free pages back. It needs room for one copy of what is in use.
// It changes no row, so other hubs do not hear of it.
func (db *DB) Compact() error {
	return db.submit(&update{alone: func() error {
		return db.withWorkingFiles(func() error { return db.replaceBy(db.bolt.Load(), nil) })
	}})
}

// Continue runs part after the present part of a Rewrite, and commits it with the
// rest. bbolt holds all that one part changes in memory, so a large change needs many.
func (tx Tx) Continue(part func(Tx) error) { *tx.parts = append(*tx.parts, part) }

func (db *DB) removeWorkingFiles() error {
	return errors.Join(db.dir.Remove(scratchFile), db.dir.Remove(freshFile))
}

func (db *DB) withWorkingFiles(use func() error) error {
	if db.doubted != nil {
		return db.doubted
	}
	if err := db.removeWorkingFiles(); err != nil {
		return err
	}
	defer db.removeWorkingFiles() //nolint:errcheck // Open tries again
	return use()
}

// rewrite runs as the one writer. The rename is its commit.
func (db *DB) rewrite(tx Tx, proposal Proposal, change func(Tx) error) error {
	return db.withWorkingFiles(func() error {
		if err := db.View(func(tx Tx) error { return tx.bolt.CopyFile(db.dir.Path(scratchFile), 0o600) }); err != nil {
			return err
		}
		scratch, err := db.openBolt(scratchFile)
		if err != nil {
			return err
		}
		defer scratch.Close()
		parts := []func(Tx) error{change}
		scratch.NoSync = true
		for tx.parts = &parts; len(parts) > 0; parts = parts[1:] {
			err := scratch.Update(func(open *bolt.Tx) error {
				tx.bolt = open
				return parts[0](tx)
			})
			if err == nil {
				err = tx.send(proposal)
			}
			if err != nil {
				return err
			}
		}
		// The others commit last, so that a disk that is full here stores the change nowhere.
		return db.replaceBy(scratch, func(open *bolt.Tx) error {
			tx.bolt = open
			return tx.agree(proposal)
		})
	})
}

// replaceBy makes a compact copy of source the database. last, if set, runs in the copy.
func (db *DB) replaceBy(source *bolt.DB, last func(*bolt.Tx) error) error {
	fresh, err := db.openBolt(freshFile)
	if err != nil {
		return err
	}
	fresh.NoSync = true
	err = errors.Join(bolt.Compact(fresh, source, 16<<20), db.dir.Remove(scratchFile))
	if err == nil && last != nil {
		err = fresh.Update(last)
	}
	if err != nil {
		return errors.Join(err, fresh.Close())
	}
	return db.switchTo(fresh, freshFile)
}

// switchTo makes the file of that name the database, or else closes it.
func (db *DB) switchTo(fresh *bolt.DB, name string) error {
	fresh.NoSync = false
	err := fresh.Sync()
	if err == nil {
		err = db.dir.Rename(name, File)
	}
	if err != nil {
		return errors.Join(err, fresh.Close())
	}
	old := db.bolt.Swap(fresh)
	go old.Close() // it waits for its readers
	if err := db.dir.Sync(); err != nil {
		return db.doubt(err)
	}
	return nil
}

// Erase puts an empty database in place of this one. Other hubs do not hear of it.
func (db *DB) Erase() error {
	return db.submit(&update{alone: func() error {
		return db.withWorkingFiles(func() error {
			fresh, err := db.openBolt(freshFile)
			if err != nil {
				return err
			}
			if err := fresh.Update(func(open *bolt.Tx) error { return prepare(Tx{bolt: open}) }); err != nil {
				return errors.Join(err, fresh.Close())
			}
			return db.switchTo(fresh, freshFile)
		})
	}})
}
