package store

import (
	"errors"
	"os"

	bolt "go.etcd.io/bbolt"
)

const incomingFile = ".hub.db.incoming"

// Incoming is another hub's database, as it arrives. There is one at a time.
type Incoming struct {
	db   *DB
	file *os.File
}

// Receive begins an Incoming. The caller must Discard it, also after Install.
func (db *DB) Receive() (*Incoming, error) {
	file, err := db.dir.Open(incomingFile, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	return &Incoming{db, file}, err
}

func (in *Incoming) Write(data []byte) (int, error) { return in.file.Write(data) }

// Discard deletes what was not installed.
func (in *Incoming) Discard() error {
	return errors.Join(in.file.Close(), in.db.dir.Remove(incomingFile))
}

// Install makes it the database, in one step, if isNewer says so.
func (in *Incoming) Install(isNewer func(present, incoming Tx) (bool, error)) error {
	db := in.db
	return db.submit(&update{alone: func() error {
		if db.doubted != nil {
			return db.doubted
		}
		fresh, err := db.openBolt(incomingFile)
		if err != nil {
			return err
		}
		wanted := false
		err = fresh.Update(func(open *bolt.Tx) error {
			incoming := Tx{bolt: open}
			if err := prepare(incoming); err != nil {
				return err
			}
			return db.View(func(present Tx) (err error) {
				wanted, err = isNewer(present, incoming)
				return err
			})
		})
		if err != nil || !wanted {
			return errors.Join(err, fresh.Close())
		}
		return db.switchTo(fresh, incomingFile)
	}})
}
