package ledger

import (
	"errors"
	"fmt"
	"maps"

	"postern/internal/durable"
	"postern/internal/safepath"
	"postern/internal/secret"
	"postern/internal/wire"
)

// Before is what was at a file's path until Postern first wrote there. The zero
// value is not known, as for a file from an older version of the node.
type Before struct {
	Absent bool `json:"absent,omitempty"`
	// Digest is of the operator's own file. It is zero after a restart, if the target has no cache.
	Digest wire.Digest    `json:"digest,omitzero"`
	Access durable.Access `json:"access,omitzero"`
}

// BeforeOf returns the Before of a path, given what Postern last wrote there and what is there now. Either may be nil.
func BeforeOf(last *File, existing *Found) Before {
	switch {
	case last != nil:
		return last.Before
	case existing == nil:
		return Before{Absent: true}
	}
	return Before{Digest: existing.Digest, Access: existing.Access}
}

// FilesOf returns the files that a target's stamp describes: its own, and those that a withdrawal has made leftovers.
func (l *Ledger) FilesOf(target string) map[string]File {
	files := map[string]File{}
	for name, r := range l.records {
		if name == target || r.wasWithdrawnFrom(target) {
			maps.Copy(files, r.Files)
		}
	}
	return files
}

// forgetWithdrawn deletes the records of the leftovers that withdrawals have made of a target's files.
func (l *Ledger) forgetWithdrawn(target string) {
	for _, name := range l.names() {
		if l.records[name].wasWithdrawnFrom(target) {
			l.set(name, nil)
		}
	}
}

func (r *Record) wasWithdrawnFrom(target string) bool {
	return r.Left != nil && *r.Left == Left{target, Withdrawn}
}

// ReadBefore returns the content of the operator's own file, which the caller clears. A copy
// from which a withdrawn value was blanked out is no longer that file, and is not used.
func (l *Ledger) ReadBefore(folder *durable.Dir, name string, before Before) (content secret.Value, err error) {
	// No copy is made of a file whose content Postern leaves as it is.
	content, _, err = safepath.ReadIn(folder, name)
	if l.Digest(content) == before.Digest {
		return content, nil
	}
	content.Clear()
	path := folder.Path(name)
	for _, c := range l.copiesOf(path) {
		err = errors.Join(err, l.withCopy(c, func(dir *durable.Dir) (err error) {
			content, _, err = safepath.ReadIn(dir, c.Name)
			return err
		}))
		if l.Digest(content) == before.Digest {
			return content, nil
		}
		content.Clear()
	}
	missing := fmt.Errorf("%s stays, for want of a copy from before Postern wrote it: "+
		"remove or replace it by hand", path)
	return secret.Value{}, errors.Join(missing, err)
}
