// Package safepath opens a target's directory so that another user cannot redirect the path. It walks one component
// at a time, and follows only links that nobody but root or this process's user could have put there.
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
	// Create makes missing directories, with mode 0755. One inside a user's own is that user's.
	Create bool
	// Owner is the user whom the file is for. Their files are expected in places such as /tmp.
	Owner int
}

// File opens the directory that holds the file at path, which need not exist,
// and returns the file's name in it.
func (r Resolver) File(path string) (*durable.Dir, string, error) {
	folder, name, err := r.FolderOf(path)
	return folder.Dir, name, err
}

// Dir opens the directory at path.
func (r Resolver) Dir(path string) (*durable.Dir, error) {
	folder, err := r.Folder(path)
	return folder.Dir, err
}

// FolderOf is File for a caller that must know who else can write there.
func (r Resolver) FolderOf(path string) (Folder, string, error) { return r.resolve(path, true) }

// Folder is Dir for such a caller.
func (r Resolver) Folder(path string) (Folder, error) {
	folder, _, err := r.resolve(path, false)
	return folder, err
}

const maxLinks = 40

// place is an entry that the walk has reached.
type place struct {
	fd   int
	path string
	stat unix.Stat_t
	// ours says that only root or this process's user could have put it at its path. trusted says the same, but
	// allows the Resolver's Owner too.
	ours, trusted bool
	hasACL        bool
}

func (p *place) enter(name string, owner trustedUsers) (*place, error) {
	next := &place{path: filepath.Join(p.path, name)}
	var err error
	if next.fd, err = unix.Openat(p.fd, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err != nil {
		return nil, &os.PathError{Op: "open", Path: next.path, Err: err}
	}
	if err := unix.Fstat(next.fd, &next.stat); err != nil {
		next.close()
		return nil, &os.PathError{Op: "stat", Path: next.path, Err: err}
	}
	next.findACL()
	next.ours = name == "/" || p.ours && p.protects(&next.stat, onlyUs)
	next.trusted = name == "/" || p.trusted && p.protects(&next.stat, owner)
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

func (r Resolver) resolve(path string, toFile bool) (Folder, string, error) {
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
			return Folder{}, "", err
		case next.is(unix.S_IFLNK):
			destination, err := follow(next)
			links++
			if err == nil && links > maxLinks {
				err = &os.PathError{Op: "open", Path: path, Err: unix.ELOOP}
			}
			if err != nil {
				return Folder{}, "", err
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
		return Folder{dir, *at, trustedUsers(r.Owner)}, name, err
	}
	dir, err := at.open(r.Disk)
	return Folder{dir, *at, trustedUsers(r.Owner)}, "", err
}

func (r Resolver) step(at *place, name string, isFile bool) (*place, error) {
	next, err := at.enter(name, trustedUsers(r.Owner))
	if r.Create && !isFile && errors.Is(err, os.ErrNotExist) {
		if err = r.makeDir(at, name); err == nil {
			next, err = at.enter(name, trustedUsers(r.Owner))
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
	if at.stat.Mode&0o002 != 0 && !trustedUsers(r.Owner).has(next.stat.Uid) {
		next.close()
		return nil, fmt.Errorf("%s belongs to user %d, in a directory where anyone can write: "+
			"remove it, or set `owner`", next.path, next.stat.Uid)
	}
	return next, nil
}

// follow reads and closes a link.
func follow(link *place) (string, error) {
	defer link.close()
	if !link.ours || !onlyUs.has(link.stat.Uid) {
		return "", fmt.Errorf("%s is a link that another user could have planted: "+
			"remove it, or configure the real path", link.path)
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
	// Whoever owns the parent may have swapped in a directory that they cannot read.
	if entries, _ := made.Readdirnames(1); len(entries) > 0 {
		return fmt.Errorf("%s was replaced while it was being made", made.Name())
	}
	err = made.Chmod(info.Mode()&os.ModeSetgid | 0o755)
	if err == nil && os.Geteuid() == 0 && at.stat.Uid != 0 {
		err = made.Chown(int(at.stat.Uid), int(at.stat.Gid))
	}
	return errors.Join(err, parent.Sync())
}
