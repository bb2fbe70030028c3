package ledger

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"postern/internal/durable"
	"postern/internal/secret"
	"postern/internal/wire"
)

// TemporaryPrefix starts the name of every staged and backup file. The dot
// keeps them out of the globs with which services include a directory.
const TemporaryPrefix = ".postern-"

// ChangeKind is what a Change does to its file.
type ChangeKind string

// The kinds.
const (
	Create  ChangeKind = "create"
	Replace ChangeKind = "replace"
	Remove  ChangeKind = "remove"
)

// Change is one file's swap, with all that is needed to undo it after a crash.
type Change struct {
	Kind ChangeKind `json:"kind"`
	Dir  string     `json:"dir"`
	Name string     `json:"name"`
	// Tag makes the staged and backup names unguessable.
	Tag   string `json:"tag"`
	Owner int    `json:"owner"`
	// Digest is of the new content, and zero if InMemory.
	Digest   wire.Digest `json:"digest,omitzero"`
	InMemory bool        `json:"in_memory,omitempty"`
	// Origin describes the new content of all of a target's changes. Only the first change has it.
	Origin Origin `json:"origin,omitzero"`

	// Folder is Dir while a pass holds it open.
	Folder *durable.Dir `json:"-"`
	// Quotes are the places of the values in the old file, if Postern did not write that file.
	Quotes *Quotes `json:"-"`
	// Brings is the origin of the content that replaces such a file.
	Brings Origin `json:"-"`
	// known is the new content's digest, even if InMemory. It is lost at a restart.
	known wire.Digest
}

// NewChange begins a change to a file in a folder that is held open.
func NewChange(
	kind ChangeKind, folder *durable.Dir, name string, owner int, digest wire.Digest, inMemory bool,
) *Change {
	c := &Change{
		Kind: kind, Dir: folder.Path(""), Name: name, Tag: rand.Text()[:12], Owner: owner, InMemory: inMemory,
		Folder: folder, known: digest,
	}
	if !inMemory {
		c.Digest = digest
	}
	return c
}

// isNew reports whether found is the content that c brings.
func (l *Ledger) isNew(c *Change, found Found) bool {
	return c.Kind != Remove && l.isOurs(found, cmp.Or(c.known, c.Digest))
}

// ending is as much of a file's name as fits behind a prefix.
func ending(name string) string { return name[max(0, len(name)-128):] }

// Staged is the new file's name before the swap. It ends as the file's own
// does, since validators go by the extension.
func (c *Change) Staged() string { return TemporaryPrefix + c.Tag + "-new-" + ending(c.Name) }

// backup is the name of a hard link to the old file. So the old content never leaves its file system.
func (c *Change) backup() string { return TemporaryPrefix + c.Tag + "-old" }

// Stage writes the new file beside the old one. Any goroutine may call it.
func (l *Ledger) Stage(c *Change, content secret.Value, access durable.Access) error {
	err := c.Folder.CreateSuccessor(c.Staged(), c.Name, content.Expose(), access)
	if err == nil && c.InMemory {
		// If this fails, the only harm is one needless copy of the file later.
		_ = c.Folder.SetTimes(c.Staged(), l.signedTime(time.Now()))
	}
	return err
}

// BackUp prepares the swap of a target's file, so that it can be undone and loses nothing.
func (l *Ledger) BackUp(target string, c *Change) error {
	if err := l.setAside(target, c, c.Folder, nil); err != nil || c.Kind == Create {
		return err
	}
	return c.Folder.Link(c.Name, c.backup())
}

// Swap puts the new file in place.
func (c *Change) Swap() error {
	if c.Kind == Remove {
		return c.Folder.Remove(c.Name)
	}
	return c.Folder.Rename(c.Staged(), c.Name)
}

// undo puts the old file back, from any point between Stage and Swap or within
// an earlier undo. setAside is called before the file is replaced or removed.
func (c *Change) undo(dir *durable.Dir, setAside func() error) error {
	present, presentErr := dir.Stat(c.Name)
	backup, backupErr := dir.Stat(c.backup())
	_, stagedErr := dir.Stat(c.Staged())
	for _, err := range []error{presentErr, backupErr, stagedErr} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	var putBack func() error
	switch {
	case backupErr == nil && (presentErr != nil || present.Ino != backup.Ino):
		putBack = func() error { return dir.Rename(c.backup(), c.Name) }
	case c.Kind == Create && stagedErr != nil && presentErr == nil:
		putBack = func() error { return dir.Remove(c.Name) }
	}
	if putBack != nil {
		if err := setAside(); err != nil {
			return err
		}
		if err := putBack(); err != nil {
			return fmt.Errorf("put back the old file: %w", err)
		}
	}
	return c.tidy(dir)
}

// tidy removes the staged and backup files.
func (c *Change) tidy(dir *durable.Dir) error {
	return errors.Join(dir.Remove(c.Staged()), dir.Remove(c.backup()))
}
