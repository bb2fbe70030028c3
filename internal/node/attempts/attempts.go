// Package attempts runs the hub's check attempts and rotation steps: each once,
// before its expiry, and only so many at a time. It stores no credential.
package attempts

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/backoff"
	"postern/internal/node/identity"
	"postern/internal/node/probe"
	"postern/internal/node/rotate"
	"postern/internal/seal"
	"postern/internal/wire"
)

const (
	// perService is how many attempts may be connected to one address, so that
	// a hung service holds only that many of the overall places.
	perService = 32
	overall    = 512
	// maxWaiting bounds the attempts that wait for a place.
	maxWaiting = 16384
	// gathering is how long a result waits for others to share its beat.
	gathering = 100 * time.Millisecond
)

// Runner is safe for concurrent use.
type Runner struct {
	// Probe makes one attempt. It may be replaced before the first Start.
	Probe func(context.Context, wire.Probe, probe.Credential, probe.Allowlist) wire.Outcome
	// Step takes one step of a rotation, and may be replaced likewise.
	Step func(context.Context, *wire.Attempt, seal.Logins, rotate.Permission) wire.Result

	ctx       context.Context
	identity  *identity.Identity
	news      backoff.Signal
	allowed   atomic.Pointer[probe.Allowlist]
	mayRotate atomic.Pointer[rotate.Permission]
	places    chan struct{}

	mu       sync.Mutex
	services map[string]*service
	open     int // attempts that have no result yet
	results  []wire.Result
	// finished counts all results ever, and announced those that the next beat need not wait for.
	finished, announced, reported uint64
	gather                        *time.Timer
}

// service is the attempts on one address.
type service struct {
	waiting []*wire.Attempt
	workers int
}

// New makes a runner whose attempts end with ctx. It raises news when it has results.
func New(ctx context.Context, id *identity.Identity, allowed probe.Allowlist, news backoff.Signal) *Runner {
	guard := new(probe.Guard)
	r := &Runner{
		Probe: guard.Run, Step: (&rotate.Rotator{Guard: guard}).Take,
		ctx: ctx, identity: id, news: news, places: make(chan struct{}, overall), services: map[string]*service{},
	}
	r.Allow(allowed)
	r.AllowRotations(rotate.Permission{})
	return r
}

// Allow replaces the allowlist.
func (r *Runner) Allow(allowed probe.Allowlist) { r.allowed.Store(&allowed) }

func unmeasured(reason string) wire.Result {
	return wire.Result{Outcome: wire.Outcome{Verdict: wire.Unmeasured, Reason: wire.Printable(reason)}}
}

// Start takes one reply's attempts, and returns once they count as spent on disk.
func (r *Runner) Start(attempts []wire.Attempt) {
	if len(attempts) == 0 {
		return
	}
	var latest wire.Millis
	for i := range attempts {
		latest = max(latest, attempts[i].Expiry)
	}
	spent, err := r.identity.Marks.SpendAttempts(latest)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.open += len(attempts)
	seen := make(map[string]bool, len(attempts))
	for i := range attempts {
		a := &attempts[i]
		switch {
		case err != nil:
			r.finish(a, unmeasured(err.Error()))
		case a.Expiry <= spent || seen[a.ID]:
			r.finish(a, unmeasured("attempt already used"))
		case r.open > maxWaiting:
			r.finish(a, unmeasured("the node has too many attempts waiting"))
		default:
			r.enqueue(a)
		}
		seen[a.ID] = true
	}
}

// enqueue needs r.mu.
func (r *Runner) enqueue(a *wire.Attempt) {
	address, workers := queueFor(a)
	s := r.services[address]
	if s == nil {
		s = new(service)
		r.services[address] = s
	}
	if s.waiting = append(s.waiting, a); s.workers < workers {
		s.workers++
		go r.work(address, s)
	}
}

func (r *Runner) work(address string, s *service) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(s.waiting) > 0 {
		a := s.waiting[0]
		s.waiting = s.waiting[1:]
		r.mu.Unlock()
		r.places <- struct{}{}
		result := r.run(a)
		<-r.places
		r.mu.Lock()
		r.finish(a, result)
	}
	if s.workers--; s.workers == 0 {
		delete(r.services, address)
	}
}

func (r *Runner) run(a *wire.Attempt) wire.Result {
	if a.Step != nil {
		return r.takeStep(a)
	}
	if time.Now().After(a.Expiry.Time()) {
		return unmeasured("attempt expired")
	}
	var credential probe.Credential
	if a.Envelope != nil {
		if r.identity.Sealing == nil {
			return unmeasured(noSealingKey)
		}
		var err error
		if credential, err = r.identity.Sealing.OpenAttempt(a); err != nil {
			return unmeasured("secret broker unavailable: " + err.Error())
		}
		defer credential.Clear()
	}
	return wire.Result{Outcome: r.Probe(r.ctx, a.Probe, credential, *r.allowed.Load())}
}

// finish needs r.mu.
func (r *Runner) finish(a *wire.Attempt, result wire.Result) {
	if len(r.results) == wire.MaxResults {
		r.results = r.results[1:] // the hub replaces an attempt that goes unreported
	}
	result.Attempt = a.ID
	r.results = append(r.results, result)
	r.finished++
	if r.open--; r.open == 0 || r.finished-r.announced >= wire.MaxResults/4 {
		r.announce()
	} else if r.gather == nil {
		r.gather = time.AfterFunc(gathering, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.announce()
		})
	}
}

func (r *Runner) announce() {
	if r.gather != nil {
		r.gather.Stop()
	}
	if r.gather, r.announced = nil, r.finished; r.announced > r.reported {
		r.news.Raise()
	}
}

// Report returns the unacknowledged results for a beat, the count to pass to
// Acknowledge when it is answered, and whether more are on their way.
func (r *Runner) Report() (results []wire.Result, through uint64, busy bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reported = r.finished
	return slices.Clone(r.results), r.finished, r.open > 0
}

// Acknowledge forgets the results that the hub has.
func (r *Runner) Acknowledge(through uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if newer := r.finished - through; newer < uint64(len(r.results)) {
		r.results = slices.Clone(r.results[len(r.results)-int(newer):])
	}
}

// Pending reports whether attempts are running and no results are ready to go.
func (r *Runner) Pending() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.open > 0 && r.announced <= r.reported
}
