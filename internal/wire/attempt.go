package wire

import (
	"errors"
	"slices"
	"time"
)

const (
	// MaxResults is how many unacknowledged results a node keeps, and so the most in a beat.
	MaxResults = 4096
	// AttemptLife is how long a node has to start an attempt.
	AttemptLife = 5 * time.Second
)

// Attempt is one run of a check on one node.
type Attempt struct {
	ID       string `json:"id"`
	Rule     string `json:"rule"`
	Revision uint64 `json:"revision"`
	// Expiry is later than that of any attempt in an earlier reply. The node stores the latest expiry on disk, so
	// it never runs an attempt twice.
	Expiry Millis `json:"expiry"`
	Probe  Probe  `json:"probe"`
	// Step is set for a step of a rotation. It needs RotatesPasswords.
	Step *Step `json:"step,omitempty"`
	// Envelope holds the credential, if the check has one.
	Envelope []byte `json:"envelope,omitempty"`
}

// Result is an attempt's outcome. A reply acknowledges those in the beat that it answers.
type Result struct {
	Attempt string `json:"attempt"`
	Outcome
	StepResult
}

var verdicts = []Verdict{Up, Down, Rejected, Unmeasured}

func checkResults(results []Result) error {
	if len(results) > MaxResults {
		return errors.New("too many results")
	}
	for i := range results {
		r := &results[i]
		known := slices.Index(verdicts, r.Verdict)
		if known < 0 || r.LatencyUS < 0 || r.LatencyUS > time.Hour.Microseconds() {
			return errors.New("a result has an unknown verdict or an impossible latency")
		}
		// Use the shared constant. The decoded string would stay in memory for as long as the history.
		r.Verdict, r.Reason = verdicts[known], printableReason(r.Reason)
		if !slices.Contains([]Penalty{"", PenaltyAccount, PenaltyHandshake}, r.Penalty) {
			r.Penalty = PenaltyHost
		}
		r.CertStart, r.CertExpiry = usableDates(r.CertStart, r.CertExpiry)
		r.ClientCertStart, r.ClientCertExpiry = usableDates(r.ClientCertStart, r.ClientCertExpiry)
	}
	return nil
}

// usableDates returns a certificate's dates, with zero in place of one that makes no sense.
func usableDates(start, expiry Millis) (Millis, Millis) {
	if expiry < 0 || expiry.Time().Year() > 9000 {
		expiry = 0 // as good as never, and JSON cannot hold such a date
	}
	if start < 0 || start >= expiry {
		start = 0
	}
	return start, expiry
}
