// Package rotation changes passwords on their servers, and retires each old one only when no target has it.
//
// A turn is one change of one password. Each of its steps is stored before it is taken (record.go) and is
// safe to repeat, so a hub that starts anew, here or on another machine, just goes on. Each rotation has a
// worker (worker.go), which takes the steps in begin.go, add.go, deliver.go and remove.go. survey.go finds who
// lacks the password in force, and guard.go keeps other writers from getting in a turn's way.
package rotation

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"postern/internal/backoff"
	"postern/internal/hub/change"
	"postern/internal/hub/checks"
	"postern/internal/hub/config"
	"postern/internal/hub/fleet"
	"postern/internal/hub/registry"
	"postern/internal/hub/rollout"
	"postern/internal/hub/steps"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Parts is what rotations work with.
type Parts struct {
	DB       *store.DB
	Vault    *vault.Vault
	Registry *registry.Registry
	Fleet    *fleet.Fleet
	Changes  *change.Writer
	Rollouts *rollout.Rollouts
	Checks   *checks.Board
	Desk     *steps.Desk
	Config   func() *config.Hub
	Log      *slog.Logger
}

const (
	// mostWriters is how many rotations write at once, so that an operator's change never queues behind a thousand.
	mostWriters = 4
	// mostAtServer is how many log in to one server at once. A node would queue more, until they expire.
	mostAtServer = 4
)

// Rotations is safe for concurrent use.
type Rotations struct {
	Parts
	started    time.Time
	writers    *semaphore.Weighted
	configured backoff.Signal
	// silences counts the steps that a node has left open.
	silences atomic.Uint64

	// mu is taken last of all locks.
	mu sync.Mutex
	// workers are by the secret that each rotates, which outlasts a new name for its rotation.
	workers map[string]*worker
	byName  map[string]*worker
	// using indexes them by their secret, their user's and their admin's.
	using map[string][]*worker
	// waiting has those that wait for news of a node, and under "" those that wait for a rollout.
	waiting map[wire.NodeID]map[*worker]bool
	servers map[string]*semaphore.Weighted
}

// New returns rotations that Configure has yet to load.
func New(parts Parts) *Rotations {
	return &Rotations{
		Parts: parts, started: time.Now(), writers: semaphore.NewWeighted(mostWriters), configured: backoff.NewSignal(),
		workers: map[string]*worker{}, waiting: map[wire.NodeID]map[*worker]bool{}, servers: map[string]*semaphore.Weighted{},
	}
}

// Run takes the rotations' steps until ctx ends.
func (rs *Rotations) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	following := false
	for {
		for _, w := range rs.all() {
			if !following { // a hub with no rotation pays nothing for them
				follower := rs.Fleet.Follow()
				running.Go(func() { rs.follow(ctx, follower) })
				following = true
			}
			if !w.running {
				w.running = true
				running.Go(func() { w.run(ctx) })
			}
		}
		select {
		case <-rs.configured:
		case <-ctx.Done():
			return nil
		}
	}
}

// follow wakes the workers that wait for a node when it has news, and all when the hub can send again.
func (rs *Rotations) follow(ctx context.Context, follower *fleet.Follower) {
	defer follower.Close()
	var unlocked time.Time
	for backoff.Sleep(ctx, time.Second, follower.Signal) {
		rs.wakeWaiting(follower.Take()...)
		if since := rs.Vault.Since(); !since.Equal(unlocked) && rs.Vault.CheckCanSend() == nil {
			unlocked = since
			for _, w := range rs.all() {
				w.wake.Raise()
			}
		}
	}
}

func (rs *Rotations) wakeWaiting(nodes ...wire.NodeID) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, id := range nodes {
		for w := range rs.waiting[id] {
			w.wake.Raise()
		}
	}
}

// SecretsChanged is told of each change, and of each step of a rollout. It does not block.
func (rs *Rotations) SecretsChanged(secrets []string) {
	rs.wakeWaiting("")
	for _, w := range rs.users(secrets) {
		w.wake.Raise()
	}
}

// users lists the workers that have to do with any of the secrets.
func (rs *Rotations) users(secrets []string) (found []*worker) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, name := range secrets {
		found = append(found, rs.using[name]...)
	}
	return found
}

func (rs *Rotations) any() bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return len(rs.workers) > 0
}

func (rs *Rotations) all() []*worker {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Collect(maps.Values(rs.workers))
}

// atServer waits for room at a plan's server. The caller calls leave.
func (rs *Rotations) atServer(ctx context.Context, p *plan) (leave func(), err error) {
	service, most := p.Rule.Probe.Service(), int64(mostAtServer)
	if p.Commands != "" { // a node runs one of a pair at a time
		service, most = "commands "+p.Commands, 1
	}
	rs.mu.Lock()
	room := rs.servers[service]
	if room == nil {
		room = semaphore.NewWeighted(most)
		rs.servers[service] = room
	}
	rs.mu.Unlock()
	return func() { room.Release(1) }, room.Acquire(ctx, 1)
}
