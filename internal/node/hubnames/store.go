package hubnames

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"postern/internal/durable"
)

// Store is the directories that each hold a copy of one book. The first copy that can be read counts.
type Store []string

// Shared is written by root, and read by the firewall's loaders and by the node's
// service. So the service cannot choose whom the firewall admits. The copy in /var
// survives a reboot, and the one in /run can be written while a disk is full.
var Shared = Store{"/run/postern-hub-addresses", "/var/lib/postern-hub-addresses"}

const (
	storeFile    = "hub-addresses.json"
	storeVersion = 1
)

type stored struct {
	Version int  `json:"version"`
	Names   Book `json:"names"`
}

// Read returns an entry for each of names. A lost or damaged book admits nobody until the next lookup.
func (s Store) Read(names []Name) Book {
	if len(names) == 0 {
		return nil
	}
	for _, dir := range s {
		var content stored
		data, err := os.ReadFile(filepath.Join(dir, storeFile))
		if err == nil && durable.DecodeJSON(storeFile, data, storeVersion, &content) == nil {
			return content.Names.For(names)
		}
	}
	return Book{}.For(names)
}

// Write writes each copy that it can. It leaves an equal one alone.
func (s Store) Write(book Book, access durable.Access) error {
	data, err := json.Marshal(stored{storeVersion, book})
	if err != nil {
		return err
	}
	return s.each(func(dir *durable.Dir, name string) error {
		if isAlready(dir.Path(name), data, access) {
			return nil
		}
		unfinished := name + ".new"
		if err := dir.Remove(unfinished); err != nil {
			return err
		}
		if err := dir.Create(unfinished, data, access); err != nil {
			return err
		}
		if err := dir.Rename(unfinished, name); err != nil {
			return err
		}
		return dir.Sync()
	})
}

func isAlready(path string, data []byte, access durable.Access) bool {
	old, readErr := os.ReadFile(path)
	info, statErr := os.Stat(path)
	return readErr == nil && statErr == nil && bytes.Equal(old, data) && info.Mode().Perm() == access.Mode
}

// Forget deletes the book, so that a name which is added again much later does not admit its old address.
func (s Store) Forget() error {
	var problems []error
	for _, dir := range s {
		path := filepath.Join(dir, storeFile)
		// On a read-only disk, Remove fails even for a file that does not exist.
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, os.Remove(path))
		}
	}
	return errors.Join(problems...)
}

func (s Store) each(use func(dir *durable.Dir, name string) error) error {
	var problems []error
	for _, dir := range s {
		problems = append(problems, durable.InFolder(filepath.Join(dir, storeFile), use))
	}
	return errors.Join(problems...)
}
