package cluster

import (
	"reflect"
	"slices"
	"time"

	"postern/internal/hub/replica"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Member is one hub.
type Member struct {
	Name string `json:"name"`
	// Address is the host and port at which the other hubs reach it, and URL where nodes do.
	Address string `json:"address"`
	URL     string `json:"url,omitempty"`
}

// roster is the row of hub.db that lists the members.
type roster struct {
	Members []record `json:"members"`
	Invites []invite `json:"invites,omitempty"`
	// Removed is kept for a hub that was away, to be told.
	Removed []removal `json:"removed,omitempty"`
}

// record has the URL as the member's config gives it.
type record struct {
	Member
	Key wire.VerifyKey `json:"key"`
	// Joining is the invite that it has spent, until it has a vote.
	Joining *invite `json:"joining,omitempty"`
	// Leaving is set from the command that removes it until raft has.
	Leaving bool `json:"leaving,omitempty"`
}

type invite struct {
	Name    string      `json:"name"`
	Hash    wire.Digest `json:"hash"`
	Expires time.Time   `json:"expires"`
}

const (
	rosterRow = "hubs"
	// maxMembers leaves five hubs room to replace some.
	maxMembers   = 7
	keptRemovals = 64
)

func (r record) id() string { return wire.Digest(r.Key).String() }

func (r record) peer() replica.Peer { return replica.Peer{ID: r.id(), Address: r.Address} }

// find returns nil if no member matches.
func (r *roster) find(matches func(record) bool) *record {
	if i := slices.IndexFunc(r.Members, matches); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

func (r *roster) named(name string) *record {
	return r.find(func(m record) bool { return m.Name == name })
}

func (r *roster) withKey(key wire.VerifyKey) *record {
	return r.find(func(m record) bool { return m.Key == key })
}

// shown gives a member the URL of its address unless it has one of its own. Configs are often copied whole.
func (r *roster) shown(m record) Member {
	if m.URL == "" || r.find(func(other record) bool { return other.URL == m.URL && other.Key != m.Key }) != nil {
		m.URL = "https://" + m.Address
	}
	return m.Member
}

func rosterIn(tx store.Tx) (*roster, error) {
	r := new(roster)
	_, err := tx.GetJSON(store.Meta, rosterRow, r)
	return r, err
}

func (c *Cluster) loadRoster() error {
	c.loading.Lock()
	defer c.loading.Unlock()
	return c.config.DB.View(func(tx store.Tx) error {
		r, err := rosterIn(tx)
		if err != nil {
			return err
		}
		if id := c.identity.Load(); id != nil && id.Joining != nil && r.withKey(id.link.Key) == nil {
			r = id.Joining
		}
		if !reflect.DeepEqual(c.roster.Swap(r), r) {
			c.notify()
		}
		return nil
	})
}

// editRoster commits edit, with also if that is set.
func (c *Cluster) editRoster(db *store.DB, also func(store.Tx) error, edit func(*roster) error) error {
	err := db.Update(func(tx store.Tx) error {
		r, err := rosterIn(tx)
		if err == nil {
			err = edit(r)
		}
		if err == nil && also != nil {
			err = also(tx)
		}
		if err != nil {
			return err
		}
		r.Invites = slices.DeleteFunc(r.Invites, func(i invite) bool { return time.Now().After(i.Expires) })
		return tx.PutJSON(store.Meta, rosterRow, r)
	})
	if err != nil {
		return err
	}
	return c.loadRoster()
}

// self is zero for a hub that is in no roster.
func (c *Cluster) self() record {
	if m := c.roster.Load().withKey(c.key()); m != nil {
		return *m
	}
	return record{}
}

// Name is this hub's own. It is empty for one that has always been alone.
func (c *Cluster) Name() string { return c.self().Name }

// Members is those that have joined, this hub included. A hub that is alone has none.
func (c *Cluster) Members() (members []Member) {
	if !c.Several() {
		return nil
	}
	r := c.roster.Load()
	for _, m := range r.Members {
		if m.Joining == nil {
			members = append(members, r.shown(m))
		}
	}
	return members
}
