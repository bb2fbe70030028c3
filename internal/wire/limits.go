package wire

import "time"

// Limits that both sides enforce. docs/configuration.md lists them for operators.
const (
	MaxValue        = 1 << 20 // bytes in one secret
	MaxTargetBytes  = 4 << 20 // bytes in all of one target's values
	MaxTargetValues = 4096    // secrets in one target
	MaxTargets      = 256     // on one node
	MaxSelectors    = 4096    // over all of one node's targets
	MaxApprovers    = 64      // on one node
	MaxText         = 400     // bytes in a reason or a host fact
	MaxBeat         = 4 << 20 // bytes
	MaxBody         = 8 << 20 // bytes in any request or response

	MaxKeeps             = MaxSelectors + MaxLeftoverSelectors // selectors in a beat's Keeps
	MaxWithdrawals       = 1024                                // in one reply
	MaxLeftovers         = 256                                 // in one beat
	MaxLeftoverSelectors = 1024                                // over all of those

	maxFields = 2 * (MaxTargetValues + 1)
)

const (
	// MaxSkew is how far a signed time may be from the receiver's clock.
	MaxSkew = 60 * time.Second
	// MaxBeatWait is how long the hub delays its reply to a beat while it has nothing to send (a long poll).
	MaxBeatWait = 25 * time.Second
	// PollEvery is how often the hub polls an idle listening node.
	PollEvery = 30 * time.Second
	// MaxSilence is the time without contact after which the other side counts as offline: two polls, and a margin.
	MaxSilence = 2*PollEvery + 5*time.Second
	// MaxPollWait is how long a busy node delays its answer to a poll.
	MaxPollWait = time.Second
	// EnvelopeLife is how long an envelope lasts, by its recipient's clock.
	EnvelopeLife = 60 * time.Second
)

// TransferTime is the extra time that an authenticated body of this size is
// given. It allows for a link as slow as 64 KiB a second.
func TransferTime(size int64) time.Duration {
	return time.Duration(size) * time.Second / (64 << 10)
}
