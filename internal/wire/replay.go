package wire

import (
	"errors"
	"time"
)

// Millis is a time in milliseconds since 1970.
type Millis int64

// MillisOf truncates t.
func MillisOf(t time.Time) Millis { return Millis(t.UnixMilli()) }

// Time undoes MillisOf.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)) }

// Sequence gives a sender strictly increasing times. It is not safe for concurrent use.
type Sequence struct{ last Millis }

// Next returns max(now, last + 1). After the clock steps far back it starts
// over, since no receiver would take the later times.
func (s *Sequence) Next(now time.Time) Millis {
	if s.last.Time().Sub(now) > MaxSkew {
		s.last = 0
	}
	s.last = max(MillisOf(now), s.last+1)
	return s.last
}

// ReplayMark is the time of the last message that a receiver accepted from a sender.
type ReplayMark Millis

var (
	// ErrReplay is a message no later than the last one accepted.
	ErrReplay = errors.New("the message is a replay, or was overtaken by a later one")
	// ErrFutureMark means that nothing can be accepted until the mark is reset.
	ErrFutureMark = errors.New("a clock step left the replay mark in the future")
)

// Admit returns an error unless a message that was signed at the given time is later than m.
func (m ReplayMark) Admit(at Millis, now time.Time) error {
	switch {
	case at > Millis(m):
		return nil
	case m.InFuture(now):
		return ErrFutureMark
	default:
		return ErrReplay
	}
}

// InFuture reports whether m is later than any time that could pass Verify.
func (m ReplayMark) InFuture(now time.Time) bool {
	return Millis(m).Time().Sub(now) > MaxSkew
}
