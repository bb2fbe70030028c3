package appliance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"postern/internal/localapi"
	"postern/internal/systemdunit"
)

const (
	// restartTime is longer than the unit's RestartSec, so a failure from before the call has had its next try.
	restartTime = 4 * time.Second
	// answerTime is for a socket that is not systemd's, whose hub has no start to wait for.
	answerTime = 15 * time.Second
	lookEvery  = 500 * time.Millisecond
)

// Dial connects to the hub that answers on an admin socket. It waits for as long as
// systemd is starting the hub, calling slow once, and fails with the unit's last
// error if that start does. Nothing has been sent to the hub then.
func Dial(ctx context.Context, socket string, slow func()) (net.Conn, error) {
	conn, err := localapi.Dial(ctx, socket)
	if err == nil {
		if err = awaitAnswer(ctx, conn, socket, slow); err == nil {
			return conn, nil
		}
		_ = conn.Close()
	}
	if errors.Is(err, errCannotStart) || errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	// A socket that has failed is gone, and drops the connections that waited.
	_, failure := lookBehind(ctx, socket)
	return nil, cmp.Or(failure, err)
}

var errCannotStart = errors.New("the hub cannot start")

// lookBehind reports whether the socket is systemd's, and why its service is down.
func lookBehind(ctx context.Context, socket string) (activated bool, failure error) {
	unit, activated := systemdunit.ServiceForSocket(ctx, socket)
	if !activated {
		return false, nil
	}
	if failure = unit.Failure(ctx); failure != nil {
		failure = fmt.Errorf("%w: %w", errCannotStart, failure)
	}
	return true, failure
}

func awaitAnswer(ctx context.Context, conn net.Conn, socket string, slow func()) error {
	began, answered := time.Now(), make(chan error, 1)
	go func() { answered <- localapi.Greet(conn) }()
	for wait := restartTime; ; wait = lookEvery {
		select {
		case err := <-answered:
			if err != nil {
				err = fmt.Errorf("%s was closed before a hub answered: %w", socket, err)
			}
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
		switch activated, failure := lookBehind(ctx, socket); {
		case failure != nil:
			return failure
		case !activated && time.Since(began) > answerTime:
			return fmt.Errorf("%s is open, but no hub has answered on it for %s: see the hub's log", socket, answerTime)
		case wait == restartTime:
			slow()
		}
	}
}
