package apply

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"postern/internal/durable"
	"postern/internal/secret"
	"postern/internal/wire"
)

// temporaryPrefix starts the name of every staged and backup file. The dot
// keeps them out of the globs with which services include a directory.
const temporaryPrefix = ".postern-"

type changeKind string

const (
	createFile  changeKind = "create"
	replaceFile changeKind = "replace"
	removeFile  changeKind = "remove"
)

// change is one file's swap, with all that is needed to undo it after a crash.
type change struct {
	Kind changeKind `json:"kind"`
	Dir  string     `json:"dir"`
	Name string     `json:"name"`
	// Tag makes the staged and backup names unguessable.
	Tag   string `json:"tag"`
	Owner int    `json:"owner"`
	// Digest is of the new content.
	Digest   wire.Digest `json:"digest"`
	InMemory bool        `json:"in_memory,omitempty"`

	dir     *durable.Dir
	content secret.Value
	access  durable.Access
}

// staged ends as the file's name does, since validators go by the extension.
func (c *change) staged() string {
	return temporaryPrefix + c.Tag + "-new-" + c.Name[max(0, len(c.Name)-128):]
}

// backup is a second link to the old file, so it never leaves its file system.
func (c *change) backup() string { return temporaryPrefix + c.Tag + "-old" }

func (c *change) stage(hallmark time.Time) error {
	if c.Kind == removeFile {
		return nil
	}
	err := c.dir.Create(c.staged(), c.content.Expose(), c.access)
	if err == nil && c.InMemory {
		_ = c.dir.SetTimes(c.staged(), hallmark) // without it, the file is only copied aside once too often
	}
	return err
}

func (c *change) backUp() error {
	if c.Kind == createFile {
		return nil
	}
	return c.dir.Link(c.Name, c.backup())
}

func (c *change) swap() error {
	if c.Kind == removeFile {
		return c.dir.Remove(c.Name)
	}
	return c.dir.Rename(c.staged(), c.Name)
}

// undo puts the old file back, from any point between stage and swap or within
// an earlier undo. setAside is called before the file is replaced or removed.
func (c *change) undo(dir *durable.Dir, setAside func() error) error {
	present, presentErr := dir.Stat(c.Name)
	backup, backupErr := dir.Stat(c.backup())
	_, stagedErr := dir.Stat(c.staged())
	for _, err := range []error{presentErr, backupErr, stagedErr} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	var putBack func() error
	switch {
	case backupErr == nil && (presentErr != nil || present.Ino != backup.Ino):
		putBack = func() error { return dir.Rename(c.backup(), c.Name) }
	case c.Kind == createFile && stagedErr != nil && presentErr == nil:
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
	return errors.Join(c.tidy(dir), dir.Sync())
}

// tidy removes the staged and backup files.
func (c *change) tidy(dir *durable.Dir) error {
	return errors.Join(dir.Remove(c.staged()), dir.Remove(c.backup()))
}
