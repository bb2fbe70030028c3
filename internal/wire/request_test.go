package wire

import (
	"errors"
	"testing"
	"time"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func TestSkewEndsAtSixtySeconds(t *testing.T) {
	key := NewSigningKey()
	for ahead, want := range map[time.Duration]error{
		MaxSkew: nil, -MaxSkew: nil,
		MaxSkew + time.Millisecond:  SkewError(MaxSkew + time.Millisecond),
		-MaxSkew - time.Millisecond: SkewError(-MaxSkew - time.Millisecond),
	} {
		claim := Sign(key, PollRoute, "node", MillisOf(noon.Add(ahead)), nil)
		if err := claim.Verify(key.Public(), PollRoute, "node", noon); !errors.Is(err, want) {
			t.Errorf("%v ahead: %v", ahead, err)
		}
	}
	// The furthest times overflow a Duration, and must not wrap round into the window.
	for _, at := range []Millis{0, 1<<62 - 1, MillisOf(noon) + 1<<58} {
		if Sign(key, PollRoute, "node", at, nil).Verify(key.Public(), PollRoute, "node", noon) == nil {
			t.Errorf("took the time %d", at)
		}
	}
}

func TestMarkAdmitsOnlyLaterTimes(t *testing.T) {
	now := MillisOf(noon)
	for _, c := range []struct {
		mark, at Millis
		want     error
	}{
		{now, now + 1, nil}, {now, now, ErrReplay}, {now, now - 1, ErrReplay},
		{now + 60_000, now, ErrReplay}, {now + 60_001, now, ErrFutureMark},
	} {
		if err := ReplayMark(c.mark).Admit(c.at, noon); !errors.Is(err, c.want) {
			t.Errorf("mark %+d, time %+d: %v", c.mark-now, c.at-now, err)
		}
	}
}

func TestSequenceRisesUnlessTheClockStepsFarBack(t *testing.T) {
	var s Sequence
	for _, step := range []struct{ clock, want Millis }{{0, 0}, {0, 1}, {-5000, 2}, {10, 10}, {-70_000, -70_000}} {
		if got := s.Next((MillisOf(noon) + step.clock).Time()) - MillisOf(noon); got != step.want {
			t.Errorf("at %+d it gave %+d, not %+d", step.clock, got, step.want)
		}
	}
}
