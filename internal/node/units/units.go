// Package units has systemd, over D-Bus, reload and restart units and run hooks.
package units

import (
	"context"
	"errors"
	"fmt"
)

// Systemd is the system's service manager.
type Systemd struct{}

// Refresh reloads or restarts a unit, and waits for the job's result. A unit
// that is stopped stays so unless evenIfStopped: it reads the new file when it
// starts, and may be waiting for this very file. One that has failed is started.
func (Systemd) Refresh(ctx context.Context, unit string, restart, evenIfStopped bool) (acted bool, err error) {
	conn, err := connect(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	found, err := conn.ListUnitsByNamesContext(ctx, []string{unit})
	if err != nil {
		return false, err
	}
	if len(found) != 1 || found[0].LoadState == "not-found" {
		return false, errors.New("there is no such unit")
	}
	switch found[0].ActiveState {
	case "inactive", "deactivating":
		if !evenIfStopped {
			return false, nil
		}
	case "failed":
		if err := conn.ResetFailedUnitContext(ctx, unit); err != nil { // or its start limit would refuse
			return false, err
		}
	}
	enqueue := conn.ReloadOrRestartUnitContext
	if restart {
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
