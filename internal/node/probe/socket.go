package probe

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"postern/internal/durable"
	"postern/internal/safepath"
)

var (
	errPlantedLink = errors.New("address not allowed: " +
		"the socket's path has a link that another user could have planted")
	errHardLink = unmeasured("address not allowed: the socket has a hard link that another user could have made")
	errNoProc   = unmeasured("the node needs /proc to connect to a socket")
)

// dialSocket connects to the socket at a clean path. It connects through a
// descriptor, so that the path cannot come to mean another socket once it is checked.
func dialSocket(ctx context.Context, path string, allow Allowlist, deadline time.Time) (net.Conn, error) {
	if !allow.allowsSocket(path) {
		return nil, allow.lacks(path)
	}
	socket, err := openSocket(path)
	if errors.Is(err, errPlantedLink) {
		// Any user's link is safe if the socket that it leads to is itself on the list.
		if actual, failed := filepath.EvalSymlinks(path); failed == nil && allow.allowsSocket(actual) {
			socket, err = openSocket(actual)
		}
	}
	if errors.Is(err, errPlantedLink) {
		return nil, unmeasured(err.Error() + ": add the real path to " + allow.keyName() + " in node.toml")
	}
	if err != nil {
		return nil, err
	}
	defer socket.close()
	return (&net.Dialer{Deadline: deadline}).DialContext(ctx, "unix", socket.procPath())
}

// handle is a file that is open with O_PATH, which takes no permission on the file itself.
type handle struct {
	fd   int
	stat unix.Stat_t
}

func openHandle(dir int, name string) (*handle, error) {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	h := &handle{fd: fd}
	if err := unix.Fstat(fd, &h.stat); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

func (h *handle) close()              { _ = unix.Close(h.fd) }
func (h *handle) is(kind uint32) bool { return h.stat.Mode&unix.S_IFMT == kind }
func (h *handle) procPath() string    { return "/proc/self/fd/" + strconv.Itoa(h.fd) }

// openSocket follows only links that no other user could have planted.
func openSocket(path string) (*handle, error) {
	const maxLinks = 40
	for range maxLinks {
		socket, link, err := openWithoutLinks(path)
		if link == "" {
			return socket, err
		}
		destination, err := followLink(link)
		if err != nil {
			return nil, err
		}
		path = filepath.Join(destination, path[len(link):])
	}
	return nil, errPlantedLink
}

// openWithoutLinks opens a clean path, or returns as much of it as names the first link.
func openWithoutLinks(path string) (socket *handle, link string, err error) {
	dir, err := openHandle(unix.AT_FDCWD, "/")
	if err != nil {
		return nil, "", err
	}
	defer func() { dir.close() }()
	for rest := path[1:]; ; {
		name, below, isDir := strings.Cut(rest, "/")
		next, err := openHandle(dir.fd, name)
		switch {
		case err != nil:
			return nil, "", err
		case next.is(unix.S_IFLNK):
			next.close()
			return nil, path[:len(path)-len(rest)+len(name)], nil
		case isDir:
			dir.close()
			dir, rest = next, below
			continue
		}
		if err := checkHardLinks(dir, next); err != nil {
			next.close()
			return nil, "", err
		}
		return next, "", nil
	}
}

// followLink returns the real path of what a link leads to, if safepath trusts it.
func followLink(link string) (string, error) {
	resolver := safepath.Resolver{Disk: durable.OS{}}
	var stat unix.Stat_t
	if unix.Stat(link, &stat) == nil {
		resolver.Owner = int(stat.Uid) // a server's socket is its own, also in /tmp
	}
	dir, err := resolver.Dir(link)
	if err == nil {
		defer dir.Close()
		return dir.Path(""), nil
	}
	// The resolver ends by opening its destination to list it. That fails for a
	// socket, and for a folder that may only be searched, but the error has the path.
	failed, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !ok:
		return "", errPlantedLink
	case errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.EACCES):
		return failed.Path, nil
	default:
		return "", err
	}
}

// checkHardLinks refuses a socket that has another name, unless only root or
// the socket's owner can have put it in dir.
func checkHardLinks(dir, socket *handle) error {
	// Read the name after the link count. If our name was removed to lower the count, it now ends in "(deleted)".
	name, err := os.Readlink(socket.procPath())
	if err != nil {
		return errNoProc
	}
	guarded := dir.stat.Mode&0o022 == 0 && (dir.stat.Uid == 0 || dir.stat.Uid == socket.stat.Uid)
	switch {
	case guarded || !socket.is(unix.S_IFSOCK):
		return nil
	case socket.stat.Nlink > 1:
		return errHardLink
	case strings.HasSuffix(name, " (deleted)"):
		return unix.ENOENT
	default:
		return nil
	}
}
