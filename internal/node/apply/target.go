package apply

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/render"
	"postern/internal/wire"
)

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
	// shared is the keys of the hooks that see its file together with others.
	shared []string
	record *ledger.Record
	// inPlace is the record of new files that have passed validation, while their hooks and trial go on.
	inPlace *ledger.Record
	// takenBack says that the hub has taken back the change that the files hold.
	takenBack bool

	// offered is the stamp of the last push or note from the hub.
	offered wire.Stamp
	// withheld is why the target may not have what it was last offered.
	withheld finding
	// missed has the revisions whose values it was refused, until it is offered others.
	missed   []uint64
	compared *comparison
	pending
	// unapproved is cached values that may not be written under the present config.
	unapproved *ledger.Values
	// upkeep is the work of keeping the files as the record has them.
	upkeep task
	// retraction is the work of restoring what was there before, for as long as the hub asks for that.
	retraction task
	// overwriteDrift makes the next job replace a drifted file, and forceReload makes it reload in any case.
	overwriteDrift, forceReload bool
	// retrying is the failure that is being tried again, on request.
	retrying string

	// found is what the last job found, if it did not fail.
	found finding
	// unvalidated is true while new files are in place and may yet fail validation,
	// and onTrial while their units are being watched.
	unvalidated, onTrial bool
	// unitTrouble says which of its units has failed since the last apply.
	unitTrouble string
	// paths are the files that the target has or is about to have, and inherited the leftovers in their place.
	paths, inherited []string
}

// pending is values that have not been applied under the present config.
type pending struct {
	next *ledger.Values
	// lost is set if next's envelope could not be stored.
	lost error
	// change is the work of applying them.
	change task
	// revisions are those that have brought next, or values that it has replaced.
	revisions []uint64
	// alone says that the values failed together with those of other revisions, and must now be tried without them.
	alone bool
	// requested says that `postern retry` has asked for their next try.
	requested bool
	// awaits is the partner that keeps them waiting.
	awaits string
}

// maxRevisions bounds pending.revisions. The first and the latest matter most.
const maxRevisions = 16

// joinRevisions makes one list of them, within maxRevisions.
func joinRevisions(lists ...[]uint64) []uint64 {
	all := slices.Compact(slices.Concat(lists...))
	if excess := len(all) - maxRevisions; excess > 0 {
		return slices.Delete(all, 1, 1+excess)
	}
	return all
}

// finding is a state that follows from the files themselves.
type finding struct {
	state  wire.TargetState
	reason string
}

func (t *target) configure(c *config.Target) {
	if t.config == nil {
		t.found, t.paths = finding{state: wire.Applying}, t.record.Paths()
		// If it reports no offer, the hub says again whether its values are still taken back.
		t.takenBack = t.record.TakenBack
		if t.record.Values != nil && !t.takenBack {
			t.offered = t.record.Values.Push.Stamp
		}
	} else {
		t.noteRetry()
	}
	resumes := t.config != nil && t.config.Paused && !c.Paused
	var hooks []string
	for _, h := range reloadHooks(c) {
		hooks = append(hooks, string(h.kind)+" "+h.argv[0])
	}
	t.config = c
	t.hooks = wire.Printable(strings.Join(hooks, ", "))
	t.shared = sharedHooks(c)
	t.unapproved = nil
	// The edit may be of require_approval or approvers, or may end a pause. The hub then makes its offer again.
	if t.withheld.state == wire.Held || resumes && t.withheld.state != "" {
		t.offered, t.withheld = wire.Stamp{}, finding{}
	}
	if c.Paused && t.next != nil && t.next != t.record.Values {
		t.pending, t.offered = pending{}, wire.Stamp{}
	}
	if t.next != nil && t.next != t.record.Values && t.next.OnDisk() && !*c.Cache {
		t.pending, t.offered = pending{}, wire.Stamp{}
	}
	t.upkeep.due = time.Now()
	t.reconsider()
	if t.next != nil {
		t.change = task{due: time.Now()} // the edit may be the fix for its failure
	}
}

// setRecord takes in a record that has changed outside a job.
func (t *target) setRecord(r *ledger.Record) {
	if r == t.record || t.onTrial {
		return
	}
	if t.next != nil && t.next == t.record.Values {
		t.pending = pending{}
	}
	if t.offered == (wire.Stamp{}) && t.record.Values == nil && r.Values != nil {
		t.offered = r.Values.Push.Stamp // it has taken over from a target of another name
	}
	t.record, t.paths, t.upkeep.due = r, r.Paths(), time.Now()
	t.reconsider()
}

// reconsider works out whether the values that the target has are enough for the present config.
func (t *target) reconsider() {
	if t.next != nil && !t.next.Cover(t.config.Secrets) {
		t.pending, t.offered = pending{}, wire.Stamp{}
	}
	switch good := t.record.Values; {
	case t.next != nil:
	case !good.Cover(t.config.Secrets):
		if t.withheld.state == "" {
			t.offered = wire.Stamp{}
		}
	case t.record.Recipe != t.config.Recipe && good != t.unapproved:
		// Revision 0 stands for the edit, so that all the files which it changes go together.
		t.pending = pending{next: good, change: task{due: time.Now()}, revisions: []uint64{0}}
	}
}

func (t *target) offer(a arrival) {
	stamp := a.values.Push.Stamp
	if stamp.Hash == t.offered.Hash && stamp.Approval == t.offered.Approval {
		return // the hub sent this again before it saw the beat that reported it
	}
	// Values that cannot be stored wait for their back-off, however often they come.
	if t.lost == nil || a.lost == nil {
		t.change, t.retrying = task{due: time.Now()}, ""
	}
	t.revisions, t.missed = joinRevisions(t.missed, t.revisions, []uint64{stamp.Revision}), nil
	t.offered, t.withheld, t.next, t.lost, t.alone = stamp, finding{}, a.values, a.lost, false
	t.retraction = task{}
}

// offerWhilePaused takes values only to replace those that a restart has lost, as with cache = false.
func (t *target) offerWhilePaused(a arrival) {
	stamp := a.values.Push.Stamp
	isWritten := stamp.Hash == t.record.Stamp.Hash
	switch {
	case isWritten && t.record.Values != nil:
		t.offered, t.withheld, t.missed, t.takenBack = stamp, finding{}, nil, false
	case isWritten && len(t.record.Files) > 0:
		t.offer(a)
	default:
		t.block(wire.Note{Stamp: stamp, State: wire.Blocked, Reason: config.WhyPaused, Retract: t.takenBack})
	}
}

// block takes in a note, in which the hub says why it sends no values.
func (t *target) block(note wire.Note) {
	if note.State != wire.Held && note.State != wire.Denied {
		note.State = wire.Blocked
	}
	t.takenBack = note.Retract
	switch {
	case !note.Retract, t.config.Paused:
		t.retraction = task{}
	case *t.config.RequireApproval:
		note.Reason = "it keeps its file, since it requires approval: " + note.Reason
	case !t.mustRetract():
		t.retraction = task{due: time.Now()}
	}
	t.missed = joinRevisions(t.missed, t.revisions, []uint64{note.Stamp.Revision})
	t.offered, t.withheld, t.pending = note.Stamp, finding{note.State, wire.Printable(note.Reason)}, pending{}
	t.reconsider()
}

func (t *target) noteRetry() {
	if r := t.report(); r.State == wire.Failed {
		t.retrying = r.Reason
	}
}

func (t *target) retry() {
	t.noteRetry()
	if t.change.failure != nil {
		t.change = task{due: time.Now(), failures: t.change.failures}
	}
	t.requested = t.next != nil
	if t.mustRetract() {
		t.retraction = task{due: time.Now(), failures: t.retraction.failures}
	}
	t.upkeep, t.found = task{due: time.Now()}, finding{state: wire.Applying}
	t.overwriteDrift, t.forceReload = true, t.unitTrouble != ""
}

// want schedules the target's work now. It does not retry failed values while
// there is a good file, since the service would then start with them.
func (t *target) want(ready bool) {
	t.upkeep.due = time.Now()
	if t.upkeep.failure != nil {
		t.upkeep.failure = new(*t.upkeep.failure) // it may be shared
		t.upkeep.failure.retryAt = time.Now()
	}
	if !ready && t.change.failure != nil {
		t.change.due = time.Now()
	}
}

// finish takes in a job's result, and the record that it has led to.
func (t *target) finish(j *job, record *ledger.Record, log *slog.Logger) {
	before := t.report()
	if j.stands && j.isChange && t.next == j.values && j.values != t.record.Values {
		t.takenBack = false
	}
	t.record, t.paths, t.unvalidated, t.onTrial = record, record.Paths(), false, false
	t.inPlace = nil
	latest := j.isChange && t.next == j.values
	switch {
	case j.held:
		if latest && t.config == j.config {
			t.missed = joinRevisions(t.missed, t.revisions)
			t.pending, t.unapproved = pending{}, j.values
			t.withheld = finding{wire.Held, "the node requires approval, and " + j.failure.reason}
		}
	case j.waitsForPartner(): // it stays due, and waitForPartners decides whether it must go on waiting
	case j.retracts && !j.stands:
		if t.mustRetract() {
			t.retraction.failed(j.failure)
		}
		if j.reloadFailure != nil {
			t.upkeep.failed(j.reloadFailure)
		}
	case j.isChange && j.failure != nil && !j.stands:
		if latest && t.config == j.config {
			t.changeFailed(j)
		}
		if j.reloadFailure != nil {
			t.upkeep.failed(j.reloadFailure)
		}
	case j.failure != nil:
		t.upkeep.failed(j.failure)
	case record.ReloadOwed && t.upkeep.failure != nil:
		t.found, t.upkeep.due = j.found, t.upkeep.failure.retryAt
	default:
		t.found, t.upkeep.failure, t.upkeep.failures = j.found, nil, 0
	}
	if latest && j.stands {
		t.pending = pending{}
	}
	if j.retracts && j.stands {
		t.retraction = task{}
	}
	t.reconsider()
	if t.report().State != wire.Applying {
		t.retrying = ""
	}
	t.logOutcome(j, before, log)
}

func (t *target) changeFailed(j *job) {
	t.alone = j.mixed && j.wasDue
	switch {
	case t.alone:
		t.change.due = time.Now()
	case j.wasDue:
		if t.lost != nil && t.change.failures > 0 {
			t.offered = wire.Stamp{} // so that the hub sends them again
		}
		t.change.failed(j.failure)
	}
}

func (t *target) logOutcome(j *job, before wire.TargetReport, log *slog.Logger) {
	switch after := t.report(); {
	case j.held:
		log.Warn("held", "target", t.name, "reason", j.failure.reason)
	case j.waitsForPartner():
	case j.failure != nil && !after.Equal(before):
		log.Warn("apply failed", "target", t.name, "reason", j.failure.reason)
	case j.failure == nil && j.retracts:
		log.Info("took back its files", "target", t.name)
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
	if t.mustRetract() {
		return t.retraction.failure
	}
	return t.upkeep.failure
}

func (t *target) report() wire.TargetReport {
	c := t.config
	r := wire.TargetReport{
		Name: t.name, Selectors: c.Secrets, Offered: t.offered, Observe: c.Observe,
		RequireApproval: *c.RequireApproval, Hooks: t.hooks, Format: string(c.Format), Paused: c.Paused,
		Folder: c.Format == render.Directory && !c.Observe && (t.record.Folder || len(t.inherited) > 0),
	}
	r.UnitFailed = t.unitTrouble != "" && !t.onTrial && t.found.state != wire.Applying
	if c.Observe || !t.record.Observed {
		r.Written = t.record.Stamp
	}
	if t.compared != nil && t.compared.note == r.Offered && t.compared.written == r.Written {
		r.Compared = t.compared.Comparison
	}
	switch f := t.failure(); {
	case t.mustRetract() && f == nil:
		r.State = wire.Applying
	case t.withheld.state != "" && !t.mustRetract():
		r.State, r.Reason = t.withheld.state, t.withheld.reason
		r.Drifted = t.found.state == wire.Drifted && r.State != wire.Blocked
	case t.awaits != "":
		r.State, r.Reason = wire.Waiting, waitsForPartner(t.awaits)
	case f != nil:
		r.State, r.Reason = wire.Failed, f.reason
	case t.next != nil || t.onTrial:
		r.State = wire.Applying
	case t.offered == wire.Stamp{}:
		r.State = wire.Waiting
	case r.UnitFailed:
		r.State, r.Reason = wire.Failed, t.unitTrouble
	default:
		r.State, r.Reason = t.found.state, t.found.reason
	}
	if r.State == wire.Applying && t.retrying != "" {
		r.Reason = wire.Printable("trying again after: " + t.retrying)
	}
	return r
}
