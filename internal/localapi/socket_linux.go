package localapi

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// identify asks the kernel, and leaves Name empty.
func identify(conn net.Conn) (Caller, error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return Caller{}, errors.New("this API is served only on a Unix socket")
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return Caller{}, err
	}
	var peer *unix.Ucred
	var groups []int
	var optionErr, groupsErr error
	err = raw.Control(func(fd uintptr) {
		groups, groupsErr = peerGroups(fd)
		peer, optionErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(err, optionErr, groupsErr); err != nil {
		return Caller{}, fmt.Errorf("identify the caller: %w", err)
	}
	return Caller{UID: int(peer.Uid), Groups: append(groups, int(peer.Gid))}, nil
}

// withSocketAddress calls use with an address for the socket at path. It goes by way of
// the open directory, because an address holds only 107 bytes.
func withSocketAddress[T any](path string, use func(address string) (T, error)) (result T, err error) {
	dir, err := os.OpenFile(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return result, err
	}
	defer dir.Close()
	result, err = use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = &os.PathError{Op: "socket", Path: path, Err: errno}
	}
	return result, err
}

// peerGroups returns the supplementary groups that the peer had when it
// connected. They are the kernel's, so LDAP's and a unit's own count too.
func peerGroups(fd uintptr) ([]int, error) {
	for gids := make([]uint32, 64); ; {
		size := uint32(4 * len(gids))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&gids[0])), uintptr(unsafe.Pointer(&size)), 0)
		if errno == unix.ERANGE {
			gids = make([]uint32, size/4)
			continue
		}
		if errno != 0 {
			return nil, errno
		}
		groups := make([]int, size/4)
		for i := range groups {
			groups[i] = int(gids[i])
		}
		return groups, nil
	}
}
