package apply

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/safepath"
)

// pass applies some jobs together. A job that fails drops out, and takes only its partners with it.
type pass struct {
	*Engine
	ctx  context.Context
	jobs []*job
	// reloads are the hooks that have been run, or are about to be.
	reloads hookGroups
	dirs    map[string]*durable.Dir
	// files is how many files the node will have after the pass.
	files int
	// reserved is made when first needed.
	reserved *reserved
}

// run returns the jobs that have ended. The others go on as trials.
func (p *pass) run() []*job {
	defer p.release()
	p.planAndStage()
	p.validateStaged()
	p.swap()
	p.validateInPlace()
	p.reload()
	p.beginTrials()
	return p.conclude()
}

// live returns the jobs that have not failed.
func (p *pass) live() []*job {
	return slices.DeleteFunc(slices.Clone(p.jobs), func(j *job) bool { return j.failure != nil })
}

// changing returns the live jobs that touch a file.
func (p *pass) changing() []*job {
	return slices.DeleteFunc(p.live(), func(j *job) bool { return len(j.changes) == 0 })
}

// keepOpen keeps a folder open until the pass ends. All jobs share one handle for it.
func (p *pass) keepOpen(j *job, folder safepath.Folder) safepath.Folder {
	path := folder.Path("")
	if !slices.Contains(j.dirs, path) {
		j.dirs = append(j.dirs, path)
	}
	if open := p.dirs[path]; open != nil {
		_ = folder.Close()
		folder.Dir = open
	}
	p.dirs[path] = folder.Dir
	return folder
}

func (p *pass) release() {
	for _, dir := range p.dirs {
		_ = dir.Close()
	}
	for _, j := range p.jobs {
		for _, c := range j.changes {
			c.Folder = nil
		}
	}
}

// batchBytes limits the plaintext in memory: this much is staged at a time, whatever the size of the revision.
const batchBytes = 2 << 20

func (p *pass) planAndStage() {
	p.dirs, p.files = map[string]*durable.Dir{}, p.ledger.FileCount()
	var batch []*job
	size, untestable := 0, p.untestableRetries()
	for i, j := range p.jobs {
		p.Pulse.Beat()
		if err := p.plan(j); err != nil {
			j.failPlan(err)
		} else if f := untestable[j]; f != nil && j.untried && !j.first {
			j.failure, j.changes = f, nil
		}
		if len(j.changes) > 0 {
			batch = append(batch, j)
			size += j.plaintextSize()
		} else {
			j.dropPlaintext()
		}
		if size >= batchBytes || i == len(p.jobs)-1 {
			p.stage(batch)
			batch, size = nil, 0
		}
	}
	for _, j := range p.jobs {
		if j.failure != nil {
			p.failPartners(j)
		}
	}
}

// stage writes the new files concurrently, so that their syncs share the disk's flushes.
func (p *pass) stage(jobs []*job) {
	changes := map[string][]*ledger.Change{}
	for _, j := range jobs {
		defer j.dropPlaintext()
		changes[j.config.Name] = j.changes
		j.changes[0].Origin = j.planned.Origin
	}
	if err := p.ledger.Begin(changes); err != nil {
		for _, j := range jobs {
			p.fail(j, failureOf(err))
		}
		return
	}
	failures := make([][]error, len(jobs))
	var writers sync.WaitGroup
	turns := make(chan struct{}, 16)
	for i, j := range jobs {
		failures[i] = make([]error, len(j.toStage))
		for k, file := range j.toStage {
			turns <- struct{}{}
			p.Pulse.Beat()
			writers.Go(func() {
				failures[i][k] = p.ledger.Stage(file.change, file.content, file.access)
				<-turns
			})
		}
	}
	writers.Wait()
	for i, j := range jobs {
		if k := slices.IndexFunc(failures[i], func(err error) bool { return err != nil }); k >= 0 {
			p.fail(j, failureOf(failures[i][k]))
		}
	}
}

func (p *pass) validateStaged() {
	for _, j := range p.changing() {
		for _, c := range j.changes {
			if j.failure != nil || !j.untried || !validatesStaged(j.config) {
				break
			}
			if c.Kind == ledger.Remove {
				continue
			}
			if _, f := validateHook(j.config, c.Folder.Path(c.Staged())).run(p, false); f != nil {
				p.failTogether(f, j)
			}
		}
	}
}

// swap makes all the backups before any rename, so that the files of one
// revision change within microseconds of each other.
func (p *pass) swap() {
	p.eachChange(func(j *job, c *ledger.Change) error { return p.ledger.BackUp(j.config.Name, c) })
	// A backup that may be needed must be on disk before its file is replaced.
	jobs := p.changing()
	if len(jobs) > 1 || slices.ContainsFunc(jobs, mayBeUndone) {
		p.syncDirs()
	}
	p.setUnvalidated(true)
	p.eachChange(func(_ *job, c *ledger.Change) error { return c.Swap() })
	p.syncDirs()
}

// mayBeUndone is false for a single file with no hook, since nothing can fail after its swap.
func mayBeUndone(j *job) bool {
	return len(j.changes) > 1 || j.config.Validate != nil || reloadHooks(j.config) != nil
}

func (p *pass) eachChange(step func(*job, *ledger.Change) error) {
	for _, j := range p.changing() {
		p.Pulse.Beat()
		for _, c := range j.changes {
			if j.failure != nil {
				break
			}
			if err := step(j, c); err != nil {
				p.failTogether(failureOf(err), j)
			}
		}
	}
}

func (p *pass) syncDirs() {
	synced := map[*durable.Dir]error{}
	p.eachChange(func(_ *job, c *ledger.Change) error {
		if _, done := synced[c.Folder]; !done {
			synced[c.Folder] = c.Folder.Sync()
		}
		return synced[c.Folder]
	})
}

func (p *pass) setUnvalidated(unvalidated bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, j := range p.changing() {
		j.target.unvalidated, j.target.paths = unvalidated, j.planned.Paths()
		if !unvalidated {
			j.target.inPlace = j.planned
		}
	}
}

func (p *pass) validateInPlace() {
	var groups hookGroups
	for _, j := range p.changing() {
		if j.untried && j.config.Validate != nil && !validatesStaged(j.config) {
			groups.add(validateHook(j.config, ""), j)
		}
	}
	for _, g := range groups {
		if jobs := g.live(); len(jobs) > 0 {
			if _, f := g.run(p, false); f != nil {
				p.failTogether(f, jobs...)
			}
		}
	}
	// From here a service may start. A reload may be waiting for that very start.
	p.setUnvalidated(false)
}

// conclude makes the jobs' outcomes durable, and returns the jobs.
func (p *pass) conclude() []*job {
	outcomes := make([]ledger.Outcome, len(p.jobs))
	for i, j := range p.jobs {
		j.noteReloadOwed(p.reloads.of(j))
		j.stands = j.stands || j.failure == nil
		if j.stands {
			j.record = j.planned
		}
		if j.stands && !j.isChange && !j.retracts && len(j.changes) > 0 {
			p.pacer.spend(repairKey(j.config.Name), repairPace)
		}
		outcomes[i] = ledger.Outcome{
			Target: j.config.Name, Record: j.record, Stands: j.stands, Retracted: j.retracts && j.stands,
		}
	}
	if err := p.ledger.Commit(outcomes); err != nil {
		for _, j := range p.changing() {
			j.failure = failureOf(fmt.Errorf("the file is written, but a restart would undo it: %w", err))
		}
	}
	return p.jobs
}

func (p *pass) nodeConfig() *config.Node {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.config
}
