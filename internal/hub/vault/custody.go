package vault

import (
	"crypto/hmac"
	"crypto/sha256"
	"hash"
	"slices"
	"sync"

	"postern/internal/hub/store"
	"postern/internal/secret"
)

// Custody holds the master key for as long as a hub is unlocked, active or not. A Vault lasts only while
// the hub is active. Custody writes nothing, so it works without a majority.
type Custody struct {
	db *store.DB
	// changed is called after the hub has been locked or unlocked. offer is given a new master key before its commit.
	changed func()
	offer   func(master secret.Value)
	// opening lets one passphrase be stretched at a time.
	opening sync.Mutex

	mu sync.Mutex
	// present is empty while locked. coming is a new master key that may yet be committed.
	present, coming key
	lentTo          *Vault
}

// NewCustody is locked.
func NewCustody(db *store.DB, changed func(), offer func(master secret.Value)) *Custody {
	return &Custody{db: db, changed: changed, offer: offer}
}

func (c *Custody) header() (*header, error) {
	v, err := Open(c.db)
	if err != nil {
		return nil, err
	}
	if h := v.header.Load(); h != nil {
		return h, nil
	}
	return nil, ErrUninitialised
}

// State is as a Vault's.
func (c *Custody) State() State {
	if c.Unlocked() {
		return Unlocked
	}
	state := Locked // also if the database cannot be read
	_ = c.db.View(func(tx store.Tx) error {
		if tx.In(store.Meta).Get([]byte(headerRow)) == nil {
			state = Uninitialised
		}
		return nil
	})
	return state
}

// Unlocked reports whether the key is here.
func (c *Custody) Unlocked() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.present.Len() > 0
}

// BootKey is as a Vault's.
func (c *Custody) BootKey(phrase secret.Value) (secret.Value, error) {
	c.opening.Lock()
	defer c.opening.Unlock()
	h, err := c.header()
	if err != nil {
		return secret.Value{}, err
	}
	master, _, err := h.unwrap(phrase)
	return master.Value, err
}

// Unlock takes the passphrase or the recovery key.
func (c *Custody) Unlock(phrase secret.Value) error {
	master, err := c.BootKey(phrase)
	if err != nil {
		return err
	}
	return c.UnlockAtBoot(master)
}

// UnlockAtBoot takes ownership of what BootKey returned.
func (c *Custody) UnlockAtBoot(master secret.Value) error {
	defer master.Clear()
	h, err := c.header()
	if err != nil {
		return err
	}
	keys, err := openKeys(key{master}, h.HubKeys)
	if err != nil {
		return err
	}
	c.follow(keys)
	keys.clear()
	return c.Refresh() // the header may have changed meanwhile
}

// Lock forgets the key, and locks the Vault that it is lent to.
func (c *Custody) Lock() {
	c.follow(nil)
	c.mu.Lock()
	v := c.lentTo
	c.mu.Unlock()
	if v != nil {
		v.Lock()
	}
}

// follow keeps a copy of the master key in keys, or none. A nil Custody does nothing.
func (c *Custody) follow(keys *Keys) {
	if c == nil {
		return
	}
	c.mu.Lock()
	c.present.Clear()
	c.coming.Clear()
	c.present, c.coming = key{}, key{}
	if keys != nil {
		c.present = keys.master.clone()
	}
	c.mu.Unlock()
	c.changed()
}

func (k key) clone() key { return key{secret.New(slices.Clone(k.Expose()))} }

// Lend unlocks v if the key is here. Until TakeBack, locking or unlocking v does the same here.
func (c *Custody) Lend(v *Vault) error {
	if err := c.Refresh(); err != nil {
		return err
	}
	c.mu.Lock()
	c.lentTo = v
	master := c.present.clone()
	c.mu.Unlock()
	if master.Len() > 0 {
		if err := v.UnlockAtBoot(master.Value, func(store.Tx) error { return nil }); err != nil {
			return err
		}
	}
	v.custody.Store(c)
	if !c.Unlocked() && master.Len() > 0 { // a Lock came in between
		v.Lock()
	}
	return nil
}

// TakeBack ends Lend, and leaves both as they are.
func (c *Custody) TakeBack() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lentTo != nil {
		c.lentTo.custody.Store(nil)
		c.lentTo = nil
	}
}

// MACs returns a MAC for label under the present key, and then one under the coming key. There is none while locked.
func (c *Custody) MACs(label string) (macs []hash.Hash) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, master := range []key{c.present, c.coming} {
		if master.Len() > 0 {
			derived := master.derive(label)
			macs = append(macs, hmac.New(sha256.New, derived.Expose()))
			derived.Clear()
		}
	}
	return macs
}
