package cluster

import (
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"hash"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/replica"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// removal tells a hub that it is no member any more. An unlocked hub believes it only with a tag under the master key.
type removal struct {
	Key wire.VerifyKey `json:"key"`
	Tag []byte         `json:"tag"`
	// EraseTag says that the other hubs have every change, so that this one may erase its copy. A locked hub
	// cannot check it, and keeps its copy: or else a stolen member could have the others erase theirs.
	EraseTag []byte `json:"erase_tag,omitempty"`
}

const (
	removalLabel = "postern-hub-removal-v1"
	eraseLabel   = "postern-hub-erase-v1"
)

func removalTag(mac hash.Hash, key wire.VerifyKey) []byte {
	mac.Write(key[:])
	return mac.Sum(nil)
}

func (c *Cluster) removal(key wire.VerifyKey) removal {
	return removal{Key: key, Tag: c.tag(removalLabel, key)}
}

// tag is nil while the hub is locked.
func (c *Cluster) tag(label string, key wire.VerifyKey) []byte {
	if macs := c.Keys.MACs(label); len(macs) > 0 {
		return removalTag(macs[0], key)
	}
	return nil
}

func tagMatches(macs []hash.Hash, key wire.VerifyKey, tag []byte) bool {
	return slices.ContainsFunc(macs, func(mac hash.Hash) bool { return hmac.Equal(removalTag(mac, key), tag) })
}

func (r *roster) removalOf(key wire.VerifyKey) *removal {
	if i := slices.IndexFunc(r.Removed, func(notice removal) bool { return notice.Key == key }); i >= 0 {
		return &r.Removed[i]
	}
	return nil
}

func (r *roster) expel(notice removal) {
	r.Members = slices.DeleteFunc(r.Members, func(m record) bool { return m.Key == notice.Key })
	r.Removed = append(r.Removed[max(0, len(r.Removed)+1-keptRemovals):], notice)
}

// Remove takes a member out, and returns once it is. If that is this hub, another becomes active first.
func (c *Cluster) Remove(ctx context.Context, act audit.Act, name string) error {
	key, err := c.markLeaving(act, name)
	if err != nil || key == (wire.VerifyKey{}) { // only an invite had that name
		return err
	}
	if key == c.key() {
		if err := c.between(ctx, func() error { return nil }); err != nil { // it hands over in place of a new tenure
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	err = c.await(ctx, func() bool {
		members := c.roster.Load()
		return c.removed() || members.withKey(key) == nil && (len(members.Members) > 1 || c.replica.Load() == nil)
	})
	if err != nil {
		return api.CodeOutcomeUnknown.Errorf("the removal of %s is stored, and ends once an unlocked hub is active: see `postern hub ls`", name)
	}
	c.changing.Lock() // the last member may still be deleting its log
	defer c.changing.Unlock()
	return nil
}

func (c *Cluster) markLeaving(act audit.Act, name string) (key wire.VerifyKey, err error) {
	c.changing.Lock()
	defer c.changing.Unlock()
	t, err := c.active()
	if err != nil {
		return key, err
	}
	if !c.Keys.Unlocked() {
		return key, api.ErrLocked
	}
	r := c.replica.Load()
	act.Detail = name
	err = c.editRoster(t.DB, act.Record, func(members *roster) error {
		invites := len(members.Invites)
		members.Invites = slices.DeleteFunc(members.Invites, func(i invite) bool { return i.Name == name })
		m := members.named(name)
		switch {
		case m == nil && len(members.Invites) < invites:
			return nil
		case r == nil:
			return errAlone
		case m == nil:
			return errNoSuchHub(name)
		}
		key, m.Leaving = m.Key, true
		return c.checkRemoval(r, members, *m)
	})
	return key, err
}

func (c *Cluster) checkRemoval(r *replica.Replica, members *roster, m record) error {
	if other := members.find(func(other record) bool { return other.Leaving && other.Key != m.Key }); other != nil {
		return api.CodeConflict.Errorf("%s is still being removed: try again in a moment", other.Name)
	}
	if m.Key == c.key() {
		if _, err := c.successor(r, ""); err != nil {
			return fmt.Errorf("%s is the active hub, and %w", m.Name, err)
		}
	}
	if c.spare(r, m.Key) < 0 {
		return api.CodeConflict.Errorf("without %s, too few of the other hubs answer to make a majority: remove one that is down first", m.Name)
	}
	return nil
}

// hearRemoval retires this hub if the notice is for it, and can be believed.
func (c *Cluster) hearRemoval(notice removal, successions []vault.Succession) {
	c.Keys.Learn(successions)
	macs := c.Keys.MACs(removalLabel)
	if notice.Key != c.key() || !c.Several() || len(macs) > 0 && !tagMatches(macs, notice.Key, notice.Tag) {
		return
	}
	erase := tagMatches(c.Keys.MACs(eraseLabel), notice.Key, notice.EraseTag)
	if t := c.tenure.Load(); t != nil {
		t.lose()
	}
	err := c.between(c.running, func() error {
		if notice.Key != c.key() || c.replica.Load() == nil {
			return nil
		}
		c.config.Log.Error(ErrRemoved.Error())
		return c.retire(erase)
	})
	if err != nil && !errors.Is(err, errStopping) && c.running.Err() == nil {
		c.config.Log.Error("cannot note that this hub has been removed", "error", err)
	}
}

// retire runs between tenures. Without erase the database stays, for the operator to delete.
func (c *Cluster) retire(erase bool) error {
	c.Keys.Lock()
	if err := c.editIdentity(func(id *identity) { id.Removed, id.MustErase, id.Joining = true, erase, nil }); err != nil {
		return err
	}
	return errors.Join(c.stopReplica(), replica.Erase(c.config.Dir), c.eraseIfDue())
}

// eraseIfDue deletes the copy of a removed hub, which no later purge or new master key would reach.
func (c *Cluster) eraseIfDue() error {
	if id := c.identity.Load(); !id.Removed || !id.MustErase || c.Erased() {
		return nil
	}
	var err error
	for _, name := range c.config.Derived { // first, since beside them an empty database looks like a lost one
		err = errors.Join(err, c.config.Dir.Remove(name))
	}
	if err = errors.Join(err, c.config.Dir.Sync()); err == nil {
		err = c.config.DB.Local().Erase()
	}
	if err != nil {
		return fmt.Errorf("cannot erase the database of this removed hub: %w", err)
	}
	c.Keys.Lock() // an unlock may have come in between
	c.config.Log.Info("erased this hub's copy of the database")
	return c.loadRoster()
}
