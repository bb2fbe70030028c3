package ledger

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"syscall"

	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/render"
	"postern/internal/safepath"
	"postern/internal/wire"
)

// Leftover is some files that Postern wrote and no longer updates.
type Leftover struct {
	wire.Leftover
	Paths []string `json:"paths"`

	record string
}

// Survey is what has become of the leftovers.
type Survey struct {
	Leftovers []Leftover
	// Inherited has, by target, the leftover files at its path.
	Inherited map[string][]string
	// Deleted has the files that were deleted because of on_remove. A frozen ledger only lists them.
	Deleted []Leftover
}

// heirs finds the target that now has the path of a leftover file.
type heirs struct{ files, folders map[string]*config.Target }

func heirsAmong(targets []config.Target) heirs {
	h := heirs{map[string]*config.Target{}, map[string]*config.Target{}}
	for i := range targets {
		place := h.files
		if targets[i].Format == render.Directory {
			place = h.folders
		}
		place[safepath.Real(targets[i].Path)] = &targets[i]
	}
	return h
}

func (h heirs) of(r *Record, path string) *config.Target {
	if r.Folder {
		return cmp.Or(h.files[path], h.folders[filepath.Dir(path)])
	}
	return h.files[path]
}

// SurveyOptions is what a Survey must know of the node.
type SurveyOptions struct {
	Targets []config.Target
	// Busy has the targets that may be about to write new values.
	Busy map[string]bool
	// Deletes makes the survey carry out on_remove = "delete".
	Deletes bool
}

// Survey forgets the leftovers that are gone, deletes those that on_remove says to, and lists
// the rest. A file at a target's path is left to that target, unless it holds what was withdrawn
// and the target has nothing to put in its place.
func (l *Ledger) Survey(o SurveyOptions) (s Survey, err error) {
	var h heirs
	s.Inherited = map[string][]string{}
	for _, name := range l.names() {
		r := l.records[name]
		if r.Left == nil {
			continue
		}
		if h.files == nil {
			h = heirsAmong(o.Targets)
		}
		var listed, doomed []string
		// A path that the config no longer has may be another program's by now, so an edited file there is kept.
		// On a revoked node, or at a path that a target still writes, it is deleted all the same.
		evenIfEdited := r.Left.Cause == Revoked
		for _, path := range r.Paths() {
			heir := h.of(r, path)
			if heir != nil {
				s.Inherited[heir.Name] = append(s.Inherited[heir.Name], path)
			}
			switch writes := heir != nil && heir.Source == "" && !heir.Observe; {
			case heir != nil && heir.Observe && r.Left.Cause == Withdrawn && l.isAsWritten(path, r.Files[path]):
				listed = append(listed, path) // a target that observes deletes nothing
			case heir != nil && (!writes || r.Left.Cause != Withdrawn || o.Busy[heir.Name]):
				// The file is that target's to deal with.
			case o.Deletes && (writes && heir.OnRemove == config.Delete || heir == nil && r.DeleteOnRemove):
				doomed = append(doomed, path)
				evenIfEdited = evenIfEdited || writes
			default:
				listed = append(listed, path)
			}
		}
		kept := map[string]string{}
		if deleted := l.deleteFiles(name, doomed, evenIfEdited, l.frozen, kept); len(deleted) > 0 {
			s.Deleted = append(s.Deleted, describe(name, r, deleted, nil))
			l.forget(name, deleted)
		}
		listed = l.existing(name, append(listed, slices.Sorted(maps.Keys(kept))...))
		if len(listed) > 0 {
			s.Leftovers = append(s.Leftovers, describe(name, r, listed, kept))
		}
	}
	return s, l.save()
}

func (l *Ledger) isAsWritten(path string, written File) (same bool) {
	err := l.inDir(filepath.Dir(path), written.UID, func(dir *durable.Dir) error {
		found, err := l.Examine(dir, filepath.Base(path))
		same = l.isOurs(found, written.Digest)
		return err
	})
	return same && err == nil
}

func describe(name string, r *Record, paths []string, kept map[string]string) Leftover {
	where, reason := paths[0], reasons[r.Left.Cause]
	if why := kept[paths[len(paths)-1]]; why != "" {
		reason += ", and it was not deleted: " + why
	}
	if len(paths) > 1 {
		where = filepath.Dir(where)
	}
	return Leftover{wire.Leftover{
		Target: r.Left.Target, Path: where, Files: len(paths),
		Selectors: r.Origin.Selectors, Sent: r.Origin.Sent, Reason: reason,
	}, paths, name}
}

// existing forgets those of a record's files that are gone, and returns the others.
func (l *Ledger) existing(name string, paths []string) (present []string) {
	var gone []string
	for _, path := range paths {
		found := false
		err := l.inDir(filepath.Dir(path), l.records[name].Files[path].UID, func(dir *durable.Dir) error {
			_, err := dir.Stat(filepath.Base(path))
			found = !errors.Is(err, fs.ErrNotExist)
			return nil
		})
		if found || err != nil {
			present = append(present, path)
		} else {
			gone = append(gone, path)
		}
	}
	l.forget(name, gone)
	return present
}

// forget takes files out of a record of leftovers.
func (l *Ledger) forget(name string, paths []string) {
	if len(paths) == 0 {
		return
	}
	r := l.records[name]
	files := maps.Clone(r.Files)
	for _, path := range paths {
		delete(files, path)
	}
	l.setFiles(name, files)
	// The target's stamp described those files. Once the target has nothing left, it must report no stamp.
	target := r.Left.Target
	owner := l.records[target]
	if len(files) == 0 && owner != nil && owner.Values == nil && len(owner.Files) == 0 && !l.active[target] {
		l.set(target, &Record{Approvals: owner.Approvals, DeleteOnRemove: owner.DeleteOnRemove, Folder: owner.Folder})
	}
}

var (
	errChanged    = errors.New("something else has changed it")
	errNotWritten = errors.New("it may be the only copy of a file that Postern did not write")
)

// deleteFiles deletes some of a record's leftover files, with the copies of their
// earlier edits, and returns them. For each other file, it puts the reason into kept.
func (l *Ledger) deleteFiles(
	name string, paths []string, evenIfEdited, dryRun bool, kept map[string]string,
) (deleted []string) {
	for _, path := range paths {
		if l.records[name].Left.Cause == Copied && !evenIfEdited {
			kept[path] = errNotWritten.Error()
			continue
		}
		written := l.records[name].Files[path]
		err := l.inDir(filepath.Dir(path), written.UID, func(dir *durable.Dir) error {
			found, err := l.Examine(dir, filepath.Base(path))
			if errors.Is(err, syscall.ELOOP) {
				err = errChanged // a link has taken its place
			}
			if !evenIfEdited && !errors.Is(err, fs.ErrNotExist) && (err != nil || !l.isOurs(found, written.Digest)) {
				return cmp.Or(err, errChanged)
			}
			if dryRun {
				return nil
			}
			return errors.Join(dir.Remove(filepath.Base(path)), dir.Sync())
		})
		for _, c := range l.copiesOf(path) {
			if err == nil && c.Edited != nil && !dryRun {
				err = l.deleteCopy(path, c)
			}
		}
		if err != nil {
			kept[path] = err.Error()
			continue
		}
		deleted = append(deleted, path)
		if !dryRun {
			l.Log.Info("deleted a leftover file", "path", path)
		}
	}
	return deleted
}
