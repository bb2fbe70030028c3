package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/hublink"
	"postern/internal/hub/replica"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Each member watches every other, and is sent a bulletin at each change and at least every bulletinEvery.
const (
	bulletinEvery = 500 * time.Millisecond
	bulletinLate  = 3 * time.Second
)

type bulletin struct {
	Report
	Active bool   `json:"active,omitempty"`
	URL    string `json:"url,omitempty"`
	Proof  []byte `json:"proof,omitempty"`
	// LogEnd is for Recover, which reads only the first bulletin. The later ones leave it out.
	LogEnd replica.LogEnd `json:"log_end,omitzero"`
	// Members and Successions are for a hub that has been away, and must know them to catch up.
	Members     []wire.VerifyKey   `json:"members"`
	Successions []vault.Succession `json:"successions,omitempty"`
	// Missing is the members that do not answer it.
	Missing []wire.VerifyKey `json:"missing,omitempty"`
}

// peer is what this hub knows of another. It is under the Cluster's mu.
type peer struct {
	record
	stop context.CancelFunc
	// tried is set after the first attempt to reach it, and up while its bulletins come.
	tried, up bool
	seen      time.Time
	dialTime  time.Duration
	// The rest is from its last bulletin.
	report           Report
	active, proved   bool
	url              string
	members, missing []wire.VerifyKey
}

// peerStates is a copy, by name.
func (c *Cluster) peerStates() (states []peer) {
	members := c.roster.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range members.Members {
		if m.Key == c.key() {
			continue
		}
		var state peer
		if p := c.peers[m.Key]; p != nil {
			state = *p
		}
		state.record = m
		states = append(states, state)
	}
	slices.SortFunc(states, func(a, b peer) int { return cmp.Compare(a.Name, b.Name) })
	return states
}

func (c *Cluster) triedAllPeers() bool {
	return !slices.ContainsFunc(c.peerStates(), func(p peer) bool { return !p.tried })
}

// knows reports whether key is a member's, by this hub's roster or by that of a member which answers.
func (c *Cluster) knows(key wire.VerifyKey) bool {
	members := c.roster.Load()
	vouches := func(p peer) bool { return p.up && slices.Contains(p.members, key) }
	return members.withKey(key) != nil || members.removalOf(key) == nil && slices.ContainsFunc(c.peerStates(), vouches)
}

// watchMembers starts and stops the watches as the roster changes.
func (c *Cluster) watchMembers() {
	members := c.roster.Load()
	if c.replica.Load() == nil {
		members = new(roster)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.peers, func(key wire.VerifyKey, p *peer) bool {
		m := members.withKey(key)
		gone := m == nil || m.Address != p.Address
		if gone {
			p.stop()
		}
		return gone
	})
	for _, m := range members.Members {
		if c.peers[m.Key] == nil && m.Key != c.key() {
			ctx, stop := context.WithCancel(c.running)
			p := &peer{record: m, stop: stop}
			c.peers[m.Key] = p
			c.tasks.Go(func() { c.watch(ctx, m, p) })
		}
	}
}

func (c *Cluster) watch(ctx context.Context, m record, p *peer) {
	for {
		err := c.follow(ctx, m, p)
		if ctx.Err() != nil {
			return
		}
		wasUp := false
		c.editPeer(p, func(p *peer) { wasUp, p.tried, p.up = p.up, true, false })
		if wasUp {
			c.config.Log.Warn("another hub does not answer", "hub", m.Name, "error", err)
		}
		if wasUp && errors.Is(err, os.ErrDeadlineExceeded) {
			// raft cannot vote while it waits for the rest of a snapshot.
			c.closeConns(func(conn *Conn) bool { return conn.Key == m.Key && conn.kind == raftKind })
		} else if wasUp {
			c.tasks.Go(func() { c.replaceIfGone(m) })
		}
		if refused, ok := errors.AsType[refusedError](err); ok && refused.Removal != nil {
			c.hearRemoval(*refused.Removal, refused.Successions)
		}
		if !wasUp && !backoff.Sleep(ctx, 200*time.Millisecond, nil) {
			return
		}
	}
}

func (c *Cluster) follow(ctx context.Context, m record, p *peer) error {
	began := time.Now()
	conn, err := c.dial(ctx, m, watchKind)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for dialTime := time.Since(began); ; {
		var b bulletin
		_ = conn.SetDeadline(time.Now().Add(bulletinLate))
		if err := conn.Receive(&b); err != nil {
			return err
		}
		c.Keys.Learn(b.Successions)
		proved := conn.Check(c.Keys.MACs(hublink.ProofLabel), b.Proof)
		b.Version, b.Problem = wire.Printable(b.Version), wire.Printable(b.Problem)
		if b.Vault != vault.Uninitialised && (b.Vault != vault.Unlocked || !proved && c.Keys.Unlocked()) {
			b.Vault = vault.Locked
		}
		c.editPeer(p, func(p *peer) {
			p.tried, p.up, p.seen, p.dialTime = true, true, time.Now(), dialTime
			p.report, p.active, p.proved, p.url = b.Report, b.Active, proved, b.URL
			p.members, p.missing = b.Members, b.Missing
		})
	}
}

// editPeer tells of all but the changes that come with every bulletin.
func (c *Cluster) editPeer(p *peer, edit func(*peer)) {
	essence := func(p peer) peer {
		p.stop, p.seen, p.report.Applied = nil, time.Time{}, 0
		return p
	}
	c.mu.Lock()
	before := essence(*p)
	edit(p)
	after := essence(*p)
	c.mu.Unlock()
	if !reflect.DeepEqual(before, after) {
		c.notify()
	}
}

func (c *Cluster) serveWatch(conn *Conn) {
	for first := true; c.knows(conn.Key) && c.replica.Load() != nil; first = false {
		changed := c.Changed()
		b := bulletin{Report: c.report(), Active: c.tenure.Load() != nil, URL: c.config.Self().URL}
		if r := c.replica.Load(); r != nil && first {
			b.LogEnd = r.LogEnd()
		}
		b.Proof = conn.Prove(c.Keys.MACs(hublink.ProofLabel))
		b.Successions, _ = c.Keys.Successions() // another member will tell of them
		for _, p := range c.peerStates() {
			b.Members = append(b.Members, p.Key)
			if !p.up {
				b.Missing = append(b.Missing, p.Key)
			}
		}
		_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
		if conn.Send(b) != nil {
			return
		}
		select {
		case <-changed:
		case <-time.After(bulletinEvery):
		case <-conn.Closed():
			return
		}
	}
}
