// Package safepath opens a target's directory without letting another user
// steer it. It walks one component at a time, and follows only those links that
// nobody but root or this process's user could have put there.
package safepath

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"postern/internal/durable"
)

// Resolver resolves absolute paths.
type Resolver struct {
	Disk durable.Disk
	// Create makes missing directories, with mode 0755.
	Create bool
	// Owner is one more user whose files are expected in places such as /tmp.
	Owner int
}

// File opens the directory that holds the file at path, which need not exist,
// and returns the file's name in it.
func (r Resolver) File(path string) (*durable.Dir, string, error) { return r.resolve(path, true) }

// Dir opens the directory at path.
func (r Resolver) Dir(path string) (*durable.Dir, error) {
	dir, _, err := r.resolve(path, false)
	return dir, err
}

const maxLinks = 40

// place is an entry that the walk has reached.
type place struct {
	fd   int
	path string
	stat unix.Stat_t
	// settled is whether no other user could have put it at its path.
	settled bool
}

func ours(uid uint32) bool { return uid == 0 || int(uid) == os.Geteuid() }

// shared reports whether other users can add entries. A group that is root's,
// or the user's private one, holds no others.
func (p *place) shared() bool {
	ownGroup := p.stat.Gid == 0 || int(p.stat.Gid) == os.Getegid() && os.Getegid() == os.Geteuid()
	return !ours(p.stat.Uid) || p.stat.Mode&0o002 != 0 || p.stat.Mode&0o020 != 0 && !ownGroup
}

func (p *place) enter(name string) (*place, error) {
	next := &place{path: filepath.Join(p.path, name)}
	var err error
	if next.fd, err = unix.Openat(p.fd, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err != nil {
		return nil, &os.PathError{Op: "open", Path: next.path, Err: err}
	}
	if err := unix.Fstat(next.fd, &next.stat); err != nil {
		next.close()
		return nil, &os.PathError{Op: "stat", Path: next.path, Err: err}
	}
	// In a sticky directory others can add entries, but not move ours.
	kept := p.stat.Mode&unix.S_ISVTX != 0 && ours(p.stat.Uid) && ours(next.stat.Uid) && (!next.is(unix.S_IFLNK) || next.stat.Nlink == 1)
	next.settled = name == "/" || p.settled && (!p.shared() || kept)
	return next, nil
}

func (p *place) is(kind uint32) bool { return p.stat.Mode&unix.S_IFMT == kind }

func (p *place) close() {
	if p.fd >= 0 { // a walk starts from nowhere
		_ = unix.Close(p.fd)
	}
}

func (p *place) open(disk durable.Disk) (*durable.Dir, error) {
	fd, err := unix.Openat(p.fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: p.path, Err: err}
	}
	return durable.NewDir(disk, os.NewFile(uintptr(fd), p.path)), nil
}

func split(path string) []string {
	parts := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	if filepath.IsAbs(path) {
		return append([]string{"/"}, parts...)
	}
	return parts
}

func (r Resolver) resolve(path string, toFile bool) (*durable.Dir, string, error) {
	at := &place{fd: -1}
	defer func() { at.close() }()
	for parts, links := split(path), 0; len(parts) > 0; {
		name := parts[0]
		parts = parts[1:]
		isFile := toFile && len(parts) == 0
		next, err := r.step(at, name, isFile)
		switch {
		case isFile && errors.Is(err, os.ErrNotExist):
		case err != nil:
			return nil, "", err
		case next.is(unix.S_IFLNK):
			destination, err := follow(next)
			if links++; err == nil && links > maxLinks {
				err = &os.PathError{Op: "open", Path: path, Err: unix.ELOOP}
			}
			if err != nil {
				return nil, "", err
			}
			parts = append(split(destination), parts...)
			continue
		case isFile:
			next.close()
		default:
			at.close()
			at = next
			continue
		}
		dir, err := at.open(r.Disk)
		return dir, name, err
	}
	dir, err := at.open(r.Disk)
	return dir, "", err
}

func (r Resolver) step(at *place, name string, isFile bool) (*place, error) {
	next, err := at.enter(name)
	if r.Create && !isFile && errors.Is(err, os.ErrNotExist) {
		if err = r.makeDir(at, name); err == nil {
			next, err = at.enter(name)
		}
	}
	if err != nil {
		return nil, err
	}
	if name == "/" {
		next.path = name
		return next, nil
	}
	// A stranger who got there first would otherwise own the secret's file.
	if at.stat.Mode&0o002 != 0 && !ours(next.stat.Uid) && int(next.stat.Uid) != r.Owner {
		next.close()
		return nil, fmt.Errorf("%s belongs to user %d, in a directory where anyone can write: remove it, or set `owner`", next.path, next.stat.Uid)
	}
	return next, nil
}

// follow reads and closes a link.
func follow(link *place) (string, error) {
	defer link.close()
	if !link.settled || !ours(link.stat.Uid) {
		return "", fmt.Errorf("%s is a link that another user could have planted: remove it, or configure the real path", link.path)
	}
	buffer := make([]byte, unix.PathMax)
	size, err := unix.Readlinkat(link.fd, "", buffer)
	if err != nil {
		return "", &os.PathError{Op: "readlink", Path: link.path, Err: err}
	}
	return string(buffer[:size]), nil
}

func (r Resolver) makeDir(at *place, name string) error {
	parent, err := at.open(r.Disk)
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := unix.Mkdirat(at.fd, name, 0o755); err != nil {
		return &os.PathError{Op: "mkdir", Path: parent.Path(name), Err: err}
	}
	// The service's umask would hide the files from their owner.
	made, err := parent.Open(name, os.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer made.Close()
	info, err := made.Stat()
	if err != nil {
		return err
	}
	return errors.Join(made.Chmod(info.Mode()&os.ModeSetgid|0o755), parent.Sync())
}
