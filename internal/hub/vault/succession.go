package vault

import (
	"errors"
	"slices"

	"postern/internal/secret"
	"postern/internal/wire"
)

// Succession is public proof that a master key was replaced. It opens nothing. A new key is never stored
// under the old one, which may have leaked: an unlocked hub is handed it in memory, or else locks itself.
type Succession struct {
	// Retired can be made only with the old key, and is shown only once that is replaced.
	Retired wire.Digest `json:"retired"`
	// Next is the fingerprint of the new key.
	Next wire.Digest `json:"next"`
}

const (
	retiredLabel     = "postern-retired-master-v1"
	fingerprintLabel = "postern-master-fingerprint-v1"
	keptSuccessions  = 32
)

func (k key) digest(label string) wire.Digest { return wire.Digest(k.derive(label).Expose()) }

func (h *header) succeeded(old, next key) []Succession {
	kept := slices.Clone(h.Successions[max(0, len(h.Successions)+1-keptSuccessions):])
	return append(kept, Succession{old.digest(retiredLabel), next.digest(fingerprintLabel)})
}

// announce comes before the commit, so that the standbys have the key whichever of them is active next.
func (c *Custody) announce(master key) {
	if c != nil {
		c.Expect(master.clone().Value)
		c.offer(master.Value)
	}
}

// Expect takes ownership of a master key that the active hub is about to commit.
func (c *Custody) Expect(master secret.Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.present.Len() == 0 || master.Len() != keySize {
		master.Clear()
		return
	}
	c.coming.Clear()
	c.coming = key{master}
}

// Successions are those in this hub's database, oldest first.
func (c *Custody) Successions() ([]Succession, error) {
	h, err := c.header()
	if err != nil {
		if errors.Is(err, ErrUninitialised) {
			err = nil
		}
		return nil, err
	}
	return h.Successions, nil
}

// Refresh is Learn from this hub's own database.
func (c *Custody) Refresh() error {
	successions, err := c.Successions()
	c.Learn(successions)
	return err
}

// Learn moves on to the coming key if the present one has been replaced by it, and locks if by another.
func (c *Custody) Learn(successions []Succession) {
	if c.learn(successions) {
		c.changed()
	}
}

func (c *Custody) learn(successions []Succession) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range successions {
		if c.present.Len() == 0 || s.Retired != c.present.digest(retiredLabel) {
			continue
		}
		c.present.Clear()
		c.present, c.coming, changed = c.coming, key{}, true
		if c.present.Len() > 0 && s.Next != c.present.digest(fingerprintLabel) {
			c.present.Clear()
			c.present = key{}
		}
	}
	return changed
}
