package cluster

import (
	"errors"
	"fmt"
	"io/fs"

	"postern/internal/durable"
	"postern/internal/hub/hublink"
	"postern/internal/hub/replica"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

const (
	identityFile    = "member.json"
	identityVersion = 1
)

// identity is what sets this hub apart from the others, and so cannot be in hub.db. It is never changed in place.
type identity struct {
	Version int    `json:"version"`
	Seed    []byte `json:"key"`
	// Joining is the members as the active hub named them, until this hub has its vote.
	Joining *roster `json:"joining,omitempty"`
	Removed bool    `json:"removed,omitempty"`
	// MustErase counts only with Removed. It is stored first, so that a crash does not leave the database behind.
	MustErase bool `json:"must_erase,omitempty"`

	link *hublink.Identity
}

// loadIdentity returns nil if there is none.
func loadIdentity(dir *durable.Dir) (*identity, error) {
	id := new(identity)
	err := dir.ReadJSON(identityFile, identityVersion, id)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := id.parse(); err != nil {
		return nil, fmt.Errorf("%s is %w: %w", dir.Path(identityFile), durable.ErrDamaged, err)
	}
	return id, nil
}

func (id *identity) parse() error {
	key, err := wire.SigningKeyFromSeed(id.Seed)
	if err == nil {
		id.link, err = hublink.NewIdentity(key)
	}
	return err
}

// editIdentity gives the hub a key if it has none, or if edit drops it.
func (c *Cluster) editIdentity(edit func(*identity)) error {
	c.loading.Lock()
	defer c.loading.Unlock()
	id := identity{Version: identityVersion}
	if present := c.identity.Load(); present != nil {
		id = *present
	}
	edit(&id)
	if id.Seed == nil {
		id.Seed = wire.NewSigningKey().Seed()
	}
	if err := id.parse(); err != nil {
		return err
	}
	if err := c.config.Dir.WriteJSON(identityFile, id); err != nil {
		return err
	}
	c.identity.Store(&id)
	c.notify()
	return nil
}

// key is zero for a hub that has never had to do with another.
func (c *Cluster) key() wire.VerifyKey {
	if id := c.identity.Load(); id != nil {
		return id.link.Key
	}
	return wire.VerifyKey{}
}

func (c *Cluster) removed() bool {
	id := c.identity.Load()
	return id != nil && id.Removed
}

// Erased reports whether this hub has been removed, and has no vault any more.
func (c *Cluster) Erased() bool { return c.removed() && c.Keys.State() == vault.Uninitialised }

// EraseFiles deletes what made a state directory a member's. Its hub must not be running.
func EraseFiles(dir *durable.Dir) error {
	if _, err := dir.Stat(identityFile); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(replica.Erase(dir), dir.RemoveFile(identityFile), dir.Sync())
}
