package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/render"
	"postern/internal/safepath"
	"postern/internal/secret"
	"postern/internal/wire"
)

// planner compares what a job has rendered with the files.
type planner struct {
	pass    *pass
	job     *job
	config  *config.Target
	owner   ownership
	digests map[string]wire.Digest
}

// place is where one rendered file goes.
type place struct {
	safepath.Folder
	name string
	// key names the file among the rendered ones. In a directory target, secret is the secret that it contains.
	key, secret string
	// fromWildcard says that the hub chose the name, through a wildcard.
	fromWildcard bool
}

func (pl *planner) planFiles() (err error) {
	j := pl.job
	resolver := safepath.Resolver{
		Disk: pl.pass.Disk, Create: !pl.config.Observe && !pl.pass.isPreview, Owner: max(pl.owner.UID, 0),
	}
	if pl.config.Format == render.Directory {
		err = pl.planFolder(resolver)
	} else {
		var at place
		at.Folder, at.name, err = resolver.FolderOf(pl.config.Path)
		if err == nil {
			at.Folder = pl.pass.keepOpen(j, at.Folder)
			err = pl.planFile(at)
		}
	}
	createsAll := len(j.changes) > 0 && len(j.changes) == len(j.planned.Files) &&
		!slices.ContainsFunc(j.changes, func(c *ledger.Change) bool { return c.Kind != ledger.Create })
	j.first = j.first || createsAll && !pl.hasLastGoodHere()
	return err
}

// hasLastGoodHere reports whether the record has values from which files at this path can be written again.
func (pl *planner) hasLastGoodHere() bool {
	r := pl.job.record
	return r.Values != nil && len(r.Files) > 0 && (r.Layout == nil || r.Layout.Path == pl.config.Path)
}

func (pl *planner) planFolder(resolver safepath.Resolver) error {
	p, j := pl.pass, pl.job
	folder, err := resolver.Folder(pl.config.Path)
	if err != nil {
		return err
	}
	folder = p.keepOpen(j, folder)
	origins, listed := pl.config.Renderer.Origins(j.opened), pl.config.Renderer.ListedKeys()
	for _, key := range slices.Sorted(maps.Keys(j.rendered)) {
		_, isListed := slices.BinarySearch(listed, key)
		at := place{folder, key, key, origins[key], !isListed}
		stat, err := folder.Stat(key)
		isLink := err == nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK
		if isLink && at.fromWildcard {
			return fmt.Errorf("%s is a link, and a name from a wildcard follows none: remove it, or list %s in secrets",
				folder.Path(key), at.secret)
		}
		if isLink || err == nil && stat.Uid != 0 {
			if at.Folder, at.name, err = resolver.FolderOf(folder.Path(key)); err != nil {
				return err
			}
			at.Folder = p.keepOpen(j, at.Folder)
			if at.fromWildcard && at.Path(at.name) != folder.Path(key) {
				return fmt.Errorf("%s was replaced while it was being looked at", folder.Path(key))
			}
		}
		if err := pl.planFile(at); err != nil {
			return err
		}
	}
	// Only files that Postern wrote are removed when their secret goes.
	for _, path := range p.ledger.FolderFiles(pl.config.Name, folder.Path("")) {
		if _, kept := j.planned.Files[path]; !kept {
			if _, err := folder.Stat(filepath.Base(path)); err == nil {
				pl.change(ledger.Remove, place{Folder: folder, name: filepath.Base(path)})
				j.newContent, j.untried = true, true
			}
		}
	}
	j.planned.Folder = true
	return nil
}

func (pl *planner) change(kind ledger.ChangeKind, at place) *ledger.Change {
	c := ledger.NewChange(kind, at.Dir, at.name, max(pl.owner.UID, 0), pl.digests[at.key], !*pl.config.Cache)
	pl.job.changes = append(pl.job.changes, c)
	return c
}

func (pl *planner) planFile(at place) error {
	p, j, path := pl.pass, pl.job, at.Path(at.name)
	var existing *ledger.Found
	if found, err := p.ledger.Examine(at.Dir, at.name); err == nil {
		existing = &found
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var last *ledger.File
	if written, record := p.ledger.Written(pl.config.Name, path); record != nil {
		last = completeACL(written, at, existing)
	}
	access, notAdopted, err := pl.owner.forFile(at, existing, last)
	if err != nil {
		return err
	}
	sameContent := existing != nil && existing.Digest == pl.digests[at.key]
	if last != nil && (!sameContent || existing.Access != access) {
		access = pl.owner.forRewrite(access)
	}
	wanted := ledger.File{
		Digest: pl.digests[at.key], Access: access, Secret: at.secret, Before: ledger.BeforeOf(last, existing),
	}
	wanted.NotAdopted = notAdopted || last != nil && last.NotAdopted && !j.differsFromRecord()
	if wanted.NotAdopted && !pl.config.Observe {
		note := fmt.Sprintf("another user could have put %s there, so its owner and mode were not kept: "+
			"set owner, group and mode", path)
		if notAdopted {
			p.Log.Warn(note, "target", pl.config.Name)
		}
		if j.found.state == wire.Current {
			j.found.reason = wire.Printable(note)
		}
	}
	j.planned.Files[path] = wanted

	if sameContent && existing.Access == wanted.Access {
		if !*pl.config.Cache && !pl.config.Observe {
			p.ledger.SignTime(at.Dir, at.name, *existing)
		}
		return nil
	}
	if existing != nil && last != nil && !j.overwriteDrift {
		edited := existing.Digest != last.Digest && !sameContent
		if edited || withoutRoot(existing.Access) != withoutRoot(last.Access) {
			j.planned.Files[path], j.found = *last, drifted(path, edited)
			return nil
		}
	}
	if at.fromWildcard {
		if err := p.checkUnreserved(pl.config, at); err != nil {
			return err
		}
	}
	kind := ledger.Replace
	if existing == nil {
		kind = ledger.Create
	}
	c := pl.change(kind, at)
	j.toStage = append(j.toStage, newFile{c, j.rendered[at.key], access})
	if sameContent {
		return nil
	}
	if existing != nil && last == nil && !pl.config.Observe {
		c.Quotes = p.ledger.FindQuotes(at.Dir, at.name, *existing, pl.valuesIn(at), j.planned.Origin)
		c.Brings = j.planned.Origin.Narrow(at.secret)
	}
	passedBefore := last != nil && last.Digest == wanted.Digest || existing == nil && !j.differsFromRecord()
	j.newContent, j.untried = true, j.untried || !passedBefore
	return nil
}

// valuesIn is the secrets that a file is made of.
func (pl *planner) valuesIn(at place) secret.Set {
	if at.secret != "" {
		return secret.Set{at.secret: pl.job.opened[at.secret]}
	}
	return pl.job.opened
}

func drifted(path string, edited bool) finding {
	if !edited {
		path = "the owner, mode or ACL of " + path
	}
	return finding{wire.Drifted, wire.Printable(path + " was changed by something else: `postern retry` puts it back")}
}
