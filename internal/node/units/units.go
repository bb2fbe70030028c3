// Package units uses systemd, over D-Bus, to reload, restart and watch units, and to run
// hooks. Start at Systemd.Refresh and Launcher.
package units

import (
	"context"
	"errors"
	"fmt"

	"github.com/coreos/go-systemd/v22/dbus"
)

// Systemd is the system's service manager. One goroutine uses it.
type Systemd struct {
	// watching stays open, since Health is asked every few seconds.
	watching *dbus.Conn
}

// Refresh reloads or restarts a unit, and waits for the job's result. A unit
// that is stopped stays so unless evenIfStopped: it reads the new file when it
// starts, and may be waiting for this very file. One that has failed is started.
func (*Systemd) Refresh(ctx context.Context, unit string, restart, evenIfStopped bool) (acted bool, err error) {
	conn, err := connect(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	status, err := statusOf(ctx, conn, unit)
	switch {
	case err != nil:
		return false, err
	case status.LoadState == "not-found":
		return false, errors.New("there is no such unit")
	case isStopped(status) && !evenIfStopped:
		return false, nil
	case status.ActiveState == "failed", isBetweenRestarts(status), evenIfStopped && status.ActiveState == "active":
		// Otherwise its earlier starts could count towards its start limit, and this one would be refused.
		if err := conn.ResetFailedUnitContext(ctx, unit); err != nil {
			return false, err
		}
	}
	enqueue := conn.ReloadOrRestartUnitContext
	if restart || isBetweenRestarts(status) {
		enqueue = conn.RestartUnitContext
	}
	result := make(chan string, 1)
	if _, err := enqueue(ctx, unit, "replace", result); err != nil {
		return false, err
	}
	select {
	case outcome := <-result:
		if outcome != "done" {
			return true, fmt.Errorf("its job ended as %q: see `journalctl -u %s`", outcome, unit)
		}
		return true, nil
	case <-ctx.Done():
		return true, context.Cause(ctx)
	}
}

func statusOf(ctx context.Context, conn *dbus.Conn, unit string) (dbus.UnitStatus, error) {
	found, err := conn.ListUnitsByNamesContext(ctx, []string{unit})
	if err != nil || len(found) != 1 {
		return dbus.UnitStatus{LoadState: "not-found"}, err
	}
	return found[0], nil
}

func isStopped(status dbus.UnitStatus) bool {
	return status.ActiveState == "inactive" || status.ActiveState == "deactivating"
}

// isBetweenRestarts is true of a service that has died, and that Restart= will start again.
func isBetweenRestarts(status dbus.UnitStatus) bool {
	return status.SubState == "auto-restart" || status.SubState == "auto-restart-queued"
}
