package ledger

import (
	"path/filepath"
	"slices"

	"postern/internal/durable"
	"postern/internal/names"
	"postern/internal/wire"
)

// doubt says which secrets the copy of an operator's own file may hold in a form that the node
// cannot find: an older version, an escaped value or a very short one. Such a copy is not Postern's
// to delete. So when one of those secrets is withdrawn, the copy is listed as a leftover file.
type doubt struct {
	Target string `json:"target"`
	// Origin has no names. Every name that its selectors match counts, also one that is set later.
	Origin Origin `json:"origin"`
	// Found is the secrets whose values were found in the copy. Those are blanked out instead.
	Found []string `json:"found,omitempty"`
}

// newDoubt takes the quotes that were found in the file, or nil.
func newDoubt(target string, origin Origin, quotes *Quotes) *doubt {
	d := &doubt{Target: target, Origin: Origin{Selectors: origin.Selectors, Sent: origin.Sent}}
	if quotes != nil {
		for _, place := range quotes.Places {
			d.Found = append(d.Found, place.Secret)
		}
		d.Found = slices.Compact(d.Found)
	}
	return d
}

// reachesUnfound reports whether a withdrawal is of a secret that o selects, and that is not among found.
func (w withdrawn) reachesUnfound(o Origin, found []string) bool {
	isUnfound := func(item wire.Withdrawal) bool {
		return item.Reaches(o.Sent) && !slices.Contains(found, string(item.Selector))
	}
	return slices.ContainsFunc(o.Selectors, func(selector names.Selector) bool {
		if name, wildcard := selector.Split(); !wildcard {
			return w.reachesSecret(o, name) && !slices.Contains(found, name)
		}
		return slices.ContainsFunc(w.byFolder[selector], isUnfound)
	})
}

// listIfDoubted makes c, a copy of the file at path, a leftover if it may hold a withdrawn value.
func (l *Ledger) listIfDoubted(path string, c *fileCopy, w withdrawn) error {
	origin := c.Doubt.Origin
	// The target may have been given more secrets since the copy was made.
	if file, r := l.Written(c.Doubt.Target, path); r != nil {
		origin = origin.union(r.Origin.Narrow(file.Secret))
		origin.Names = nil
	}
	if !w.reachesUnfound(origin, c.Doubt.Found) {
		return nil
	}
	folder := c.Dir
	if folder == "" {
		folder = l.State.Path(replacedFolder)
	}
	files := map[string]File{filepath.Join(folder, c.Name): {Access: durable.Access{UID: c.Owner}}}
	l.addLeftovers(&Record{Origin: origin}, c.Doubt.Target, Copied, files)
	if err := l.save(); err != nil {
		return err
	}
	c.Doubt = nil
	return l.saveCopies(path, l.copiesOf(path))
}

// release hands a leftover file to the operator. The node still remembers which secrets it wrote
// there, for the day when a target replaces the file and so makes a copy of it. It keeps no digest,
// which would help to guess those values, and knows the file by its signed time.
func (l *Ledger) release(r *Record, path string) error {
	if r.Left.Cause == Copied {
		return nil
	}
	written := r.Files[path]
	// A file whose time cannot be signed counts as edited, so its copy is listed and not deleted.
	_ = l.inDir(filepath.Dir(path), written.UID, func(dir *durable.Dir) error {
		found, err := l.Examine(dir, filepath.Base(path))
		if err == nil && l.isOurs(found, written.Digest) {
			l.SignTime(dir, filepath.Base(path), found)
		}
		return err
	})
	return l.saveList(&copyList{listFormat, path, l.copiesOf(path), new(r.Origin.Narrow(written.Secret))})
}
