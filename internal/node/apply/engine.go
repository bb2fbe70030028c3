// Package apply keeps the node's files as its config and the hub's values say.
//
// One goroutine, Engine.Run, does all the writing. Start at Engine.work. It takes each
// target that is due (schedule.go) as a job (job.go) into one pass (pass.go), which is a
// transaction over their files and hooks. A job whose units must be watched for a while
// finishes later, in a trial (trial.go). The ledger package makes all that safe against
// a crash. Values stay in their envelopes, except while a pass renders them.
//
// A job is a change, which has new values or a new config, or it is upkeep, which
// only checks that the files are as their record says.
package apply

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/node/identity"
	"postern/internal/node/ledger"
	"postern/internal/node/units"
	"postern/internal/service"
	"postern/internal/wire"
)

// Units is the service manager.
type Units interface {
	Refresh(ctx context.Context, unit string, restart, evenIfStopped bool) (acted bool, err error)
	Health(ctx context.Context, unit string) (units.Health, error)
}

// Options is what an Engine works with.
type Options struct {
	Disk     durable.Disk
	State    *durable.Dir
	Identity *identity.Identity
	Units    Units
	// Launch runs the commands of hooks. If it is nil they are children of this process.
	Launch Launcher
	// NoInotify leaves drift to the check that is made every so often.
	NoInotify bool
	Log       *slog.Logger
	// News is raised when Report has a new answer.
	News backoff.Signal
}

// Engine is safe for concurrent use.
type Engine struct {
	Options
	// Pulse shows whether Run is stuck.
	Pulse service.Pulse
	// wake makes Run look at the targets. asked also cuts short the pause before tidying up.
	wake, asked backoff.Signal
	// requests carries work that other goroutines wait for, and that Run does between passes.
	requests chan func(ledger.Survey)

	// Only Run touches these.
	ledger    *ledger.Ledger
	pacer     pacer
	watcher   *watcher
	trials    []*trial
	unitWatch unitWatch
	surveyDue time.Time
	// withdrawalFailed makes the next survey ask the hub for the withdrawals again.
	withdrawalFailed bool
	// isPreview keeps a pass from making directories.
	isPreview bool

	// stowing keeps a sweep from deleting envelopes that no target has yet. It is locked before mu.
	stowing sync.Mutex

	mu      sync.Mutex
	config  *config.Node
	targets []*target
	// partial makes new values wait while the rest of their revision is on its way.
	partial bool
	// reconfigured says that the ledger has yet to follow the config.
	reconfigured bool
	// withdrawals have yet to reach the ledger. forgot is the digest of the last list of them, for the beat.
	withdrawals []wire.Withdrawal
	forgot      wire.Digest
	keeps       wire.Keeps
	leftovers   []ledger.Leftover
	// recentWithdrawals are those that the targets' records may not show yet.
	recentWithdrawals []wire.Withdrawal
	// leftoverGone says that something else may have deleted a leftover file.
	leftoverGone bool
	// reportLags says that Run has yet to work out what follows from a reply or a pass: which files are left
	// over, and which partners wait. A listening node that answered now could not correct that until the next poll.
	reportLags bool
}

// Open loads what an earlier run stored. It writes no target until Run.
func Open(options Options, cfg *config.Node) (*Engine, error) {
	stored, err := ledger.Open(ledger.Options{
		Disk: options.Disk, State: options.State, Identity: options.Identity, Log: options.Log,
	})
	if err != nil {
		return nil, err
	}
	e := &Engine{
		Options: options, wake: backoff.NewSignal(), asked: backoff.NewSignal(),
		requests: make(chan func(ledger.Survey), 1), ledger: stored, pacer: pacer{}, keeps: stored.Keeps(),
	}
	for _, c := range cfg.Targets {
		e.targets = append(e.targets, &target{name: c.Name, record: stored.Record(c.Name)})
	}
	e.Configure(cfg)
	return e, nil
}

// Configure replaces the targets.
func (e *Engine) Configure(cfg *config.Node) {
	e.updateAndWake(func() {
		var targets []*target
		for i := range cfg.Targets {
			c := &cfg.Targets[i]
			if c.Source != "" {
				continue
			}
			t := e.find(c.Name)
			if t == nil {
				t = &target{name: c.Name, record: new(ledger.Record)}
			}
			t.configure(c)
			targets = append(targets, t)
		}
		e.config, e.targets, e.reconfigured = cfg, targets, true
	})
}

// Offer takes in a verified reply, whose pushes were made for the present config.
func (e *Engine) Offer(reply *wire.Reply) {
	e.stowing.Lock()
	defer e.stowing.Unlock()
	arrivals := make([]arrival, 0, len(reply.Pushes))
	for _, push := range reply.Pushes {
		if c := e.configOf(push.Target); c != nil && push.Expiry.Time().After(time.Now()) {
			arrivals = append(arrivals, e.stow(push, c))
		}
	}
	comparisons := make([]*comparison, len(reply.Notes))
	for i := range reply.Notes {
		comparisons[i] = e.compare(&reply.Notes[i])
	}
	e.updateAndWake(func() {
		e.partial = reply.More
		e.reportLags = e.reportLags || len(reply.Withdrawals) > 0 || len(reply.Notes) > 0
		if reply.Withdrawals != nil {
			e.withdrawals = append(e.withdrawals, reply.Withdrawals...)
			e.forgot = wire.DigestWithdrawals(reply.Withdrawals)
			e.recentWithdrawals = append(e.recentWithdrawals, reply.Withdrawals...)
		}
		for _, a := range arrivals {
			switch t := e.find(a.values.Push.Target); {
			case t == nil:
			case t.config.Paused:
				t.offerWhilePaused(a)
			default:
				t.offer(a)
			}
		}
		for i, note := range reply.Notes {
			if t := e.find(note.Target); t != nil {
				t.block(note)
				t.compared = comparisons[i]
			}
		}
	})
}

// arrival is the values of a push. If they could not be stored, it has no envelope, and lost says why.
type arrival struct {
	values *ledger.Values
	lost   error
}

func (e *Engine) stow(push wire.Push, c *config.Target) arrival {
	values := &ledger.Values{Push: &push, Selectors: c.Secrets}
	stowed, err := e.ledger.Stow(values, !*c.Cache)
	if err != nil {
		push.Envelope = nil
		return arrival{values, err}
	}
	return arrival{values: stowed}
}

func (e *Engine) configOf(name string) *config.Target {
	e.mu.Lock()
	defer e.mu.Unlock()
	if t := e.find(name); t != nil {
		return t.config
	}
	return nil
}

// Retry applies the named targets now, over any drift.
func (e *Engine) Retry(names []string) {
	e.updateAndWake(func() {
		for _, name := range names {
			if t := e.find(name); t != nil {
				t.retry()
			}
		}
	})
}

// Want is for a service that is about to start, and needs the named target. Work that failed
// because that service was down, or that left the target with no file, is tried again.
func (e *Engine) Want(name string) {
	ready := slices.ContainsFunc(e.Status(), func(s Status) bool { return s.Name == name && s.Ready })
	e.updateAndWake(func() {
		if t := e.find(name); t != nil {
			t.want(ready)
		}
	})
}

// updateAndWake is update for work that someone waits for. It wakes Run.
func (e *Engine) updateAndWake(change func()) {
	e.update(func() {
		change()
		e.asked.Raise()
		e.wake.Raise()
	})
}

// update changes the targets under the lock, and raises News if the report has changed.
func (e *Engine) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	reports, keeps, leftovers := e.reports(), e.keeps, e.leftovers
	change()
	if !slices.EqualFunc(reports, e.reports(), wire.TargetReport.Equal) || !maps.Equal(keeps, e.keeps) ||
		!slices.EqualFunc(leftovers, e.leftovers, func(a, b ledger.Leftover) bool { return a.Equal(b.Leftover) }) {
		e.News.Raise()
	}
}

func (e *Engine) find(name string) *target {
	if i := slices.IndexFunc(e.targets, func(t *target) bool { return t.name == name }); i >= 0 {
		return e.targets[i]
	}
	return nil
}

// Run applies targets until ctx ends. It finishes the pass that it is in.
func (e *Engine) Run(ctx context.Context) error {
	e.watcher = startWatcher(e)
	defer e.watcher.close()
	e.work(ctx)
	return nil
}

// tidyAfter delays the syncs that only tidy up, so that the report and the services
// that were just reloaded get the disk first. The pass is durable without those syncs.
const tidyAfter = 100 * time.Millisecond

func (e *Engine) work(ctx context.Context) {
	lasting := context.WithoutCancel(ctx)
	for ctx.Err() == nil {
		e.Pulse.Beat()
		e.tidy()
		wait := min(e.followTrials(), e.watchUnits(ctx))
		jobs, untilDue := e.takeDue()
		if len(jobs) == 0 {
			e.rest(ctx, min(wait, untilDue, time.Until(e.surveyDue)))
			continue
		}
		e.finish((&pass{Engine: e, ctx: lasting, jobs: jobs}).run())
		e.watcher.follow(jobs)
		if e.ledger.HasBackups() {
			backoff.Sleep(ctx, tidyAfter, e.asked)
		}
	}
	e.endTrials()
	e.tidy()
}

func (e *Engine) rest(ctx context.Context, wait time.Duration) {
	defer e.Pulse.Excuse(max(wait, 0))()
	backoff.Sleep(ctx, wait, e.wake)
}

// finish gives the results of jobs that have ended to their targets.
func (e *Engine) finish(jobs []*job) {
	keeps := e.ledger.Keeps()
	e.update(func() {
		for _, j := range jobs {
			j.target.finish(j, e.ledger.Record(j.config.Name), e.Log)
			if j.isChange {
				e.forgot = wire.Digest{} // the same withdrawals may apply to the new values
			}
			if j.isChange && len(j.target.inherited) > 0 {
				e.reportLags = true // it may have replaced a leftover file
				e.asked.Raise()
			}
		}
		e.keeps = keeps
	})
	if slices.ContainsFunc(jobs, func(j *job) bool { return j.isChange || len(j.changes) > 0 }) {
		e.surveyDue = time.Now()
	}
}

// Close releases the state directory's files. Run has returned.
func (e *Engine) Close() error { return e.ledger.Close() }
