// Package cluster is the hubs that share a vault: who they are, which is active, and how one joins or leaves.
// Start at Run. A hub that is alone is a Cluster too, which is always active and runs no raft.
//
// The roster in hub.db says who should be a member, and the active hub makes raft agree with it.
// So a join or removal that is cut short is finished by whichever hub is active next.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/api"
	"postern/internal/durable"
	"postern/internal/hub/replica"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Config is what a Cluster needs.
type Config struct {
	// Dir is the state directory, and DB the database in it. The caller closes them after Run.
	Dir *durable.Dir
	DB  *store.DB
	Log *slog.Logger
	// Derived names the files in Dir that are made from DB, and so are erased with it.
	Derived []string
	// Self is asked about once a second while there are other hubs.
	Self func() Self
	// Replayed, if set, is called when another hub's changes have reached DB.
	Replayed func()
	// Dial, if set, is used in place of TCP.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

// Self is what a hub's program and config say of it.
type Self struct {
	Version string
	// URL is the config's, and may be empty. Listen is the address to which the node port is bound.
	URL, Listen string
	// Config is a digest of each section that should be alike on every hub.
	Config map[string]string
	// Upkeep has a sentence for each thing that is wrong with this hub's own config or start.
	Upkeep []string
}

// ErrRemoved is the answer of a hub that has been removed.
var ErrRemoved = api.CodeConflict.Errorf("this hub has been removed from its fleet and serves nothing: " +
	"use another hub, or invite this one again and run `postern hub join`")

// Cluster is safe for concurrent use.
type Cluster struct {
	// Keys locks and unlocks this hub while it is not active.
	Keys *vault.Custody

	config Config
	// running ends when Run has handed over.
	running context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	errands chan errand
	// changing lets one change of members happen at a time, and joining one Join or Recover.
	changing, joining sync.Mutex

	changed  atomic.Pointer[chan struct{}]
	identity atomic.Pointer[identity] // nil until the first invite or join
	roster   atomic.Pointer[roster]
	// loading keeps an older roster from replacing a newer.
	loading sync.Mutex
	several atomic.Bool
	replica atomic.Pointer[replica.Replica]
	tenure  atomic.Pointer[Tenure]

	mu        sync.Mutex
	peers     map[wire.VerifyKey]*peer
	conns     map[*Conn]bool
	listeners map[Kind]*listener
}

// Open reads what the hub knows of the others. Nothing runs until Run.
func Open(config Config) (*Cluster, error) {
	c := &Cluster{
		config: config, errands: make(chan errand),
		peers: map[wire.VerifyKey]*peer{}, conns: map[*Conn]bool{}, listeners: map[Kind]*listener{},
	}
	c.running, c.stop = context.WithCancel(context.Background())
	c.changed.Store(new(make(chan struct{})))
	c.Keys = vault.NewCustody(config.DB, c.notify, c.offerMaster)
	id, idErr := loadIdentity(config.Dir)
	at, err := replica.ReadPosition(config.DB)
	if err := errors.Join(idErr, err); err != nil {
		return nil, err
	}
	c.identity.Store(id)
	if err := c.loadRoster(); err != nil {
		return nil, err
	}
	if at.Index > 0 && !c.removed() && c.Name() == "" && c.roster.Load().removalOf(c.key()) == nil {
		return nil, fmt.Errorf("%s is missing or %w, and this hub is one of several: move the state directory away, "+
			"then join it again or restore a backup", config.Dir.Path(identityFile), durable.ErrDamaged)
	}
	c.setSeveral(at.Index > 0 || id != nil && (id.Joining != nil || id.Removed))
	return c, nil
}

func (c *Cluster) setSeveral(several bool) {
	c.config.DB.SetReplicated(several)
	c.several.Store(several)
	c.notify()
}

// Several is false for a hub that is alone. It is true for one that is joining, or has been removed.
func (c *Cluster) Several() bool { return c.several.Load() }

// Changed is closed at the next change of role, members, lock state or of what a peer says. Take it before you look.
func (c *Cluster) Changed() <-chan struct{} { return *c.changed.Load() }

func (c *Cluster) notify() { close(*c.changed.Swap(new(make(chan struct{})))) }

// await returns once done is true. It looks again at each change.
func (c *Cluster) await(ctx context.Context, done func() bool) error {
	for {
		changed := c.Changed()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-c.running.Done():
			return errStopping
		}
	}
}

func (c *Cluster) awaitFor(limit time.Duration, done func() bool) error {
	ctx, cancel := context.WithTimeout(c.running, limit)
	defer cancel()
	return c.await(ctx, done)
}

var errStopping = errors.New("the hub is stopping")

// startReplica runs raft, by replica.Start or replica.Found.
func (c *Cluster) startReplica(start func(replica.Config) (*replica.Replica, error), self record) (*replica.Replica, error) {
	r, err := start(replica.Config{
		Dir: c.config.Dir, DB: c.config.DB, Log: c.config.Log, Self: self.peer(), Keys: c.Keys,
		Dial: c.dialReplica, Changed: c.notify, Replayed: c.replayed,
	})
	if err == nil {
		c.replica.Store(r)
		c.notify()
	}
	return r, err
}

func (c *Cluster) stopReplica() error {
	defer c.notify()
	if r := c.replica.Swap(nil); r != nil {
		return r.Close()
	}
	return nil
}

func (c *Cluster) replayed() {
	if err := errors.Join(c.Keys.Refresh(), c.loadRoster()); err != nil {
		c.config.Log.Error("cannot read what the active hub has sent", "error", err)
	}
	if c.config.Replayed != nil {
		c.config.Replayed()
	}
}
