package durable

import (
	"errors"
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

// Access is a file's owner, group and permission bits. An id of -1 is the process's own.
type Access struct {
	UID  int         `json:"uid"`
	GID  int         `json:"gid"`
	Mode fs.FileMode `json:"mode"`
}

// Private is the Access of state files.
var Private = Access{UID: -1, GID: -1, Mode: 0o600}

// Public is the Access of a config, which a service's own user reads.
var Public = Access{UID: -1, GID: -1, Mode: 0o644}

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
func (d *Dir) Create(name string, data []byte, access Access) (err error) {
	file, err := d.Open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, file.Close()); err != nil {
			_ = d.Remove(name)
		}
	}()
	if err := d.disk.WriteAt(file, data, 0); err != nil {
		return err
	}
	if err := chown(file, access); err != nil {
		return err
	}
	if err := file.Chmod(access.Mode); err != nil {
		return err
	}
	return d.disk.Sync(file, false)
}

// SetTimes sets when name itself was last read and changed. It is not durable.
func (d *Dir) SetTimes(name string, to time.Time) error {
	at := unix.NsecToTimespec(to.UnixNano())
	return pathError("set the times of", d.Path(name), unix.UtimesNanoAt(fd(d.file), name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
}

// chown makes no call that would change nothing, since an unprivileged service's sandbox forbids it.
func chown(file *os.File, access Access) error {
	var stat unix.Stat_t
	err := unix.Fstat(fd(file), &stat)
	if err == nil && (access.UID < 0 || access.UID == int(stat.Uid)) && (access.GID < 0 || access.GID == int(stat.Gid)) {
		return nil
	}
	return file.Chown(access.UID, access.GID)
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
	temporary := "." + name + ".new"
	if err := d.Remove(temporary); err != nil {
		return err
	}
	if err := d.Create(temporary, data, Private); err != nil {
		return err
	}
	if err := d.Rename(temporary, name); err != nil {
		return err
	}
	return d.Sync()
}
