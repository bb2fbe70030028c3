package durable

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Dir is an open directory. Its methods take plain file names and follow no
// links, so nobody can redirect them by changing the path above it.
type Dir struct {
	disk Disk
	file *os.File
}

// NewDir takes ownership of an open directory.
func NewDir(disk Disk, file *os.File) *Dir { return &Dir{disk, file} }

// Close releases the directory, and its lock.
func (d *Dir) Close() error { return d.file.Close() }

// Path is the path of name in d, for messages and other programs.
func (d *Dir) Path(name string) string { return filepath.Join(d.file.Name(), name) }

// Open opens name, which must not be a link. It does not hang on a FIFO.
func (d *Dir) Open(name string, flags int) (*os.File, error) {
	descriptor, err := unix.Openat(fd(d.file), name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, pathError("open", d.Path(name), err)
	}
	return os.NewFile(uintptr(descriptor), d.Path(name)), nil
}

// Stat describes name itself, even if it is a link.
func (d *Dir) Stat(name string) (unix.Stat_t, error) {
	var stat unix.Stat_t
	err := unix.Fstatat(fd(d.file), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return stat, pathError("stat", d.Path(name), err)
}

// Names lists the directory.
func (d *Dir) Names() ([]string, error) {
	self, err := d.Open(".", os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer self.Close()
	return self.Readdirnames(0)
}

// Create writes and syncs a file that must not exist. The file is 0600 until
// it has its final owner. Its name is durable only after Sync.
func (d *Dir) Create(name string, data []byte, access Access) error {
	return d.create(name, bytes.NewReader(data), access, nil)
}

// create takes the security label from predecessor, unless that is nil.
func (d *Dir) create(name string, content io.Reader, access Access, predecessor *os.File) (err error) {
	file, err := d.Open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, file.Close()); err != nil {
			_ = d.Remove(name)
		}
	}()
	if predecessor != nil {
		if err := copyLabels(predecessor, file); err != nil {
			return err
		}
	}
	if _, err := io.Copy(&appender{disk: d.disk, file: file}, content); err != nil {
		return err
	}
	if err := access.grant(file); err != nil {
		return err
	}
	return d.disk.Sync(file, false)
}

// appender writes a new file through a Disk.
type appender struct {
	disk Disk
	file *os.File
	size int64
}

func (a *appender) Write(data []byte) (int, error) {
	if err := a.disk.WriteAt(a.file, data, a.size); err != nil {
		return 0, err
	}
	a.size += int64(len(data))
	return len(data), nil
}

// SetTimes sets when name itself was last read and changed. It is not durable.
func (d *Dir) SetTimes(name string, to time.Time) error {
	at := unix.NsecToTimespec(to.UnixNano())
	return pathError("set the times of", d.Path(name), unix.UtimesNanoAt(fd(d.file), name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
}

// Rename replaces to with from in one step.
func (d *Dir) Rename(from, to string) error {
	return pathError("replace", d.Path(to), d.disk.Rename(d.file, from, to))
}

// Link gives the file from a second name.
func (d *Dir) Link(from, to string) error {
	return pathError("link", d.Path(from), d.disk.Link(d.file, from, to))
}

// Remove deletes a file, if it is there.
func (d *Dir) Remove(name string) error {
	err := d.disk.Unlink(d.file, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return pathError("remove", d.Path(name), err)
}

// Sync makes the names in d durable.
func (d *Dir) Sync() error { return d.disk.Sync(d.file, false) }

// WriteFile replaces a private file, durably and in one step. A name has one
// writer at a time.
func (d *Dir) WriteFile(name string, data []byte) error {
	return d.WriteFrom(name, bytes.NewReader(data))
}

func unfinished(name string) string { return "." + name + ".new" }

// RemoveFile deletes a file that WriteFile made, and what a crash left of a write to it.
func (d *Dir) RemoveFile(name string) error {
	return errors.Join(d.Remove(unfinished(name)), d.Remove(name))
}

// WriteFrom is WriteFile for content that is too large to hold.
func (d *Dir) WriteFrom(name string, content io.Reader) error {
	temporary := unfinished(name)
	if err := d.Remove(temporary); err != nil {
		return err
	}
	if err := d.create(temporary, content, Private, nil); err != nil {
		return err
	}
	if err := d.Rename(temporary, name); err != nil {
		return err
	}
	return d.Sync()
}
