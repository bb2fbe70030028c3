package apply

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"postern/internal/durable"
)

// pass applies some jobs together. A job that fails drops out, and takes with
// it only those that share the failing hook, or any hook if the disk failed.
type pass struct {
	*Engine
	ctx  context.Context
	jobs []*job
	dirs map[string]*durable.Dir
}

func (p *pass) run() {
	defer p.release()
	for _, j := range p.jobs {
		if err := errors.Join(p.store.stuck(j.config.Name), p.plan(j)); err != nil {
			j.failure, j.changes = failureOf(err), nil
		}
	}
	if err := p.store.begin(p.live()); err != nil {
		for _, j := range p.changing() {
			p.fail(j, failureOf(err))
		}
	}
	p.stage()
	p.validateStaged()
	p.swap()
	p.validateInPlace()
	p.reload()
	p.commit()
}

// live returns the jobs that have not failed.
func (p *pass) live() []*job {
	return slices.DeleteFunc(slices.Clone(p.jobs), func(j *job) bool { return j.failure != nil })
}

// changing returns the live jobs that touch a file.
func (p *pass) changing() []*job {
	return slices.DeleteFunc(p.live(), func(j *job) bool { return len(j.changes) == 0 })
}

// fail drops j from the pass, and puts its old files back.
func (p *pass) fail(j *job, f *failure) {
	j.failure = f
	if err := p.store.undo(j.config.Name); err != nil {
		p.Log.Error("cannot put the old file back, and will try again", "target", j.config.Name, "error", err)
	}
}

// failToWrite is fail for a disk's error. New files that share a hook with j go
// back too, or the hook would see a new key beside an old certificate.
func (p *pass) failToWrite(j *job, f *failure) {
	p.fail(j, f)
	for _, other := range p.changing() {
		if j.newContent && other.untried && other.failure == nil && shareHook(j.config, other.config) {
			p.failToWrite(other, f)
		}
	}
}

// hold keeps dir open until the pass ends, once however many files are in it.
func (p *pass) hold(j *job, dir *durable.Dir) *durable.Dir {
	path := dir.Path("")
	if !slices.Contains(j.dirs, path) {
		j.dirs = append(j.dirs, path)
	}
	if held := p.dirs[path]; held != nil {
		_ = dir.Close()
		return held
	}
	if p.dirs == nil {
		p.dirs = map[string]*durable.Dir{}
	}
	p.dirs[path] = dir
	return dir
}

func (p *pass) release() {
	for _, dir := range p.dirs {
		_ = dir.Close()
	}
	for _, j := range p.jobs {
		j.dropPlaintext()
	}
}

func (p *pass) newChange(j *job, owner ownership, dir *durable.Dir, name string, kind changeKind) *change {
	return &change{Kind: kind, Dir: dir.Path(""), Name: name, Tag: rand.Text()[:12], Owner: max(owner.UID, 0), InMemory: !*j.config.Cache, dir: dir}
}

// stage writes the new files side by side, so that their syncs share the disk's flushes.
func (p *pass) stage() {
	jobs := p.changing()
	failures := make([][]error, len(jobs))
	var writers sync.WaitGroup
	turns, hallmark := make(chan struct{}, 16), p.store.hallmark(time.Now())
	for i, j := range jobs {
		failures[i] = make([]error, len(j.changes))
		for k, c := range j.changes {
			turns <- struct{}{}
			writers.Go(func() {
				failures[i][k] = c.stage(hallmark)
				<-turns
			})
		}
	}
	writers.Wait()
	for i, j := range jobs {
		if k := slices.IndexFunc(failures[i], func(err error) bool { return err != nil }); k >= 0 {
			p.failToWrite(j, failureOf(failures[i][k]))
		}
	}
	for _, j := range jobs {
		j.dropPlaintext() // hooks can take long
	}
}

func (p *pass) validateStaged() {
	for _, j := range p.changing() {
		if !j.untried || !validatesStaged(j.config) {
			continue
		}
		for _, c := range j.changes {
			if c.Kind == removeFile {
				continue
			}
			if _, f := validateHook(j.config, c.dir.Path(c.staged())).run(p, false); f != nil {
				p.fail(j, f)
				break
			}
		}
	}
}

// swap does all that can be done beforehand first, so that the files of one
// revision change within microseconds of each other.
func (p *pass) swap() {
	p.eachChange(func(j *job, c *change) error {
		if err := p.store.setAside(j.config.Name, c, c.dir, j.record.Files[c.dir.Path(c.Name)].Digest); err != nil {
			return err
		}
		return c.backUp()
	})
	// Backups that may be needed must be on disk before the files that they stand in for are gone.
	jobs := p.changing()
	if len(jobs) > 1 || slices.ContainsFunc(jobs, mayBeUndone) {
		p.syncDirs()
	}
	p.setUnproven(true)
	p.eachChange(func(_ *job, c *change) error { return c.swap() })
	p.syncDirs()
}

// mayBeUndone is false for one file with no hook to come: once swapped, it is good.
func mayBeUndone(j *job) bool {
	return len(j.changes) > 1 || j.config.Validate != nil || reloadHooks(j.config) != nil
}

func (p *pass) eachChange(step func(*job, *change) error) {
	for _, j := range p.changing() {
		for _, c := range j.changes {
			if j.failure != nil {
				break
			}
			if err := step(j, c); err != nil {
				p.failToWrite(j, failureOf(err))
			}
		}
	}
}

func (p *pass) syncDirs() {
	synced := map[*durable.Dir]error{}
	p.eachChange(func(_ *job, c *change) error {
		if _, done := synced[c.dir]; !done {
			synced[c.dir] = c.dir.Sync()
		}
		return synced[c.dir]
	})
}

func (p *pass) setUnproven(unproven bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, j := range p.changing() {
		j.target.unproven, j.target.paths = unproven, j.planned.paths()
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
		if _, f := g.run(p, false); f != nil {
			for _, j := range g.jobs {
				p.fail(j, f)
			}
		}
	}
	// From here a service may start: it may be the one that a reload waits for.
	p.setUnproven(false)
}

// commit makes the jobs that stand durable.
func (p *pass) commit() {
	for _, j := range p.jobs {
		if j.stands = j.stands || j.failure == nil; j.stands {
			j.record = j.planned
		}
		if j.stands && !j.isChange && len(j.changes) > 0 {
			p.pacer.spend(repairKey(j.config.Name), repairPace)
		}
	}
	if err := p.store.commit(p.jobs); err != nil {
		for _, j := range p.changing() {
			j.failure = failureOf(fmt.Errorf("the file is written, but a restart would undo it: %w", err))
		}
		return
	}
	for _, j := range p.jobs {
		for _, c := range j.changes {
			if j.stands {
				_ = c.dir.Remove(c.backup()) // settle tries again, and makes it durable
			}
		}
	}
}
