package hub

import (
	"errors"
	"fmt"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/hub/admin"
	"postern/internal/hub/portkeys"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
)

// Storage is what lasts as long as the process. A Hub lasts only while this member is the active one.
type Storage struct {
	Dir  *durable.Dir
	DB   *store.DB
	Keys *portkeys.Ring
	// LockChanged is raised when the vault is locked or unlocked.
	LockChanged backoff.Signal
	// Membership is given to each Hub.
	Membership admin.Membership
}

// OpenStorage opens the database. The caller holds the directory's lock.
func OpenStorage(dir *durable.Dir) (*Storage, error) {
	// The registry's file is made after the database, so beside it a new database is a lost one.
	if _, err := dir.Stat(registry.File); err == nil {
		if stat, _ := dir.Stat(store.File); stat.Size == 0 {
			return nil, fmt.Errorf("%s is missing or %w: restore it from a backup", dir.Path(store.File), durable.ErrDamaged)
		}
	}
	db, err := store.Open(dir)
	if err != nil {
		return nil, err
	}
	keys, err := portkeys.Open(dir, db)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Storage{Dir: dir, DB: db, Keys: keys, LockChanged: backoff.NewSignal()}, nil
}

// Through returns the same storage for one term, which writes only through db.
func (s Storage) Through(db *store.DB, membership admin.Membership) (_ *Storage, err error) {
	s.DB, s.Membership = db, membership
	s.Keys, err = portkeys.Open(s.Dir, db)
	return &s, err
}

// Close closes the database.
func (s *Storage) Close() error { return s.DB.Close() }
