package apply

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"postern/internal/names"
	"postern/internal/node/config"
	"postern/internal/wire"
)

// values is an envelope, and the selectors that the hub filled it for.
type values struct {
	Push      *wire.Push       `json:"push"`
	Selectors []names.Selector `json:"selectors"`
}

// cover reports whether v holds all that the hub would send for selectors.
func (v *values) cover(selectors []names.Selector) bool {
	return v != nil && !slices.ContainsFunc(selectors, func(wanted names.Selector) bool {
		return !slices.ContainsFunc(v.Selectors, func(had names.Selector) bool { return had == wanted || had.Matches(string(wanted)) })
	})
}

// task is a kind of work on a target: when it is next due, and how it last failed.
type task struct {
	due      time.Time // zero for never
	failure  *failure
	failures int
}

func (k *task) failed(f *failure) {
	k.failure, k.failures = f, k.failures+1
	if f.retryAt.IsZero() {
		f.retryAt = time.Now().Add(f.policy.After(k.failures))
	}
	k.due = f.retryAt
}

// target is one target's state. Engine.mu guards it.
type target struct {
	name   string
	config *config.Target
	hooks  string // the reloads, in words
	// record has the last good values. It is replaced, never changed.
	record *record

	offered wire.Stamp
	// withheld is why the target may not have what it was last offered.
	withheld finding
	// next is values that have not been applied under the present config, and
	// change is the work of doing so.
	next   *values
	change task
	// upkeep is the work of keeping the files as the record has them.
	upkeep task
	// overDrift has the next job replace a drifted file.
	overDrift bool

	// found is what the last job found, if it did not fail.
	found finding
	// unproven is true while new files are in place and may yet fail validation.
	unproven bool
	// paths are the files that the target has or is about to have.
	paths []string
}

// finding is a state that follows from the files themselves.
type finding struct {
	state  wire.TargetState
	reason string
}

func (t *target) configure(c *config.Target) {
	if t.config == nil {
		t.found, t.paths = finding{state: wire.Applying}, t.record.paths()
		if t.record.Values != nil {
			t.offered = t.record.Values.Push.Stamp
		}
	}
	var hooks []string
	for _, h := range reloadHooks(c) {
		hooks = append(hooks, string(h.kind)+" "+h.argv[0])
	}
	t.config, t.hooks = c, wire.Printable(strings.Join(hooks, ", "))
	if t.withheld.state == wire.Held {
		t.offered, t.withheld = wire.Stamp{}, finding{} // the edit may be of require_approval or approvers
	}
	t.upkeep.due = time.Now()
	t.reconsider()
	if t.next != nil {
		t.change = task{due: time.Now()} // the edit may be the fix for its failure
	}
}

// reconsider works out what the present config needs from the values at hand.
func (t *target) reconsider() {
	if t.next != nil && !t.next.cover(t.config.Secrets) {
		t.next, t.change, t.offered = nil, task{}, wire.Stamp{}
	}
	switch good := t.record.Values; {
	case t.next != nil:
	case !good.cover(t.config.Secrets):
		if t.withheld.state == "" {
			t.offered = wire.Stamp{}
		}
	case t.record.Recipe != t.config.Recipe:
		t.next, t.change = good, task{due: time.Now()}
	}
}

func (t *target) offer(push *wire.Push) {
	if push.Stamp.Hash == t.offered.Hash && push.Stamp.Approval == t.offered.Approval {
		return // a reply crossed the beat that would have said so
	}
	// Targets that failed together are tried together: a new key may be what the new certificate lacked.
	if f := t.change.failure; f != nil {
		f.release()
	}
	t.offered, t.withheld = push.Stamp, finding{}
	t.next, t.change = &values{push, t.config.Secrets}, task{due: time.Now()}
}

func (t *target) block(note wire.Note) {
	if note.State != wire.Held && note.State != wire.Denied {
		note.State = wire.Blocked
	}
	t.offered, t.withheld = note.Stamp, finding{note.State, wire.Printable(note.Reason)}
	t.next, t.change = nil, task{}
	t.reconsider()
}

func (t *target) retry() {
	if f := t.change.failure; f != nil {
		f.release()
	}
	t.upkeep, t.overDrift, t.found = task{due: time.Now()}, true, finding{state: wire.Applying}
}

// finish takes in a job's result.
func (t *target) finish(j *job, log *slog.Logger) {
	before := t.report()
	t.record, t.paths, t.unproven = j.record, j.record.paths(), false
	switch {
	case j.held:
		if t.next == j.values {
			t.next, t.change, t.withheld = nil, task{}, finding{wire.Held, "the node requires approval, and " + j.failure.reason}
		}
	case j.isChange && j.failure != nil && !j.stands:
		if t.next == j.values && t.config == j.config {
			t.change.failed(j.failure)
			j.failure.tasks = append(j.failure.tasks, &t.change)
		}
		if j.reloadFailure != nil {
			t.upkeep.failed(j.reloadFailure)
		}
	case j.failure != nil:
		t.upkeep.failed(j.failure)
	case j.record.ReloadOwed && t.upkeep.failure != nil:
		t.found, t.upkeep.due = j.found, t.upkeep.failure.retryAt
	default:
		t.found, t.upkeep.failure, t.upkeep.failures = j.found, nil, 0
	}
	if j.isChange && j.stands && t.next == j.values {
		t.next, t.change = nil, task{}
	}
	t.reconsider()

	switch after := t.report(); {
	case j.held:
		log.Warn("held", "target", t.name, "reason", j.failure.reason)
	case j.failure != nil && !after.Equal(before):
		log.Warn("apply failed", "target", t.name, "reason", j.failure.reason)
	case j.failure == nil && len(j.changes) > 0:
		log.Info("applied", "target", t.name, "revision", j.values.Push.Stamp.Revision)
	case after.State == wire.Drifted && before.State != wire.Drifted:
		log.Warn("drift", "target", t.name, "reason", after.Reason)
	}
}

func (t *target) failure() *failure {
	if t.next != nil {
		return t.change.failure
	}
	return t.upkeep.failure
}

func (t *target) report() wire.TargetReport {
	r := wire.TargetReport{
		Name: t.name, Selectors: t.config.Secrets, Offered: t.offered, Written: t.record.Stamp,
		Observe: t.config.Observe, RequireApproval: *t.config.RequireApproval, Hooks: t.hooks,
	}
	switch f := t.failure(); {
	case t.withheld.state != "":
		r.State, r.Reason = t.withheld.state, t.withheld.reason
	case f != nil:
		r.State, r.Reason = wire.Failed, f.reason
	case t.next != nil:
		r.State = wire.Applying
	case t.offered == wire.Stamp{}:
		r.State = wire.Waiting
	default:
		r.State, r.Reason = t.found.state, t.found.reason
	}
	return r
}
