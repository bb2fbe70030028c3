package sim

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/node/probe"
	"postern/internal/node/units"
	"postern/internal/wire"
)

// A value that ends in one of these makes a service misbehave.
const (
	// Bad fails the reload of a unit that reads it.
	Bad = "-bad"
	// Slow lets the reload pass, and has the unit fail SlowTime later.
	Slow = "-slow"
	// Sick leaves the unit running, and has the check "health" find it down.
	Sick = "-sick"
	// Wrong is rejected by the check "login".
	Wrong = "-wrong"
	// Half is rejected by it if both the user and the password are.
	Half = "-half"
)

// SlowTime is how long a unit lives on a Slow value.
const SlowTime = 300 * time.Millisecond

// Checks is the hub's config of two checks that any node of role=web can run.
const Checks = `
[[check]]
name = "health"
kind = "tcp"
address = "127.0.0.1:1"
from = ["role=web"]
every = "1h"

[[check]]
name = "login"
kind = "redis"
address = "127.0.0.1:2"
user_secret = "db/USER"
secret = "db/PW"
from = ["role=web"]
every = "1h"
`

// services plays one node's systemd, and the servers that its checks reach. They outlive the agent.
type services struct {
	node *Node

	mu    sync.Mutex
	units map[string]unit
	watch func(target string, read Content)
	// fails, if set, says whether a reload does, whatever the values end in.
	fails func() bool
}

// Watch has see told what a service reads from a target, at each reload. So it sees a file that is put back at once.
func (n *Node) Watch(see func(target string, read Content)) {
	n.services.mu.Lock()
	defer n.services.mu.Unlock()
	n.services.watch = see
}

type unit struct {
	read   []Content
	loaded time.Time
}

func (u unit) has(flaw string) bool {
	return slices.ContainsFunc(u.read, func(c Content) bool { return c.Has(flaw) })
}

// Refresh has a unit read the files of the targets that name it.
func (s *services) Refresh(_ context.Context, name string, _, _ bool) (acted bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, u := s.node, unit{loaded: time.Now()}
	n.world.stirred.Add(1)
	for _, t := range n.config.Targets {
		if !slices.Contains(t.ReloadUnits, name) {
			continue
		}
		read := n.Holds(t.Name)
		u.read = append(u.read, read)
		if s.watch != nil {
			s.watch(t.Name, read)
		}
	}
	if s.units == nil {
		s.units = map[string]unit{}
	}
	s.units[name] = u
	if u.has(Bad) || s.fails != nil && s.fails() {
		return true, errors.New("it cannot use its files")
	}
	return true, nil
}

func (s *services) Health(_ context.Context, name string) (units.Health, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := s.units[name]
	return units.Health{Failed: u.has(Slow) && time.Since(u.loaded) >= SlowTime}, nil
}

// loginTime lets two logins overlap.
const loginTime = 20 * time.Millisecond

func (s *services) probe(ctx context.Context, p wire.Probe, c probe.Credential, _ probe.Allowlist) wire.Outcome {
	backoff.Sleep(ctx, loginTime, nil)
	if p.Address == DatabaseAddress || p.Address == ReplicaAddress {
		return s.node.world.Database.probe(p.Address, c)
	}
	if p.Kind != wire.TCP && !Accepts(string(c.User.Expose()), string(c.Password.Expose())) {
		return wire.Outcome{Verdict: wire.Rejected, Reason: "wrong user or password", LatencyUS: 1}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.units {
		if p.Kind == wire.TCP && u.has(Sick) {
			return wire.Outcome{Verdict: wire.Down, Reason: "connection refused", LatencyUS: 1}
		}
	}
	return wire.Outcome{Verdict: wire.Up, LatencyUS: 1}
}

// Accepts reports whether the check "login" passes with these values.
func Accepts(user, password string) bool {
	u, p := ContentOf(user), ContentOf(password)
	return len(p) > 0 && !u.Has(Wrong) && !p.Has(Wrong) && (!u.Has(Half) || !p.Has(Half))
}
