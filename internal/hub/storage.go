package hub

import (
	"errors"
	"fmt"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/hub/portkeys"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// Storage is what lasts as long as the process. A Hub lasts only while this member is the active one.
type Storage struct {
	Dir   *durable.Dir
	DB    *store.DB
	Vault *vault.Vault
	Keys  *portkeys.Ring
	// LockChanged is raised when the vault is locked or unlocked.
	LockChanged backoff.Signal
}

// OpenStorage opens the database, with the vault locked. The caller holds the directory's lock.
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
	v, err := vault.Open(db)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	keys, err := portkeys.Open(dir, db)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Storage{Dir: dir, DB: db, Vault: v, Keys: keys, LockChanged: backoff.NewSignal()}, nil
}

// Close forgets the keys, and closes the database.
func (s *Storage) Close() error {
	s.Vault.Lock()
	return s.DB.Close()
}
