package faults

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/test/testfleet"
)

const counterName = "app/COUNTER"

var counterTarget = testfleet.RawTarget("counter", counterName)

// count is a value of the counter. It tells its own version, so that a node's file shows how old it is,
// and which attempt wrote it, so that one which was never committed cannot pass for one that was.
type count struct{ version, attempt uint64 }

func (c count) String() string { return fmt.Sprint(c.version, " ", c.attempt) }

func parseCount(text string) (c count, err error) {
	_, err = fmt.Sscan(text, &c.version, &c.attempt)
	return c, err
}

// counter is the only writer of a secret that nodes get, and watches their files.
type counter struct {
	t       *testing.T
	ctx     context.Context
	running sync.WaitGroup

	mu        sync.Mutex
	attempts  uint64
	committed map[count]bool
	// seen is each content that a node's file has had, in order.
	seen map[string][]string
	// revokedAt is the last attempt that had begun when a node's revocation was acknowledged.
	revokedAt map[string]uint64
}

// startCounter writes through one hub after another. stop waits until the last write's outcome is known.
func startCounter(t *testing.T, hubs testfleet.Hubs, pause time.Duration) (c *counter, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	c = &counter{t: t, ctx: ctx, committed: map[count]bool{}, seen: map[string][]string{}, revokedAt: map[string]uint64{}}
	c.running.Go(func() {
		random := rand.New(rand.NewPCG(*seed, math.MaxUint64))
		var current count
		for sure := true; ctx.Err() == nil || !sure && t.Context().Err() == nil; time.Sleep(pause) {
			hub := hubs[random.IntN(len(hubs))]
			if sure {
				sure = c.write(hub, &current)
			} else {
				sure = c.read(hub, &current)
			}
		}
	})
	t.Cleanup(c.running.Wait)
	return c, func() { cancel(); c.running.Wait() }
}

// counterLimit is short, so that one paused hub does not keep all changes from the nodes.
const counterLimit = time.Second

// write names the version that it replaces, so that a write which lands late cannot take the counter back.
func (c *counter) write(hub *testfleet.Hub, current *count) (stored bool) {
	c.mu.Lock()
	c.attempts++
	next := count{current.version + 1, c.attempts}
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(c.t.Context(), counterLimit)
	defer cancel()
	request := api.SetRequest{
		Values: api.Values{counterName: plain(next.String())}, IfVersion: map[string]uint64{counterName: current.version},
	}
	if _, err := api.Set.Do(ctx, hub.API, request); err != nil {
		return false
	}
	c.learn(current, next)
	return true
}

func (c *counter) read(hub *testfleet.Hub, current *count) (answered bool) {
	ctx, cancel := context.WithTimeout(c.t.Context(), counterLimit)
	defer cancel()
	value, err := api.Get.Do(ctx, hub.API, api.Ref{Name: counterName})
	if err != nil {
		return api.CodeOf(err) == api.CodeNotFound && current.version == 0
	}
	found, err := parseCount(string(value.Expose()))
	if err != nil || found.version <= current.version && found != *current {
		c.t.Errorf("%s says that the counter is %q, after %s was committed", hub.Name, value.Expose(), current)
	}
	c.learn(current, found)
	return true
}

func (c *counter) learn(current *count, committed count) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*current, c.committed[committed] = committed, true
}

// watch notes what a node's file holds, until the counter or the node stops.
func (c *counter) watch(node *testfleet.Node) {
	c.running.Go(func() {
		for last, stopped := "<missing>", false; !stopped; time.Sleep(10 * time.Millisecond) {
			stopped = c.ctx.Err() != nil || node.Exited()
			if content := node.File("counter"); content != last {
				last = content
				c.mu.Lock()
				c.seen[node.Name] = append(c.seen[node.Name], content)
				c.mu.Unlock()
			}
		}
	})
}

func (c *counter) lastAttempt() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.attempts
}

func (c *counter) noteRevoked(node *testfleet.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.revokedAt[node.Name] = c.attempts
}

// hasCountAfter fails unless the node's file has a value from a later attempt.
func hasCountAfter(node *testfleet.Node, attempt uint64) error {
	if held, _ := parseCount(node.File("counter")); held.attempt <= attempt {
		return fmt.Errorf("%s has the counter %s, and nothing from after attempt %d", node.Name, held, attempt)
	}
	return nil
}

// awaitDelivery waits until the nodes have a value that was written after now.
func (c *counter) awaitDelivery(nodes ...*testfleet.Node) {
	c.t.Helper()
	since := c.lastAttempt()
	for _, node := range nodes {
		testfleet.Eventually(c.t, func() error { return hasCountAfter(node, since) })
	}
}

// check is for a counter that has stopped.
func (c *counter) check() error {
	var faults []error
	for node, contents := range c.seen {
		var before count
		for _, content := range contents {
			held, _ := parseCount(content)
			limit, revoked := c.revokedAt[node]
			switch {
			case !c.committed[held]:
				faults = append(faults, fmt.Errorf("%s had %q, which was never committed", node, content))
			case held.version <= before.version:
				faults = append(faults, fmt.Errorf("%s went back from %s to %s", node, before, held))
			case revoked && held.attempt > limit:
				faults = append(faults, fmt.Errorf("%s got %s, though it was revoked at attempt %d", node, held, limit))
			}
			before = held
		}
	}
	return errors.Join(faults...)
}

func TestCounterCheckFindsEachKindOfFault(t *testing.T) {
	for want, contents := range map[string][]string{
		"<nil>": {"1 1", "2 3"}, "never committed": {"1 1", "2 2"}, "went back": {"2 3", "1 1"}, "revoked": {"2 3", "3 4"},
	} {
		c := counter{
			committed: map[count]bool{{1, 1}: true, {2, 3}: true, {3, 4}: true},
			seen:      map[string][]string{"web1": contents}, revokedAt: map[string]uint64{"web1": 3},
		}
		if got := fmt.Sprint(c.check()); !strings.Contains(got, want) {
			t.Errorf("%q: want %q, got %s", contents, want, got)
		}
	}
}
