package apply

import (
	"errors"
	"io/fs"

	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/safepath"
	"postern/internal/secret"
)

// When a change is taken back, and the target had no values before it, the hub has nothing
// to send. It asks the node to leave each file as it was before Postern wrote there.

func (t *target) mustRetract() bool { return !t.retraction.due.IsZero() }

// planRetraction is plan for such a job. The hooks run as they do for any other change.
func (p *pass) planRetraction(j *job) error {
	r := j.record
	if *j.config.RequireApproval {
		return errors.New("it keeps its file, since it requires approval")
	}
	if j.config.Paused {
		return errors.New(config.WhyPaused)
	}
	j.planned = &ledger.Record{
		Approvals: r.Approvals, ReloadOwed: r.ReloadOwed, NeverLoaded: r.NeverLoaded, DeleteOnRemove: r.DeleteOnRemove,
	}
	j.rendered = secret.Set{}
	for path, written := range p.ledger.FilesOf(j.config.Name) {
		if err := p.planPutBack(j, path, written); err != nil {
			return err
		}
	}
	j.newContent, j.untried = len(j.changes) > 0, len(j.changes) > 0
	return nil
}

func (p *pass) planPutBack(j *job, path string, written ledger.File) error {
	folder, name, err := safepath.Resolver{Disk: p.Disk, Owner: written.UID}.FolderOf(path)
	var found ledger.Found
	if err == nil {
		folder = p.keepOpen(j, folder)
		found, err = p.ledger.Examine(folder.Dir, name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	before := written.Before
	if err != nil || found.Digest == before.Digest && found.Access == before.Access {
		return err
	}
	change := ledger.NewChange(ledger.Remove, folder.Dir, name, written.UID, before.Digest, !*j.config.Cache)
	if !before.Absent {
		content, err := p.ledger.ReadBefore(folder.Dir, name, before)
		switch {
		// A file that has been replaced by hand no longer contains the change.
		case err != nil && !p.ledger.IsWritten(found, written):
			return nil
		case err != nil:
			return err
		}
		change.Kind, j.rendered[path] = ledger.Replace, content
		j.toStage = append(j.toStage, newFile{change, content, withoutRoot(before.Access)})
	}
	j.changes = append(j.changes, change)
	return nil
}
