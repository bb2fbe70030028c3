package units

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"postern/internal/secret"
)

// Filter runs a command as a hook is run, with input on its stdin and env added to its environment.
// It returns the first limit bytes of its stdout, and drops its stderr.
func Filter(ctx context.Context, argv, env []string, input secret.Value, limit int) (secret.Value, error) {
	toCommand, stdin, err := channel(true)
	if err != nil {
		return secret.Value{}, err
	}
	fromCommand, stdout, err := channel(false)
	if err != nil {
		return secret.Value{}, errors.Join(err, stdin.Close(), toCommand.Close())
	}
	defer fromCommand.Close()
	written, read := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(written)
		defer toCommand.Close()
		_, _ = toCommand.Write(input.Expose()) // a command need not read it
	}()
	output, size := make([]byte, limit), 0
	go func() {
		defer close(read)
		size, _ = io.ReadFull(fromCommand, output)
		_, _ = io.Copy(io.Discard, fromCommand)
	}()

	j := job{argv: argv, env: env, stdin: stdin, stdout: stdout}
	if hooksAreUnits() {
		err = j.runAsUnit(ctx)
	} else {
		err = j.runAsChild(ctx)
	}
	_, _ = stdin.Close(), stdout.Close()
	// A process that the command left running may still have the other ends open.
	_ = toCommand.SetWriteDeadline(time.Now())
	_ = fromCommand.SetReadDeadline(time.Now().Add(2 * time.Second))
	<-written
	<-read
	return secret.New(output[:size]), err
}

// channel returns a pipe to or from a command, or a socket pair under SELinux. Our end supports deadlines.
func channel(toCommand bool) (ours, theirs *os.File, err error) {
	if !hooksAreUnits() || !underSELinux() {
		ours, theirs, err = os.Pipe()
		if toCommand {
			return theirs, ours, err
		}
		return ours, theirs, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	_ = unix.SetNonblock(ends[0], true) // it fails only for a closed descriptor
	return os.NewFile(uintptr(ends[0]), "socket"), os.NewFile(uintptr(ends[1]), "socket"), nil
}
