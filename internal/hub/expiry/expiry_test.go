package expiry

import (
	"testing"
	"time"
)

func TestCertificateIsJudgedByTheShareOfItsLife(t *testing.T) {
	days := func(count float64) time.Duration { return time.Duration(count * float64(24*time.Hour)) }
	for _, c := range []struct {
		life, left, within float64
		want               bool
	}{
		{6, 6, 14, false}, {6, 2, 14, false}, {6, 0.9, 14, true}, {6, -1, 14, true},
		{0.5, 0.16, 14, false}, {0.5, 0.05, 14, true},
		{45, 13, 14, false}, {45, 6, 14, true},
		{90, 15, 14, false}, {90, 13, 14, true}, {90, 29, 30, true},
		{3650, 15, 14, false}, {3650, 13, 14, true},
		{6, 5, 100, false}, {90, 89, 100, false},
		{0, 13, 14, true}, {0, 15, 14, false}, // the node reported no start
	} {
		expiry := time.Now().Add(days(c.left))
		var start time.Time
		if c.life > 0 {
			start = expiry.Add(-days(c.life))
		}
		if got := IsSoon(start, expiry, days(c.within)); got != c.want {
			t.Errorf("got %t for %+v", got, c)
		}
	}
}
