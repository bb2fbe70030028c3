// Package attempts runs the hub's check attempts and rotation steps: each once,
// before its expiry, and only so many at a time. It stores no credential. Start at Runner.Start.
package attempts

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/backoff"
	"postern/internal/node/config"
	"postern/internal/node/identity"
	"postern/internal/node/probe"
	"postern/internal/node/rotate"
	"postern/internal/seal"
	"postern/internal/wire"
)

const (
	// perService is how many attempts may be connected to one address, so that
	// a hung service cannot use up maxRunning.
	perService = 32
	maxRunning = 512
	// maxWaiting limits the attempts that have no result yet.
	maxWaiting = 16384
	// batchDelay is how long a result waits for others, so that one beat carries them all.
	batchDelay = 100 * time.Millisecond
)

// Runner queues attempts, runs them and keeps their results. It is safe for concurrent use.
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
	paused    atomic.Bool
	running   chan struct{} // has one element for each running attempt

	mu       sync.Mutex
	services map[string]*service
	open     int // attempts that have no result yet
	results  []wire.Result
	// These count results since the start: all, those that are ready for a beat, and those that were in one.
	finished, announced, reported uint64
	batchTimer                    *time.Timer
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
		ctx: ctx, identity: id, news: news, running: make(chan struct{}, maxRunning), services: map[string]*service{},
	}
	r.Allow(allowed)
	r.AllowRotations(rotate.Permission{})
	return r
}

// Allow replaces the allowlist.
func (r *Runner) Allow(allowed probe.Allowlist) { r.allowed.Store(&allowed) }

// Pause has every attempt and step refused, or ends that.
func (r *Runner) Pause(paused bool) { r.paused.Store(paused) }

func unmeasured(reason string) wire.Result {
	return wire.Result{Outcome: wire.Outcome{Verdict: wire.Unmeasured, Reason: wire.Printable(reason)}}
}

// Start queues one reply's attempts. It returns once the replay mark that covers them is on disk.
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

// enqueue adds a to its queue, and starts a worker if that has room for one. The caller holds r.mu.
func (r *Runner) enqueue(a *wire.Attempt) {
	address, workers := queueFor(a)
	s := r.services[address]
	if s == nil {
		s = new(service)
		r.services[address] = s
	}
	s.waiting = append(s.waiting, a)
	if s.workers < workers {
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
		r.running <- struct{}{}
		result := r.run(a)
		<-r.running
		r.mu.Lock()
		r.finish(a, result)
	}
	s.workers--
	if s.workers == 0 {
		delete(r.services, address)
	}
}

func (r *Runner) run(a *wire.Attempt) wire.Result {
	if a.Step != nil {
		return r.takeStep(a)
	}
	if r.paused.Load() {
		return unmeasured(config.WhyPaused)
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

// finish stores a's result. The caller holds r.mu.
func (r *Runner) finish(a *wire.Attempt, result wire.Result) {
	if len(r.results) == wire.MaxResults {
		r.results = r.results[1:] // the hub replaces an attempt that goes unreported
	}
	result.Attempt = a.ID
	r.results = append(r.results, result)
	r.finished++
	r.open--
	if r.open == 0 || r.finished-r.announced >= wire.MaxResults/4 {
		r.announce()
	} else if r.batchTimer == nil {
		r.batchTimer = time.AfterFunc(batchDelay, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.announce()
		})
	}
}

// announce asks for a beat with the results so far. The caller holds r.mu.
func (r *Runner) announce() {
	if r.batchTimer != nil {
		r.batchTimer.Stop()
	}
	r.batchTimer = nil
	r.announced = r.finished
	if r.announced > r.reported {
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
