package apply

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"postern/internal/durable"
	"postern/internal/names"
	"postern/internal/node/config"
	"postern/internal/node/identity"
	"postern/internal/node/ledger"
	"postern/internal/render"
	"postern/internal/safepath"
	"postern/internal/wire"
)

// Preview works out what a reload with cfg would do. It is the first step of a real pass, on a
// frozen ledger, so it decides as the node does and changes nothing. id is nil before enrolment.
func Preview(cfg *config.Node, s Snapshot, id *identity.Identity) (Plan, error) {
	s = s.withWaitsUnder(cfg)
	l, err := s.Open(cfg.StateDir, id)
	if err != nil {
		return Plan{}, err
	}
	defer l.Close()
	if err := l.Follow(cfg); err != nil {
		return Plan{}, err
	}
	e := &Engine{Options: Options{Disk: l.Disk, Identity: id, Log: l.Log}, ledger: l, config: cfg, isPreview: true}
	p := &pass{Engine: e, dirs: map[string]*durable.Dir{}, files: l.FileCount()}
	plan := Plan{Targets: []TargetPlan{}}
	for i := range cfg.Targets {
		if c := &cfg.Targets[i]; c.Source == "" {
			plan.Targets = append(plan.Targets, p.preview(c, s))
		}
	}
	for _, j := range p.jobs {
		if j.failure != nil {
			p.failPartners(j)
		}
	}
	p.release()
	for i, j := range p.jobs {
		plan.Targets[i].describe(j, s.Held[j.config.Name])
		if err := p.pretend(j, plan.Targets[i]); err != nil {
			return Plan{}, err
		}
	}
	survey, err := l.Survey(ledger.SurveyOptions{Targets: cfg.Targets, Deletes: true})
	plan.Deleted, plan.Leftovers = filesOf(survey.Deleted, nil), filesOf(survey.Leftovers, s.Records)
	return plan, err
}

// preview adds the job that a reload would start for c.
func (p *pass) preview(c *config.Target, s Snapshot) TargetPlan {
	t := &target{name: c.Name, record: p.ledger.Record(c.Name), pending: pending{next: s.Pending[c.Name]}}
	t.configure(c)
	j := t.startJob(t.record.Values, false)
	plan := TargetPlan{Name: c.Name, Path: c.Path}
	switch {
	case s.Held[c.Name] != nil && !s.Held[c.Name].lastsUnder(c) && !*c.RequireApproval:
		j.values, plan.Unsent = nil, c.Secrets
	case t.next != nil:
		j = t.startJob(t.next, true)
	case !t.record.Values.Cover(c.Secrets):
		j.values = nil
		plan.Unsent = slices.DeleteFunc(slices.Clone(c.Secrets), func(selector names.Selector) bool {
			return t.record.Values.Cover([]names.Selector{selector})
		})
	}
	p.jobs = append(p.jobs, j)
	err := p.plan(j)
	if errors.Is(err, fs.ErrNotExist) && j.rendered != nil {
		j.planInNewFolder()
	} else if err != nil {
		j.failPlan(err)
	}
	plan.Files = p.filesChangedBy(j)
	j.dropPlaintext()
	return plan
}

// planInNewFolder does the planner's work where a real pass would first make a directory.
func (j *job) planInNewFolder() {
	for _, key := range slices.Sorted(maps.Keys(j.rendered)) {
		path := safepath.Real(filepath.Join(j.config.Path, key))
		j.planned.Files[path] = ledger.File{}
		change := &ledger.Change{Kind: ledger.Create, Dir: filepath.Dir(path), Name: filepath.Base(path)}
		j.changes = append(j.changes, change)
	}
	j.newContent, j.untried = len(j.changes) > 0, j.differsFromRecord()
}

func (p *pass) filesChangedBy(j *job) (files []FileChange) {
	for _, c := range j.changes {
		file := FileChange{filepath.Join(c.Dir, c.Name), FileAction(c.Kind)}
		if c.Kind == ledger.Replace {
			found, err := p.ledger.Examine(c.Folder, c.Name)
			if err == nil && found.Digest == j.planned.Files[file.Path].Digest {
				file.Action = SetAccess
			}
		}
		files = append(files, file)
	}
	return files
}

// describe fills in the outcome of a job that has been planned.
func (t *TargetPlan) describe(j *job, hold *Hold) {
	changes := len(t.Files) > 0 || j.forceReload && reloadHooks(j.config) != nil
	switch {
	case j.held, j.waitsForPartner():
		t.Outcome, t.Reason = NeedsApproval, j.failure.reason
	case j.failure != nil:
		t.Outcome, t.Reason, t.Files = Fails, j.failure.reason, nil
	case hold.lastsUnder(j.config) && !changes:
		t.Outcome, t.Reason = NeedsApproval, hold.Reason
	case t.Unsent != nil && *j.config.RequireApproval && j.record.Stamp == wire.Stamp{}:
		t.Outcome, t.Reason = NeedsApproval, "its first values need `postern approve`"
	case t.Unsent != nil:
		t.Outcome = Unknown
	case changes:
		t.Outcome = Changes
	default:
		t.Outcome = Unchanged
	}
	if j.failure != nil || t.Outcome == NeedsApproval {
		return
	}
	if t.Outcome != Unknown {
		t.Reason = j.found.reason
	}
	c, mayWrite := j.config, t.Outcome == Unknown && !j.config.Observe
	if c.Validate != nil && (mayWrite || j.untried) {
		t.Validate = c.Validate
	}
	if mayWrite || j.newContent || j.forceReload {
		t.Reload, t.ReloadUnits, t.RestartUnits = c.Reload, c.ReloadUnits, c.RestartUnits
	}
}

// pretend commits a job to the frozen ledger, which then knows what is left over.
func (p *pass) pretend(j *job, plan TargetPlan) error {
	if j.failure != nil {
		return nil
	}
	c, was := j.config, j.record.Layout
	// Whatever the values turn out to be, the files in the old place are no longer updated.
	if plan.Outcome == Unknown && was != nil {
		moves := safepath.Real(was.Path) != safepath.Real(c.Path) ||
			(was.Format == render.Directory) != (c.Format == render.Directory)
		if moves || c.Observe {
			j.planned.Files, j.planned.Stamp = nil, wire.Stamp{}
		}
	}
	if err := p.ledger.Begin(map[string][]*ledger.Change{c.Name: j.changes}); err != nil {
		return err
	}
	return p.ledger.Commit([]ledger.Outcome{{Target: c.Name, Record: j.planned, Stands: true}})
}

// filesOf lists the leftovers' files, except those that the records in before already had as leftovers.
func filesOf(leftovers []ledger.Leftover, before map[string]*ledger.Record) []LeftFile {
	known := map[string]bool{}
	for _, r := range before {
		for path := range r.Files {
			known[path] = known[path] || r.Left != nil
		}
	}
	files := []LeftFile{}
	for _, l := range leftovers {
		for _, path := range l.Paths {
			if !known[path] {
				files = append(files, LeftFile{path, l.Target, l.Reason})
			}
		}
	}
	return files
}
