package backoff

import "time"

// Pace is a rate limit: Burst events at once, then one each Gap. The caller keeps its state, which is the time at
// which the full burst is available again. The zero time means that it is available now.
type Pace struct {
	Burst int
	Gap   time.Duration
}

// Spend returns the new state after count more events.
func (p Pace) Spend(full time.Time, count int) time.Time {
	if now := time.Now(); full.Before(now) {
		full = now
	}
	return full.Add(time.Duration(count) * p.Gap)
}

// AllowedAt returns when the next event is allowed.
func (p Pace) AllowedAt(full time.Time) time.Time {
	return full.Add(-time.Duration(p.Burst-1) * p.Gap)
}
