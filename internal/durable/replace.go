package durable

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Replace puts a private file at an operator's path, durably and in one step.
// If it fails, what was there stays, and no temporary file is left.
func Replace(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New(path + " is not a regular file: write to stdout instead")
	}
	return InFolder(path, func(dir *Dir, name string) error {
		temporary := ".postern-" + rand.Text()
		file, err := dir.Open(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
		if err != nil {
			return err
		}
		err = errors.Join(write(file), file.Sync(), file.Close())
		if err == nil {
			err = dir.Rename(temporary, name)
		}
		if err != nil {
			return errors.Join(err, dir.Remove(temporary))
		}
		return dir.Sync()
	})
}

// InFolder calls use with the folder of an operator's path, and its name there.
func InFolder(path string, use func(dir *Dir, name string) error) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(NewDir(OS{}, folder), filepath.Base(path))
}
