package localapi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// Dial connects to the socket at path.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return withSocketAddress(path, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}

// NobodyListens reports whether err, from Dial, means that no service is running.
func NobodyListens(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED)
}

// Listen opens a socket at path for this user alone. It replaces a dead
// process's socket, and nothing else.
func Listen(ctx context.Context, path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		conn, err := Dial(ctx, path)
		if err == nil {
			_ = conn.Close()
			return nil, fmt.Errorf("another process is listening on %s", path)
		}
		if NobodyListens(err) {
			_ = os.Remove(path) // if it stays, the bind below says so
		}
	}
	// Linux gives the file the socket's own mode, so it is never open to others.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var modeErr error
		err := raw.Control(func(fd uintptr) { modeErr = unix.Fchmod(int(fd), 0o600) })
		return errors.Join(err, modeErr)
	}}
	return withSocketAddress(path, func(address string) (net.Listener, error) {
		listener, err := config.Listen(ctx, "unix", address)
		if err != nil {
			return nil, err
		}
		listener.(*net.UnixListener).SetUnlinkOnClose(false)
		return ownSocket{listener, path}, nil
	})
}

type ownSocket struct {
	net.Listener
	path string
}

func (s ownSocket) Close() error {
	_ = os.Remove(s.path)
	return s.Listener.Close()
}
