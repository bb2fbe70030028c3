package store

import (
	"errors"
	"os"

	bolt "go.etcd.io/bbolt"
)

// The working files of Rewrite and Compact. A crash can leave them, so Open removes them.
const (
	scratchFile = ".hub.db.scratch"
	freshFile   = ".hub.db.fresh"
)

// Rewrite is Update into a fresh file. bbolt leaves what was deleted or replaced in its
// free pages, and this leaves none of it. It needs room for one copy of the file.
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
		return db.withWorkingFiles(func() error {
			fresh, err := db.openBolt(freshFile)
			if err != nil {
				return err
			}
			fresh.NoSync = true
			if err := bolt.Compact(fresh, db.bolt.Load(), 16<<20); err != nil {
				return errors.Join(err, fresh.Close())
			}
			return db.switchTo(fresh, freshFile)
		})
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
		scratch.NoSync = true
		if err := catchDamage(func() error { return db.changeScratch(scratch, tx, proposal, change) }); err != nil {
			return errors.Join(err, scratch.Close())
		}
		return db.switchTo(scratch, scratchFile)
	})
}

func (db *DB) changeScratch(scratch *bolt.DB, tx Tx, proposal Proposal, change func(Tx) error) error {
	parts := []func(Tx) error{change}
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
	// This commit also replaces the older of bbolt's two meta pages, which points to pages that are now zeros.
	return scratch.Update(func(open *bolt.Tx) error {
		if err := db.zeroFreePages(open); err != nil {
			return err
		}
		// The others commit last, so that a disk that is full here stores the change nowhere.
		tx.bolt = open
		return tx.agree(proposal)
	})
}

// zeroFreePages leaves only present rows in the scratch file. The pages in use have
// nothing else, since bbolt writes each of them whole, from a buffer that was zeros.
func (db *DB) zeroFreePages(scratch *bolt.Tx) (err error) {
	file, err := db.dir.Open(scratchFile, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	zeros := make([]byte, scratch.DB().Info().PageSize)
	for id := 0; ; id++ {
		page, err := scratch.Page(id)
		if page == nil { // past the last
			return err
		}
		if page.Type != "free" {
			continue
		}
		if _, err := file.WriteAt(zeros, int64(id)*int64(len(zeros))); err != nil {
			return err
		}
	}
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
