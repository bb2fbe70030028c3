package ledger

import (
	"cmp"
	"crypto/rand"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"postern/internal/node/config"
)

// Left says which target some leftover files belonged to, and why they no longer do.
type Left struct {
	Target string `json:"target"`
	Cause  Cause  `json:"cause"`
}

// Cause is why files are left over.
type Cause string

// The causes.
const (
	Removed   Cause = "removed"
	Moved     Cause = "moved"
	Withdrawn Cause = "withdrawn"
	Revoked   Cause = "revoked"
	Copied    Cause = "copied"
)

var reasons = map[Cause]string{
	Removed:   "its target is no longer in the config",
	Moved:     "its target no longer writes there",
	Withdrawn: "it holds a secret that was purged or is no longer granted",
	Revoked:   "the node was revoked",
	Copied:    "it is the copy of a replaced file, and may hold a secret that was purged or is no longer granted",
}

// makeLeftovers moves the chosen files out of a record, into a new record of leftovers.
func (l *Ledger) makeLeftovers(name string, cause Cause, chosen func(path string, file File) bool) {
	r := l.records[name]
	kept, left := map[string]File{}, map[string]File{}
	for path, file := range r.Files {
		if chosen(path, file) {
			left[path] = file
		} else {
			kept[path] = file
		}
	}
	if len(left) > 0 {
		l.setFiles(name, kept)
		l.addLeftovers(r, cmp.Or(r.Left, &Left{Target: name}).Target, cause, left)
	}
}

func (l *Ledger) addLeftovers(from *Record, target string, cause Cause, files map[string]File) {
	maps.DeleteFunc(files, func(path string, _ File) bool {
		_, holder := l.Written("", path)
		return holder != nil // another target has taken the path over
	})
	if len(files) > 0 {
		l.set("_"+target+"-"+rand.Text()[:8], &Record{
			Left: &Left{target, cause}, Files: files, Folder: from.Folder, Origin: from.Origin,
			DeleteOnRemove: from.DeleteOnRemove, InMemory: from.InMemory,
		})
	}
}

// setFiles replaces a record's files. A record of leftovers is deleted when it has none.
func (l *Ledger) setFiles(name string, files map[string]File) {
	if r := l.records[name]; r.Left != nil && len(files) == 0 {
		l.set(name, nil)
	} else {
		l.set(name, r.with(func(r *Record) { r.Files = files }))
	}
}

// dropTarget deletes a target's record, and makes its files leftovers.
func (l *Ledger) dropTarget(target string, cause Cause) {
	l.makeLeftovers(target, cause, func(string, File) bool { return true })
	l.set(target, nil)
}

// updateLeftovers follows a target's new record. Files that it has written or removed are
// no longer leftovers, and files that it no longer writes become leftovers.
func (l *Ledger) updateLeftovers(target string, before *Record, changes []*Change) {
	removed := map[string]bool{}
	for _, c := range changes {
		removed[filepath.Join(c.Dir, c.Name)] = c.Kind == Remove
	}
	unclaimed := func(files map[string]File) map[string]File {
		rest := maps.Clone(files)
		maps.DeleteFunc(rest, func(path string, _ File) bool {
			_, written := l.records[target].Files[path]
			return written || removed[path]
		})
		return rest
	}
	for _, name := range l.names() {
		if r := l.records[name]; r.Left != nil {
			if rest := unclaimed(r.Files); len(rest) < len(r.Files) {
				l.setFiles(name, rest)
			}
		}
	}
	l.addLeftovers(before, target, Moved, unclaimed(before.Files))
}

// FolderFiles lists the files in folder that this directory target wrote, or that earlier ones left over.
func (l *Ledger) FolderFiles(target, folder string) (paths []string) {
	for name, r := range l.records {
		if !r.Folder || name != target && r.Left == nil {
			continue
		}
		for path := range r.Files {
			if filepath.Dir(path) == folder {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return paths
}

// Follow fits the records to a config. A target that has only a new name keeps its
// record, and the files of one that is gone are left over. It skips an apply that is going on.
func (l *Ledger) Follow(cfg *config.Node) (err error) {
	targets := cfg.Targets
	for _, name := range l.names() {
		r := l.records[name]
		if r.Left != nil || l.journal.Open[name] != nil {
			continue
		}
		i := slices.IndexFunc(targets, func(t config.Target) bool { return t.Source == "" && t.Name == name })
		if i < 0 && r.Layout != nil {
			i = slices.IndexFunc(targets, func(t config.Target) bool {
				return t.Source == "" && t.Path == r.Layout.Path && l.records[t.Name] == nil
			})
		}
		if i < 0 && cfg.Incomplete() { // it may be in the drop-in that is broken
			continue
		}
		if i < 0 {
			l.dropTarget(name, Removed)
			continue
		}
		if targets[i].Name != name {
			l.set(name, nil)
			l.set(targets[i].Name, r)
		}
		err = errors.Join(err, l.followPolicies(&targets[i]))
	}
	return errors.Join(err, l.save())
}

// followPolicies applies on_remove and cache, which must not wait for an apply to succeed.
func (l *Ledger) followPolicies(t *config.Target) (err error) {
	r, deletes := l.records[t.Name], t.OnRemove == config.Delete
	if r.DeleteOnRemove == deletes && (*t.Cache || r.InMemory) {
		return nil
	}
	l.set(t.Name, r.with(func(r *Record) {
		r.DeleteOnRemove, r.InMemory = deletes, r.InMemory || !*t.Cache
		if r.InMemory && r.Values != nil {
			r.Values, err = l.Stow(r.Values, true)
		}
	}))
	return err
}
