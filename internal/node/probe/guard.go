package probe

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"sync"
	"time"

	"postern/internal/wire"
)

// How many unfinished handshakes the node may cause on a MySQL server before it starts to wait. Even
// with the attempts that are in progress, the total stays well below the server's limit of 100.
const (
	freeForRule    = 5
	freeForService = 25
	// firstWait doubles with each further handshake, so twenty more take a year.
	firstWait = time.Minute
)

// Guard makes attempts, and skips those that could make a MySQL server block this host.
// Its zero value is ready, and it is safe for concurrent use.
type Guard struct {
	mu       sync.Mutex
	services map[string]*unfinished
}

// unfinished counts the unfinished handshakes with one server since the node last logged in there.
type unfinished struct {
	all tally
	// byRule stops a faulty rule early, so that other rules, and the same rule once it is corrected, can still run.
	byRule map[[sha256.Size]byte]tally
}

type tally struct {
	count  int
	last   time.Time
	reason string
}

func (t tally) plus(reason string) tally { return tally{t.count + 1, time.Now(), reason} }

func (t tally) mustWait(free int) bool {
	const mostDoublings = 25
	return t.count >= free && time.Since(t.last) < firstWait<<min(t.count-free, mostDoublings)
}

// Run is like the package's Run, but skips an attempt that could get this host blocked.
func (g *Guard) Run(ctx context.Context, p wire.Probe, c Credential, allow Allowlist) wire.Outcome {
	return g.Do(ctx, p, c, allow, nil)
}

func ruleKey(p wire.Probe) [sha256.Size]byte {
	p.Inspect = false
	encoded, _ := json.Marshal(p) // it has only plain fields
	return sha256.Sum256(encoded)
}

func (g *Guard) mustWait(p wire.Probe) (cause string, wait bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	service := g.services[p.Service()]
	if service == nil || p.OnlyConnects() {
		return "", false
	}
	if rule := service.byRule[ruleKey(p)]; rule.mustWait(freeForRule) {
		return rule.reason, true
	}
	return service.all.reason, service.all.mustWait(freeForService)
}

func (g *Guard) note(p wire.Probe, outcome wire.Outcome) {
	g.mu.Lock()
	defer g.mu.Unlock()
	service := g.services[p.Service()]
	switch {
	case outcome.Penalty == wire.PenaltyHandshake:
		if g.services == nil {
			g.services = map[string]*unfinished{}
		}
		if service == nil {
			service = &unfinished{byRule: map[[sha256.Size]byte]tally{}}
			g.services[p.Service()] = service
		}
		service.all = service.all.plus(outcome.Reason)
		service.byRule[ruleKey(p)] = service.byRule[ruleKey(p)].plus(outcome.Reason)
	case service != nil && outcome.Verdict == wire.Up && !p.OnlyConnects():
		// The server has reset its count, or is not MySQL any more.
		delete(g.services, p.Service())
	}
}
