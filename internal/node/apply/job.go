package apply

import (
	"errors"
	"fmt"
	"io/fs"

	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/render"
	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/wire"
)

// job is one target's part in a pass.
type job struct {
	target *target // only for use under Engine.mu
	config *config.Target
	// shared has the keys of the hooks that it may share with partners.
	shared []string
	// values is nil if there are none to render. lost is set if their envelope could not be stored.
	values *ledger.Values
	lost   error
	// isChange is false for upkeep, which renders the record's own values.
	isChange bool
	// overwriteDrift replaces a drifted file, and forceReload reloads even if no file changes.
	overwriteDrift, forceReload bool
	// retracts says that it renders nothing, and restores what was there before the record's files.
	retracts bool
	// mixed says that partners with values of other revisions are in the pass.
	mixed bool
	// wasDue is false if the job is in the pass only because a partner is due.
	wasDue bool
	// requested says that `postern retry` has asked for this change.
	requested bool

	// What plan works out. The plaintext is cleared once it is staged.
	opened, rendered secret.Set
	toStage          []newFile
	changes          []*ledger.Change
	// planned is what the record will be if the job succeeds.
	planned *ledger.Record
	dirs    []string
	found   finding
	// newContent says that a service would read other bytes, and untried
	// that those bytes have never passed the hooks.
	newContent, untried bool
	// first says that no service has loaded a file of this target, so there is no good file to go back to.
	first bool

	// How the pass ended.
	record *ledger.Record
	// reloads says that its reload hooks were due.
	reloads bool
	// stands says that the files are as planned. They can be despite a
	// failure, if only the reload failed.
	stands  bool
	failure *failure
	// held says that the failure is only the lack of an approval.
	held bool
	// reloadFailure is a reload that failed with the old files back in place.
	reloadFailure *failure
}

type newFile struct {
	change  *ledger.Change
	content secret.Value
	access  durable.Access
}

func (j *job) plaintextSize() (size int) {
	for _, content := range j.rendered {
		size += content.Len()
	}
	return size
}

func (j *job) dropPlaintext() {
	j.rendered.Clear()
	j.rendered, j.toStage = nil, nil
}

// plan renders the target and compares it with its files. It writes nothing
// but missing directories.
func (p *pass) plan(j *job) (err error) {
	j.planned, j.found = new(*j.record), finding{state: wire.Current}
	j.first = j.record.NeverLoaded
	if err := errors.Join(p.ledger.Stuck(j.config.Name), j.lost); err != nil {
		return err
	}
	if j.retracts {
		return p.planRetraction(j)
	}
	c := j.config
	if !j.isChange && j.values != nil && j.record.Recipe != c.Recipe {
		c = lastGood(c, j.record)
	}
	if j.values == nil || c == nil {
		return nil
	}
	owner, err := lookUpOwnership(c)
	if err != nil {
		return err
	}
	if j.opened, err = p.ledger.OpenValues(j.values); err != nil {
		return err
	}
	defer func() {
		j.opened.Clear()
		j.opened = nil
	}()
	digests, err := p.render(j, c)
	_, j.held = errors.AsType[heldError](err)
	if err != nil {
		return err
	}
	// The same values again, such as after a restart, are no reason to undo a hand edit.
	j.overwriteDrift = j.overwriteDrift || c.OnDrift == config.Repair || j.differsFromRecord()

	err = (&planner{p, j, c, owner, digests}).planFiles()
	if c.Observe {
		j.found = finding{wire.Current, "observing: the file is as Postern would write it"}
		if len(j.changes) > 0 || errors.Is(err, fs.ErrNotExist) {
			j.found, err = finding{wire.WouldChange, "observing: Postern would write the file"}, nil
		}
		j.changes, j.newContent, j.untried = nil, false, false
		j.planned.Files, j.planned.Folder, j.planned.Content = nil, false, wire.Digest{}
	}
	return err
}

// failPlan ends a job that could not be planned.
func (j *job) failPlan(err error) {
	j.failure, j.changes = failureOf(err), nil
	j.failure.lacksApproval = j.held
	_, j.failure.keepsFirstFiles = errors.AsType[accountError](err)
}

func (j *job) waitsForPartner() bool { return !j.held && j.failure != nil && j.failure.lacksApproval }

// differsFromRecord reports whether the job has other values than the record, or another config for them.
func (j *job) differsFromRecord() bool {
	return j.record.Recipe != j.planned.Recipe || j.record.Stamp.Hash != j.planned.Stamp.Hash
}

// lastGood is c as it was when the record's files were written, so that they can be put back
// while the present config has no values, or fails. It is nil if they are no longer wanted.
func lastGood(c *config.Target, r *ledger.Record) *config.Target {
	was := r.Layout
	if was == nil || was.Path != c.Path || c.Observe || r.Observed {
		return nil
	}
	renderer, err := render.NewForNode(was.NodeName, was.Format, was.Secrets, was.Template)
	if err != nil {
		return nil
	}
	good := *c
	good.Format, good.Secrets, good.Template, good.NodeName = was.Format, was.Secrets, was.Template, was.NodeName
	good.Renderer, good.Recipe = renderer, r.Recipe
	good.Owner, good.Group, good.Mode = was.Owner, was.Group, was.Mode
	return &good
}

// render fills in j.rendered and j.planned, if the values may be written. It returns the files' digests.
func (p *pass) render(j *job, c *config.Target) (digests map[string]wire.Digest, err error) {
	proof := j.opened[seal.ApprovalField]
	defer proof.Clear()
	delete(j.opened, seal.ApprovalField)
	var content wire.Digest
	var renderErr error
	j.rendered, renderErr = c.Renderer.Render(j.opened)
	if renderErr == nil {
		digests, content = p.ledger.DigestAll(j.rendered)
	}
	// An unapproved value is held, and not failed, whatever is wrong with it.
	approvals, err := p.checkApproval(j, c, proof, content)
	if err != nil {
		return nil, err
	}
	if renderErr != nil {
		return nil, renderErr
	}
	if growth := len(j.rendered) - len(j.record.Files); growth > 0 && !c.Observe {
		if p.files+growth > maxFiles {
			return nil, fmt.Errorf("the node would have more than %d files, which is its limit", maxFiles)
		}
		p.files += growth
	}
	values, err := p.ledger.Stow(j.values, !*c.Cache)
	j.planned = &ledger.Record{
		Recipe:  c.Recipe,
		Stamp:   j.values.Push.Stamp,
		Values:  values,
		Origin:  ledger.OriginOf(j.values, j.opened),
		Content: content,
		Layout: &ledger.Layout{
			Path: c.Path, Format: c.Format, Secrets: c.Secrets, Template: c.Template, NodeName: c.NodeName,
			Owner: c.Owner, Group: c.Group, Mode: c.Mode,
		},
		Files:          map[string]ledger.File{},
		Observed:       c.Observe,
		Approvals:      approvals,
		InMemory:       !*c.Cache,
		ReloadOwed:     j.record.ReloadOwed,
		NeverLoaded:    j.record.NeverLoaded,
		DeleteOnRemove: c.OnRemove == config.Delete,
	}
	if !j.isChange {
		j.planned.Refused = j.record.Refused
	}
	j.planned.TakenBack = j.record.TakenBack && j.values == j.record.Values
	return digests, err
}

// maxFiles bounds the node's memory, which grows with each file that it keeps track of.
const maxFiles = 16384
