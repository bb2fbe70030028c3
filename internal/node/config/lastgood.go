package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"postern/internal/durable"
	"postern/internal/safepath"
	"postern/internal/tomlfile"
)

const sourceVersion = 1

// source is all that a config was made from, and the content of the last good
// copy. It holds bytes, since JSON's strings would change text that is not UTF-8.
type source struct {
	Version int    `json:"version"`
	Config  []byte `json:"config"`
	// Templates is the text of each template_file, by the name of its target.
	Templates map[string][]byte `json:"templates"`
	// DropIns is the text of each, by its file's name.
	DropIns map[string][]byte `json:"drop_ins,omitempty"`
	// Incomplete says that some drop-in had an error, so targets may be missing.
	Incomplete bool `json:"incomplete,omitempty"`
}

func sourceOf(main tomlfile.Source, dropIns []tomlfile.Source) source {
	s := source{
		Version: sourceVersion, Config: main.Data, Templates: map[string][]byte{}, DropIns: map[string][]byte{},
	}
	for _, dropIn := range dropIns {
		s.DropIns[filepath.Base(dropIn.Path)] = dropIn.Data
	}
	return s
}

func (s source) encode() []byte {
	data, _ := json.Marshal(s) // nothing in it can fail
	return data
}

// LastGoodPath is where the last good copy of the config at path is kept. The
// state directory would not do: only the config says where that is, it may not
// be mounted when the units are derived, and its owner may not be root.
func LastGoodPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".last-good")
}

// unfinishedSuffix ends the name of a copy that is being written.
const unfinishedSuffix = ".new"

// Digest is the same for two configs only if their text and their template files are.
func (c *Node) Digest() string { return fmt.Sprintf("%x", sha256.Sum256(c.source.encode())) }

// SameText reports whether c and other differ at most in their template files.
func (c *Node) SameText(other *Node) bool {
	return bytes.Equal(c.source.Config, other.source.Config) &&
		maps.EqualFunc(c.source.DropIns, other.source.DropIns, bytes.Equal)
}

// SaveLastGood makes c the last good copy. Only this user can write it, and
// only this user and the given group can read it; -1 is no group. It leaves an
// equal copy alone, so that a full or read-only disk costs nothing.
func (c *Node) SaveLastGood(group int) error {
	if c.outline {
		return errors.New("an outline lacks its templates, so it cannot be the last good config")
	}
	data, access := c.source.encode(), durable.Access{UID: os.Geteuid(), GID: group, Mode: 0o600}
	if group >= 0 {
		access.Mode = 0o640
	}
	return durable.InFolder(LastGoodPath(c.Path), func(dir *durable.Dir, name string) error {
		old, oldAccess, err := safepath.ReadIn(dir, name)
		if group < 0 {
			oldAccess.GID = group
		}
		if err == nil && oldAccess == access && bytes.Equal(old.Expose(), data) {
			return nil
		}
		if err := dir.Remove(name + unfinishedSuffix); err != nil {
			return err
		}
		if err := dir.Create(name+unfinishedSuffix, data, access); err != nil {
			return err
		}
		if err := dir.Rename(name+unfinishedSuffix, name); err != nil {
			return errors.Join(err, dir.Remove(name+unfinishedSuffix))
		}
		return dir.Sync()
	})
}

// LoadLastGood reads the last good copy of the config at path.
func LoadLastGood(path string) (*Node, error) {
	saved, err := readLastGood(path)
	if err != nil {
		return nil, err
	}
	d := draft{
		main: tomlfile.Source{Path: path, Data: saved.Config}, lastGood: saved, fromCopy: map[string]bool{path: true},
	}
	for _, name := range slices.Sorted(maps.Keys(saved.DropIns)) {
		dropIn := tomlfile.Source{Path: filepath.Join(tomlfile.DropInFolder(path), name), Data: saved.DropIns[name]}
		d.dropIns = append(d.dropIns, dropIn)
		d.fromCopy[dropIn.Path] = true
	}
	c, err := d.build()
	if err != nil {
		return nil, err
	}
	c.source.Incomplete = saved.Incomplete
	return c, nil
}

// savedSource returns a function that reads the last good copy. A copy that cannot be read counts as none.
func savedSource(path string) func() source {
	return func() source {
		saved, err := readLastGood(path)
		if err != nil {
			return source{}
		}
		return saved
	}
}

func readLastGood(path string) (saved source, err error) {
	err = durable.InFolder(LastGoodPath(path), func(dir *durable.Dir, name string) error {
		data, access, err := safepath.ReadIn(dir, name)
		if err != nil {
			return err
		}
		if access.Mode&0o022 != 0 || !mayChangeConfig(access.UID, path) {
			return fmt.Errorf("another user could have written %s: remove it", dir.Path(name))
		}
		return durable.DecodeJSON(dir.Path(name), data.Expose(), sourceVersion, &saved)
	})
	return saved, err
}

// mayChangeConfig reports whether uid is this user, or one that could change the config at path anyway.
func mayChangeConfig(uid int, path string) bool {
	owns := func(entry string) bool {
		info, err := os.Stat(entry)
		return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == uid
	}
	return uid == 0 || uid == os.Geteuid() || owns(path) || owns(filepath.Dir(path))
}

// forgetLastGood deletes the copy of a deleted config, so that it is never used in place of a new one.
func forgetLastGood(path string) error {
	if err := os.Remove(LastGoodPath(path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
