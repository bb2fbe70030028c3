package checkrule

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"postern/internal/wire"
)

const (
	// MostRefusals is how many wrong passwords in a row one account gets: lock-outs start at three.
	MostRefusals = 2
	// freeHandshakes lets a MySQL server be slow for a few turns, and be seen to recover at once.
	freeHandshakes = 3
	// forever is until someone lifts the pause.
	forever = 100 * 365 * 24 * time.Hour
)

// waits follow the first refusal, the second and so on. The first lets a passing fault clear before
// it alerts. The rest outlast the ten minutes of fail2ban, and the fifteen of pam_faillock.
var waits = []time.Duration{time.Minute, 15 * time.Minute, 30 * time.Minute, time.Hour}

// PenaltyOf is what the service holds against an outcome of r.
func (r *Rule) PenaltyOf(outcome wire.Outcome) wire.Penalty {
	switch {
	case outcome.Verdict != wire.Rejected, outcome.Penalty == wire.PenaltyHandshake:
		return outcome.Penalty
	case !r.risksLockOut():
		return ""
	default:
		return cmp.Or(outcome.Penalty, wire.PenaltyAccount)
	}
}

// WaitAfter is how long r leaves its service alone after count penalties in a row.
func (r *Rule) WaitAfter(penalty wire.Penalty, count int) time.Duration {
	const mostDoublings = 25
	switch {
	case penalty == wire.PenaltyHandshake && count < freeHandshakes:
		return 0
	case penalty == wire.PenaltyHandshake:
		// MySQL never forgets these, so only a wait that keeps growing stays under its limit.
		return time.Minute << min(count-freeHandshakes, mostDoublings)
	case r.RetryRefused > 0:
		return r.RetryRefused
	case penalty == wire.PenaltyAccount && r.NeverForgets() && count >= MostRefusals:
		return forever // nor does it forget wrong passwords
	default:
		return waits[min(count, len(waits))-1]
	}
}

// DescribeWait is the end of a paused check's reason.
func DescribeWait(wait time.Duration) string {
	if wait == forever {
		return "; so as not to lock the account, it waits for a new secret or `postern checks run`"
	}
	return fmt.Sprintf("; to avoid a lockout or a ban, it waits %.0f min between tries", math.Ceil(wait.Minutes()))
}

// TooEarly allows for a result coming a moment after its turn, which would make every wait a turn longer.
func (r *Rule) TooEarly(until time.Time) bool {
	return time.Until(until) > min(r.Every/2, 15*time.Second)
}
