package backoff

import "time"

// Pace is how often something may happen: Burst at once, then one each Gap.
// Its whole state is one time, at which the full burst is back. The zero time is full.
type Pace struct {
	Burst int
	Gap   time.Duration
}

// Spend returns the state after count more have happened.
func (p Pace) Spend(full time.Time, count int) time.Time {
	if now := time.Now(); full.Before(now) {
		full = now
	}
	return full.Add(time.Duration(count) * p.Gap)
}

// AllowedAt is when the next may happen.
func (p Pace) AllowedAt(full time.Time) time.Time {
	return full.Add(-time.Duration(p.Burst-1) * p.Gap)
}
