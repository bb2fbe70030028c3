package durable

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Replace puts a private file at an operator's path, durably and in one step.
// If write fails, what was there stays.
func Replace(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New(path + " is not a regular file: write to stdout instead")
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	dir, temporary := NewDir(OS{}, folder), ".postern-"+rand.Text()
	defer dir.Close()
	file, err := dir.Open(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, dir.Remove(temporary))
	}
	return errors.Join(dir.Rename(temporary, filepath.Base(path)), dir.Sync())
}
