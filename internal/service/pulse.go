package service

import (
	"sync/atomic"
	"time"
)

// Pulse tells a loop that is stuck from one that waits within a limit. The
// zero value is a loop that has not started, and is never overdue.
type Pulse struct{ due atomic.Pointer[time.Time] }

// Beat says that the loop has moved on.
func (p *Pulse) Beat() { p.Excuse(0) }

// Excuse announces a wait of up to limit. Call over when it ends.
func (p *Pulse) Excuse(limit time.Duration) (over func()) {
	p.due.Store(new(time.Now().Add(limit)))
	return p.Beat
}

// Overdue is how long the loop has been silent without an excuse.
func (p *Pulse) Overdue() time.Duration {
	if due := p.due.Load(); due != nil {
		return max(0, time.Since(*due))
	}
	return 0
}
