package cli

import "testing"

func TestOnlyAPerfectUptimeIsAHundredPercent(t *testing.T) {
	for share, want := range map[float64]string{0: "0.00%", 66.666: "66.67%", 99.999: "99.99%", 100: "100.00%"} {
		if got := Percent(&share); got != want {
			t.Errorf("%v is worded %s, not %s", share, got, want)
		}
	}
}
