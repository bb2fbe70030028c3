package cluster

import (
	"errors"
	"slices"
	"time"

	"postern/internal/hub/audit"
	"postern/internal/hub/replica"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// repeat calls step at each change, and again after the time that it returns unless that is 0.
func (c *Cluster) repeat(step func() time.Duration) {
	for {
		changed := c.Changed()
		var again <-chan time.Time
		if wait := step(); wait > 0 {
			again = time.After(wait)
		}
		select {
		case <-changed:
		case <-again:
		case <-c.running.Done():
			return
		}
	}
}

// tend is every member's own work.
func (c *Cluster) tend() {
	tagsRequired := false
	c.repeat(func() time.Duration {
		c.watchMembers()
		members, r := c.roster.Load(), c.replica.Load()
		// The answer to the command that removed a hub may still be on its way there.
		c.closeConns(func(conn *Conn) bool { return conn.kind != Commands && members.removalOf(conn.Key) != nil })
		if r == nil {
			tagsRequired = false
			return 0
		}
		leadsUnlocked := func(p peer) bool { return p.up && p.proved && p.id() == r.Leader() }
		tagsRequired = c.Keys.Unlocked() && (tagsRequired || r.Leads() || slices.ContainsFunc(c.peerStates(), leadsUnlocked))
		r.RequireTags(tagsRequired)
		if notice := members.removalOf(c.key()); notice != nil {
			c.hearRemoval(*notice, nil)
		}
		if c.identity.Load().Joining != nil && c.self().Joining == nil {
			if err := c.editIdentity(func(id *identity) { id.Joining = nil }); err != nil {
				c.config.Log.Error("cannot note that this hub has joined", "error", err)
			}
		}
		return time.Second
	})
}

// reconcile has the active hub make raft's configuration and the roster agree, one step at a time.
func (c *Cluster) reconcile() {
	c.repeat(func() time.Duration {
		c.changing.Lock()
		defer c.changing.Unlock()
		t, r := c.tenure.Load(), c.replica.Load()
		if t == nil || r == nil {
			return 0
		}
		if err := c.reconcileOnce(t, r); err != nil && t.check() == nil {
			c.config.Log.Warn("cannot finish a change of the hubs yet", "error", err)
			return time.Second
		}
		if c.roster.Load().find(func(m record) bool { return m.Joining != nil }) != nil {
			return 50 * time.Millisecond
		}
		return time.Second
	})
}

func (c *Cluster) reconcileOnce(t *Tenure, r *replica.Replica) error {
	members, peers := c.roster.Load(), r.Peers()
	if !c.Keys.Unlocked() || c.self().Leaving {
		return nil
	}
	for _, p := range peers {
		if members.find(func(m record) bool { return m.id() == p.ID && !m.Leaving }) == nil {
			return r.Drop(p.ID)
		}
	}
	if len(members.Members) == 1 {
		return c.dissolve(t)
	}
	for _, p := range append(c.peerStates(), peer{record: c.self(), proved: true, url: c.config.Self().URL}) {
		if err := c.reconcileMember(t, r, p); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) reconcileMember(t *Tenure, r *replica.Replica, p peer) error {
	amend := func(also func(store.Tx) error, edit func(*record)) error {
		return c.editRoster(t.DB, also, func(members *roster) error {
			if m := members.withKey(p.Key); m != nil {
				edit(m)
			}
			return nil
		})
	}
	listed := slices.ContainsFunc(r.Peers(), func(in replica.Peer) bool { return in.ID == p.id() && in.Address == p.Address })
	switch {
	case p.Leaving:
		return c.editRoster(t.DB, nil, func(members *roster) error {
			notice := c.removal(p.Key)
			notice.EraseTag = c.tag(eraseLabel, p.Key) // raft has dropped it, so a majority of the others will have this commit
			members.expel(notice)
			return nil
		})
	case !listed:
		return r.Add(p.peer())
	case p.Joining != nil && votes(r, p.record):
		return amend(ownAct("hub-joined", p.Name).Record, func(m *record) { m.Joining = nil })
	case p.Joining != nil && p.up && p.report.Problem == "" && p.report.Applied > 0 && r.CaughtUp(p.id()):
		voter := p.peer()
		voter.Voter = true
		return r.Add(voter)
	case p.Joining != nil && p.tried && !p.up && time.Now().After(p.Joining.Expires):
		return amend(ownAct("hub-remove", p.Name+", which did not finish joining").Record, func(m *record) { m.Leaving = true })
	case p.proved && p.url != p.URL && validURL(p.url):
		return amend(nil, func(m *record) { m.URL = p.url })
	}
	return nil
}

func validURL(url string) bool {
	_, err := wire.ParseURL(url)
	return url == "" || err == nil
}

func ownAct(action, detail string) audit.Act {
	act := audit.NewAct(audit.Hub, action)
	act.Detail = detail
	return act
}

// found starts raft under a hub that is alone, without ending its tenure. It needs c.changing.
func (c *Cluster) found(t *Tenure) error {
	r, err := c.startReplica(replica.Found, c.self())
	if err != nil {
		return err
	}
	var lease *replica.Lease
	if err = c.awaitFor(5*time.Second, r.Leads); err == nil {
		lease, err = r.Lead(c.running)
	}
	if err == nil {
		err = t.DB.Through(t.alone()).Update(func(tx store.Tx) error {
			tx.OnCommit(func() {
				t.lease.Store(lease)
				t.term.Store(lease.Term())
				c.setSeveral(true)
			})
			return lease.Adopt(tx)
		})
	}
	if err != nil && !errors.Is(err, store.ErrInDoubt) {
		return errors.Join(err, c.stopReplica(), replica.Erase(c.config.Dir))
	}
	return err
}

// dissolve undoes found, for the last member.
func (c *Cluster) dissolve(t *Tenure) error {
	if err := c.editIdentity(func(id *identity) { id.Joining = nil }); err != nil {
		return err
	}
	err := t.DB.Through(t.alone()).Update(func(tx store.Tx) error {
		tx.OnCommit(func() {
			t.lease.Store(nil)
			c.setSeveral(false)
		})
		return replica.Detach(tx, t.Term())
	})
	if err != nil {
		return err
	}
	c.config.Log.Info("this is now the only hub")
	defer c.notify()
	return errors.Join(c.stopReplica(), replica.Erase(c.config.Dir))
}
