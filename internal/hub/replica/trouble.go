package replica

import (
	"cmp"
	"log/slog"
	"sync/atomic"
	"time"
)

// Problem says why this replica does not keep up, or is "".
func (r *Replica) Problem() string {
	if err := cmp.Or(r.log.failure.recent(), r.state.failure.recent(), r.applier.failure.recent(), r.transport.refusal.recent()); err != nil {
		return err.Error()
	}
	return ""
}

// trouble is the last error of something that is tried again and again. It logs one a minute.
type trouble struct {
	log          *slog.Logger
	last, logged atomic.Pointer[timedError]
}

type timedError struct {
	error
	at time.Time
}

// note returns err.
func (t *trouble) note(err error) error {
	if err == nil {
		t.last.Store(nil)
		return nil
	}
	now := &timedError{err, time.Now()}
	t.last.Store(now)
	if logged := t.logged.Load(); logged == nil || time.Since(logged.at) > time.Minute {
		t.logged.Store(now)
		t.log.Error("this hub cannot keep up with the others", "error", err)
	}
	return err
}

// recent forgets an error after a while, since there may have been no reason to try again.
func (t *trouble) recent() error {
	if last := t.last.Load(); last != nil && time.Since(last.at) < 3*time.Second {
		return last.error
	}
	return nil
}
