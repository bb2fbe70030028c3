// Package vault keeps the secrets in hub.db. Names and versions are in the
// clear, so a locked hub can say who is behind. Values and the hub's own keys
// need the master key, which exists only in an unlocked hub's memory.
package vault

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/secret"
)

// State is whether the vault can be used.
type State = api.VaultState

// The states.
const (
	Uninitialised = api.Uninitialised
	Locked        = api.Locked
	Unlocked      = api.Unlocked
)

// Errors from With.
var (
	ErrUninitialised = api.ErrUninitialised
	ErrLocked        = api.ErrLocked
)

// ErrUnconfirmed is from CheckCanSend.
var ErrUnconfirmed = api.CodeUnconfirmed.Errorf("the hub was restored from a backup or recovered, and sends nothing until `postern confirm`")

// Vault is the lock on the secrets.
type Vault struct {
	// OnUnlock, if set, runs in the transaction that unlocks the vault.
	OnUnlock func(store.Tx, *Keys)

	db *store.DB
	// opening lets one passphrase be stretched at a time.
	opening sync.Mutex
	header  atomic.Pointer[header]
	// inUse is held for reading while keys are lent out.
	inUse sync.RWMutex
	keys  atomic.Pointer[Keys]
	since atomic.Pointer[time.Time]
	// custody, if set, is told of each change of keys.
	custody atomic.Pointer[Custody]
}

// Open returns the vault in db, locked.
func Open(db *store.DB) (*Vault, error) {
	v := &Vault{db: db}
	v.since.Store(new(time.Now()))
	return v, db.View(func(tx store.Tx) error {
		h := new(header)
		found, err := tx.GetJSON(store.Meta, headerRow, h)
		if found {
			v.header.Store(h)
		}
		return err
	})
}

// State never blocks.
func (v *Vault) State() State {
	switch {
	case v.keys.Load() != nil:
		return Unlocked
	case v.header.Load() != nil:
		return Locked
	}
	return Uninitialised
}

// Since is when the vault was last locked or unlocked, or else opened.
func (v *Vault) Since() time.Time { return *v.since.Load() }

// CheckCanSend says why the hub sends nothing to any node. It never blocks.
func (v *Vault) CheckCanSend() error {
	switch state := v.State(); {
	case state == Uninitialised:
		return ErrUninitialised
	case state == Locked:
		return ErrLocked
	case v.Unconfirmed():
		return ErrUnconfirmed
	}
	return nil
}

// Epoch is 0 before Init.
func (v *Vault) Epoch() uint64 {
	if h := v.header.Load(); h != nil {
		return h.Epoch
	}
	return 0
}

// Init makes the vault, leaves it unlocked and returns the recovery key.
// record runs in the same transaction.
func (v *Vault) Init(passphrase secret.Value, record func(store.Tx) error) (secret.Value, error) {
	v.opening.Lock()
	defer v.opening.Unlock()
	if v.State() != Uninitialised {
		return secret.Value{}, api.CodeConflict.Errorf("the hub already has a vault")
	}
	h, master, recovery, err := newHeader(passphrase)
	if err != nil {
		return secret.Value{}, err
	}
	return recovery, v.admit(h, master, func(tx store.Tx) error {
		return errors.Join(tx.PutJSON(store.Meta, headerRow, h), record(tx))
	})
}

// Unlock takes the passphrase or the recovery key. It stays locked unless record commits.
func (v *Vault) Unlock(phrase secret.Value, record func(store.Tx) error) error {
	v.opening.Lock()
	defer v.opening.Unlock()
	h := v.header.Load()
	if h == nil {
		return ErrUninitialised
	}
	master, _, err := h.unwrap(phrase)
	if err != nil {
		return err
	}
	return v.admit(h, master, record)
}

// BootKey returns the master key itself, for systemd to wrap. It takes the
// passphrase or recovery key, since it outlasts any lock.
func (v *Vault) BootKey(phrase secret.Value) (secret.Value, error) {
	v.opening.Lock()
	defer v.opening.Unlock()
	h := v.header.Load()
	if h == nil {
		return secret.Value{}, ErrUninitialised
	}
	master, _, err := h.unwrap(phrase)
	return master.Value, err
}

// UnlockAtBoot takes ownership of what BootKey returned.
func (v *Vault) UnlockAtBoot(master secret.Value, record func(store.Tx) error) error {
	v.opening.Lock()
	defer v.opening.Unlock()
	h := v.header.Load()
	if h == nil {
		return ErrUninitialised
	}
	return v.admit(h, key{master}, record)
}

func (v *Vault) admit(h *header, master key, record func(store.Tx) error) error {
	keys, err := openKeys(master, h.HubKeys)
	if err != nil {
		return err
	}
	err = v.db.Update(func(tx store.Tx) error {
		if err := keys.prepare(tx); err != nil {
			return err
		}
		if v.OnUnlock != nil {
			v.OnUnlock(tx, keys)
		}
		tx.OnCommit(func() { v.header.CompareAndSwap(nil, h) })
		return record(tx)
	})
	if err != nil {
		keys.clear()
		return err
	}
	v.replaceKeys(keys)
	return nil
}

// Lock waits until no keys are in use, and forgets them.
func (v *Vault) Lock() { v.replaceKeys(nil) }

func (v *Vault) replaceKeys(keys *Keys) {
	v.inUse.Lock()
	defer v.inUse.Unlock()
	v.since.Store(new(time.Now()))
	if old := v.keys.Swap(keys); old != nil {
		old.clear()
	}
	v.custody.Load().follow(keys)
}

// With lends out the keys. It must not be nested, nor called in a transaction.
func (v *Vault) With(use func(*Keys) error) error {
	v.inUse.RLock()
	defer v.inUse.RUnlock()
	if keys := v.keys.Load(); keys != nil {
		return use(keys)
	}
	if v.header.Load() == nil {
		return ErrUninitialised
	}
	return ErrLocked
}
