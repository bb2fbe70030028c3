package service

import (
	"sync/atomic"
	"time"
)

// Pulse detects a stuck loop, for the watchdog. The zero value is a loop that has not started, and is never
// overdue.
type Pulse struct{ due atomic.Pointer[time.Time] }

// Beat says that the loop has moved on.
func (p *Pulse) Beat() { p.Excuse(0) }

// Excuse announces that the loop may wait for up to limit. Call done when the wait ends.
func (p *Pulse) Excuse(limit time.Duration) (done func()) {
	p.due.Store(new(time.Now().Add(limit)))
	return p.Beat
}

// Overdue returns how long ago the loop should have moved on.
func (p *Pulse) Overdue() time.Duration {
	if due := p.due.Load(); due != nil {
		return max(0, time.Since(*due))
	}
	return 0
}
