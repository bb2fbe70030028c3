package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/render"
	"postern/internal/safepath"
	"postern/internal/secret"
	"postern/internal/wire"
)

// job is one target's part in a pass.
type job struct {
	target *target // only for use under Engine.mu
	config *config.Target
	// values is nil if there are none to render.
	values *values
	// isChange is false for upkeep, which renders the record's own values.
	isChange, overDrift, payReload bool

	// What plan works out.
	rendered secret.Set
	changes  []*change
	// planned is the record once the changes stand.
	planned *record
	dirs    []string
	found   finding
	// newContent is whether a service would read other bytes, and untried
	// whether those bytes have yet to pass the hooks.
	newContent, untried bool

	// How the pass ended.
	record *record
	// stands is whether the files are as planned. They can be despite a
	// failure, if only their reload is owed.
	stands  bool
	failure *failure
	// held says that the failure is only the lack of an approval.
	held bool
	// reloadFailure is a reload that failed with the old files back in place.
	reloadFailure *failure
}

// dropPlaintext clears what was rendered, and frees it for the rest of the pass.
func (j *job) dropPlaintext() {
	j.rendered.Clear()
	j.rendered = nil
	for _, c := range j.changes {
		c.content = secret.Value{}
	}
}

// plan renders the target and compares it with its files. It writes nothing
// but missing directories.
func (p *pass) plan(j *job) error {
	j.planned, j.found = j.record, finding{state: wire.Current}
	if j.values == nil {
		return nil
	}
	owner, err := lookUpOwnership(j.config)
	if err != nil {
		return err
	}
	approved, err := p.render(j)
	if _, j.held = errors.AsType[heldError](err); err != nil {
		return err
	}
	j.planned = &record{
		Version: recordFormat, Node: p.Identity.ID, Recipe: j.config.Recipe, Values: j.values, inMemory: !*j.config.Cache,
		Files: map[string]fingerprint{}, ReloadOwed: j.record.ReloadOwed, Approvals: approved,
	}
	// The same values again, such as after a restart, are no reason to undo a hand edit.
	j.overDrift = j.overDrift || j.config.OnDrift == config.Repair || j.record.Recipe != j.config.Recipe || j.record.Stamp.Hash != j.values.Push.Stamp.Hash
	j.planned.Stamp = j.values.Push.Stamp

	err = p.planFiles(j, owner)
	if j.config.Observe {
		j.found = finding{wire.Current, "observing: the file is as Postern would write it"}
		if len(j.changes) > 0 || errors.Is(err, fs.ErrNotExist) {
			j.found, err = finding{wire.WouldChange, "observing: Postern would write the file"}, nil
		}
		j.changes, j.planned.Files, j.newContent, j.untried = nil, nil, false, false
	}
	return err
}

// render opens the values, checks their approval, and fills in j.rendered.
func (p *pass) render(j *job) (approved approvals, err error) {
	if p.Identity.Sealing == nil {
		return approved, fmt.Errorf("the node has no usable sealing key: %w", p.Identity.SealingErr)
	}
	opened, err := p.Identity.Sealing.OpenPush(j.values.Push)
	if err != nil {
		return approved, err
	}
	defer opened.Clear()
	if approved, err = p.checkApproval(j, opened); err == nil {
		j.rendered, err = j.config.Renderer.Render(opened)
	}
	return approved, err
}

func (p *pass) planFiles(j *job, owner ownership) error {
	resolver := safepath.Resolver{Disk: p.Disk, Create: !j.config.Observe, Owner: max(owner.UID, 0)}
	if j.config.Format != render.Directory {
		dir, name, err := resolver.File(j.config.Path)
		if err != nil {
			return err
		}
		return p.planFile(j, owner, p.hold(j, dir), name, j.rendered[""])
	}
	folder, err := resolver.Dir(j.config.Path)
	if err != nil {
		return err
	}
	folder = p.hold(j, folder)
	for _, key := range slices.Sorted(maps.Keys(j.rendered)) {
		dir, name := folder, key
		if stat, err := folder.Stat(key); err == nil && (stat.Mode&unix.S_IFMT == unix.S_IFLNK || stat.Uid != 0) {
			if dir, name, err = resolver.File(folder.Path(key)); err != nil {
				return err
			}
			dir = p.hold(j, dir)
		}
		if err := p.planFile(j, owner, dir, name, j.rendered[key]); err != nil {
			return err
		}
	}
	// Only files that Postern wrote are removed when their secret goes.
	for _, path := range j.record.paths() {
		if _, kept := j.planned.Files[path]; !kept && j.record.Folder && filepath.Dir(path) == folder.Path("") {
			if _, err := folder.Stat(filepath.Base(path)); err == nil {
				j.changes = append(j.changes, p.newChange(j, owner, folder, filepath.Base(path), removeFile))
				j.newContent, j.untried = true, true
			}
		}
	}
	j.planned.Folder = true
	return nil
}

func (p *pass) planFile(j *job, owner ownership, dir *durable.Dir, name string, content secret.Value) error {
	path := dir.Path(name)
	var existing, recorded *durable.Access
	last, wasWritten := j.record.Files[path]
	if wasWritten {
		recorded = &last.Access
	}
	present, access, err := safepath.ReadIn(dir, name)
	defer present.Clear()
	switch {
	case err == nil:
		existing = &access
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	wanted := fingerprint{p.store.digest(content, j.planned.inMemory), owner.forFile(dir, existing, recorded)}
	j.planned.Files[path] = wanted
	sameContent := existing != nil && present.Equal(content)
	if sameContent && access == wanted.Access {
		return nil
	}
	if existing != nil && wasWritten && !j.overDrift && last != (fingerprint{p.store.digest(present, j.record.inMemory), access}) {
		j.planned.Files[path] = last
		j.found = finding{wire.Drifted, wire.Printable(path + " was changed by something else: `postern retry` puts it back")}
		return nil
	}
	c := p.newChange(j, owner, dir, name, replaceFile)
	if existing == nil {
		c.Kind = createFile
	}
	c.Digest, c.content, c.access = wanted.Digest, content, wanted.Access
	j.changes = append(j.changes, c)
	if !sameContent {
		j.newContent = true
		// Content that passed before is put back whatever the hooks say now: at boot their services may not be up.
		j.untried = j.untried || last.Digest != wanted.Digest && (j.record.Stamp.Hash != j.planned.Stamp.Hash || j.record.Recipe != j.planned.Recipe || existing != nil)
	}
	return nil
}
