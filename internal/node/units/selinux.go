package units

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/coreos/go-systemd/v22/dbus"
	"golang.org/x/sys/unix"
)

// Under SELinux the kernel drops a descriptor that its receiver may not use. The
// targeted policy lets neither the system bus nor systemd use a service's pipe. It
// does let systemd use a service's stream socket. So the node sends a socket, directly to
// systemd. Without SELinux a pipe is better: a script cannot open a socket as /dev/stderr.

func underSELinux() bool {
	_, err := os.Stat("/sys/fs/selinux/enforce")
	return err == nil
}

// connectDirectly uses systemd's private socket, which is root's alone.
func connectDirectly(ctx context.Context) (*dbus.Conn, error) {
	conn, err := dbus.NewSystemdConnectionContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot reach systemd: %w", err)
	}
	return conn, nil
}

// socketTo returns a socket whose data is copied to output for as long as any
// process has it open, even after the caller has closed both.
func socketTo(output *os.File) (*os.File, error) {
	duplicate, err := unix.FcntlInt(output.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	sink := os.NewFile(uintptr(duplicate), "hook output")
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(err, sink.Close())
	}
	source := os.NewFile(uintptr(ends[0]), "hook output")
	go func() {
		defer sink.Close()
		defer source.Close()
		_, _ = io.Copy(sink, source)
	}()
	return os.NewFile(uintptr(ends[1]), "hook output"), nil
}
