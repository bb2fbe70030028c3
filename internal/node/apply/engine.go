// Package apply keeps the node's files as its config and the hub's values say.
//
// One goroutine, Run, does all the writing. It takes every target that is due
// into one pass (pass.go), which is a transaction over their files and hooks,
// made safe against a crash by the journal (journal.go). Values stay in their
// envelopes, in memory and on disk, except while a pass renders them.
package apply

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/node/identity"
	"postern/internal/service"
	"postern/internal/wire"
)

// Units is the service manager.
type Units interface {
	Refresh(ctx context.Context, unit string, restart, evenIfStopped bool) (acted bool, err error)
}

// Options is what an Engine works with.
type Options struct {
	Disk     durable.Disk
	State    *durable.Dir
	Identity *identity.Identity
	Units    Units
	// Launch runs the commands of hooks. If it is nil they are children of this process.
	Launch Launcher
	Log    *slog.Logger
	// News is raised when Reports has a new answer.
	News backoff.Signal
}

// Engine is safe for concurrent use.
type Engine struct {
	Options
	// Pulse shows whether Run is stuck.
	Pulse service.Pulse
	// wake has Run look at the targets, and asked says that it is not only for upkeep.
	wake, asked backoff.Signal

	// Only Run touches these.
	store   *store
	pacer   pacer
	watcher *watcher

	mu      sync.Mutex
	targets []*target
	// partial holds new values back while the rest of their revision is on its way.
	partial bool
	// reconfigured says that Run has yet to follow a new config.
	reconfigured bool
}

// Open loads what an earlier run stored. It writes no target until Run.
func Open(options Options, targets []config.Target) (*Engine, error) {
	store, err := openStore(options)
	if err != nil {
		return nil, err
	}
	e := &Engine{Options: options, wake: backoff.NewSignal(), asked: backoff.NewSignal(), store: store, pacer: pacer{}}
	for name, r := range store.records {
		e.targets = append(e.targets, &target{name: name, record: r})
	}
	e.Configure(targets)
	return e, nil
}

// Configure replaces the targets. The files of one that is gone stay.
func (e *Engine) Configure(configs []config.Target) {
	configs = slices.DeleteFunc(slices.Clone(configs), func(c config.Target) bool { return c.Source != "" })
	e.ask(func() {
		targets := make([]*target, len(configs))
		for i := range configs {
			if targets[i] = e.find(configs[i].Name); targets[i] == nil {
				targets[i] = &target{name: configs[i].Name, record: new(record)}
			}
			targets[i].configure(&configs[i])
		}
		e.targets, e.reconfigured = targets, true
	})
}

// Offer takes in a verified reply, whose pushes were made for the present config.
func (e *Engine) Offer(reply *wire.Reply) {
	e.ask(func() {
		e.partial = reply.More
		for i := range reply.Pushes {
			push := reply.Pushes[i]
			if t := e.find(push.Target); t != nil && push.Expiry.Time().After(time.Now()) {
				t.offer(&push)
			}
		}
		for _, note := range reply.Notes {
			if t := e.find(note.Target); t != nil {
				t.block(note)
			}
		}
	})
}

// Retry applies the named targets now, over any drift.
func (e *Engine) Retry(names []string) {
	e.ask(func() {
		for _, name := range names {
			if t := e.find(name); t != nil {
				t.retry()
			}
		}
	})
}

// ask is update for work that someone waits for.
func (e *Engine) ask(change func()) {
	e.update(func() {
		change()
		e.asked.Raise()
	})
}

// update changes the targets under the lock, and has Run look at them.
func (e *Engine) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	before := e.reports()
	change()
	if !slices.EqualFunc(before, e.reports(), wire.TargetReport.Equal) {
		e.News.Raise()
	}
	e.wake.Raise()
}

func (e *Engine) find(name string) *target {
	if i := slices.IndexFunc(e.targets, func(t *target) bool { return t.name == name }); i >= 0 {
		return e.targets[i]
	}
	return nil
}

// Reports is the targets' part of a beat.
func (e *Engine) Reports() []wire.TargetReport {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.reports()
}

func (e *Engine) reports() []wire.TargetReport {
	reports := make([]wire.TargetReport, 0, len(e.targets))
	for _, t := range e.targets {
		if t.config != nil {
			reports = append(reports, t.report())
		}
	}
	return reports
}

// Run applies targets until ctx ends. It finishes the pass that it is in.
func (e *Engine) Run(ctx context.Context) error {
	e.watcher = startWatcher(e)
	defer e.watcher.close()
	e.work(ctx)
	return nil
}

// settleAfter leaves the disk to the report and to the services that were just
// reloaded, before the syncs that only tidy up. The pass is durable without them.
const settleAfter = 100 * time.Millisecond

func (e *Engine) work(ctx context.Context) {
	for ctx.Err() == nil {
		e.Pulse.Beat()
		e.settle()
		jobs, wait := e.takeDue()
		if len(jobs) == 0 {
			awake := e.Pulse.Excuse(wait)
			backoff.Sleep(ctx, wait, e.wake)
			awake()
			continue
		}
		(&pass{Engine: e, ctx: context.WithoutCancel(ctx), jobs: jobs}).run()
		e.update(func() {
			for _, j := range jobs {
				j.target.finish(j, e.Log)
			}
			// Values that came during the pass may be the fix, and those that failed with them must go along.
			for _, j := range jobs {
				if t := j.target; j.isChange && j.failure != nil && t.next != nil && t.next != j.values {
					j.failure.release()
				}
			}
		})
		e.watcher.follow(jobs)
		if len(e.store.journal.Done) > 0 {
			backoff.Sleep(ctx, settleAfter, e.asked)
		}
	}
	e.settle()
}

// settle finishes or undoes what the journal holds, and forgets targets that are gone.
func (e *Engine) settle() {
	e.mu.Lock()
	var configured []string
	for _, t := range e.targets {
		configured = append(configured, t.name)
	}
	prune := e.reconfigured
	e.reconfigured = false
	e.mu.Unlock()

	undone, err := e.store.settle()
	if prune {
		err = errors.Join(err, e.store.keepOnly(configured))
	}
	if err != nil {
		e.Log.Error("cannot finish an earlier apply, and will try again", "error", err)
	}
	for _, name := range undone {
		e.Log.Warn("undid an apply that was cut short", "target", name)
		e.update(func() {
			if t := e.find(name); t != nil {
				t.record, t.upkeep.due = e.store.record(name), time.Now()
			}
		})
	}
}

// Close releases the state directory's files. Run has returned.
func (e *Engine) Close() error { return e.store.close() }

// Forget deletes the cached values of a node that is no longer enrolled.
func Forget(state *durable.Dir) error { return state.RemoveAll(recordsFolder) }
