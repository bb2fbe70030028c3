package nodeserver

import (
	"context"
	"time"

	"postern/internal/backoff"
	"postern/internal/wire"
)

// What one node may cost the hub. An honest node stays far below both.
var (
	// beatPace counts each beat, and each beatUnit bytes of it.
	beatPace = backoff.Pace{Burst: 2000, Gap: 2 * time.Millisecond}
	// rowPace counts the audit rows that the node brings about by itself. Whatever
	// an operator changes for the node gives it the whole burst back.
	rowPace = backoff.Pace{Burst: 2048, Gap: 500 * time.Millisecond}
)

const (
	beatUnit = 8 << 10
	// secretsPerRow is how many names in a row cost as much as another row.
	secretsPerRow = 32
	// maxThrottle is the longest that one beat is slowed down.
	maxThrottle = 3 * time.Second
)

// allowance is a session's state under these paces and repeatPace.
type allowance struct {
	beats, rows, repeats time.Time
	// demanded is what the last reply asked for, until a beat shows that it is done.
	demanded wire.Digest
	// delivered counts the pushes since the burst was last given back.
	delivered int
}

func (s *session) chargeRows(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rows = rowPace.Spend(s.rows, count)
}

// chargeReply charges for names only past one push for each target that a
// node may have: however large its targets are, filling them is no misuse.
func (s *session) chargeReply(p *plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cost := len(p.rows) + len(p.work.Pushes)
	for _, push := range p.work.Pushes {
		s.delivered++
		if s.delivered > wire.MaxTargets {
			cost += len(push.Versions) / secretsPerRow
		}
	}
	s.rows = rowPace.Spend(s.rows, cost)
}

// throttle makes a node that is over its allowance wait, which holds up only its
// own few streams. It reports whether the beat may then be answered.
func (s *session) throttle(ctx context.Context, beatBytes int64) bool {
	s.mu.Lock()
	wait := max(
		time.Until(beatPace.AllowedAt(s.beats)),
		time.Until(rowPace.AllowedAt(s.rows)),
		time.Until(repeatPace.AllowedAt(s.repeats)),
	)
	if wait <= maxThrottle {
		s.beats = beatPace.Spend(s.beats, 1+int(beatBytes/beatUnit))
	}
	s.mu.Unlock()
	return wait <= 0 || backoff.Sleep(ctx, min(wait, maxThrottle), nil) && wait <= maxThrottle
}
