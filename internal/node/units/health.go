package units

import (
	"context"
	"errors"
	"strings"

	"github.com/coreos/go-systemd/v22/dbus"
)

// Health is how a unit is doing. The zero value is one that runs, and is well.
type Health struct {
	// Failed is a unit that systemd has given up on, or is about to start again.
	Failed bool
	// Exited is a daemon that has ended by itself with no error, and that nothing will start on demand.
	Exited bool
	// Stopped is a unit that does not run and has not failed.
	Stopped bool
	// Starting is a unit whose start is queued or in progress.
	Starting bool
	// Restarts counts the automatic restarts (Restart=) since the unit was last started on purpose.
	Restarts uint32
}

// Health asks systemd how a unit is doing.
func (s *Systemd) Health(ctx context.Context, unit string) (Health, error) {
	if s.watching == nil {
		// The connection lasts as long as its context. So ctx may cancel that only while connecting.
		lasting, cancel := context.WithCancel(context.Background())
		stop := context.AfterFunc(ctx, cancel)
		conn, err := connect(lasting)
		stop()
		if err != nil {
			cancel()
			return Health{}, err
		}
		s.watching = conn
	}
	health, err := examine(ctx, s.watching, unit)
	if err != nil {
		s.Close()
	}
	return health, err
}

// Close ends the connection that Health keeps.
func (s *Systemd) Close() {
	if s.watching != nil {
		s.watching.Close()
		s.watching = nil
	}
}

func examine(ctx context.Context, conn *dbus.Conn, unit string) (Health, error) {
	status, err := statusOf(ctx, conn, unit)
	health := Health{
		Failed:  status.ActiveState == "failed" || isBetweenRestarts(status),
		Stopped: isStopped(status), Starting: status.JobType == "start",
	}
	if err != nil || health.Failed || status.LoadState != "loaded" || !strings.HasSuffix(unit, ".service") {
		return health, err
	}
	if status.ActiveState != "inactive" {
		health.Restarts, err = property[uint32](conn.GetServicePropertyContext(ctx, unit, "NRestarts"))
		return health, err
	}
	kind, kindErr := property[string](conn.GetServicePropertyContext(ctx, unit, "Type"))
	triggers, triggersErr := property[[]string](conn.GetUnitPropertyContext(ctx, unit, "TriggeredBy"))
	health.Exited = status.JobId == 0 && kind != "oneshot" && len(triggers) == 0
	return health, errors.Join(kindErr, triggersErr)
}

func property[Value any](p *dbus.Property, err error) (value Value, _ error) {
	if err == nil {
		err = p.Value.Store(&value)
	}
	return value, err
}
