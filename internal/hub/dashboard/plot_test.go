package dashboard

import (
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"postern/internal/api"
	"postern/internal/hub/checkseries"
	"postern/internal/wire"
)

// evenPlot draws samples that came a second apart.
func evenPlot(samples []api.CheckSample) curve {
	for i := range samples {
		samples[i].Time = wire.Millis(1000 * (i + 1))
	}
	return latencyPlot(samples, time.Second, wire.Millis(1000*(len(samples)+1)).Time())
}

// Promise 8.
func TestTimeWithNoResultIsGreyAtItsTrueWidth(t *testing.T) {
	midnight := time.Date(2026, 3, 1, 0, 0, 0, 0, time.Local)
	at := func(second int) time.Time { return midnight.Add(time.Duration(second) * time.Second) }
	var samples []api.CheckSample
	for _, second := range []int{-30, -20, 37} {
		samples = append(samples, api.CheckSample{Time: wire.MillisOf(at(second)), Verdict: wire.Up, LatencyUS: 1000})
	}
	want := []column{
		{0, 60, wire.Up, 0, "2026-02-28 23:59:30: up, 1.0 ms"},
		{60, 60, wire.Up, 0, "2026-02-28 23:59:40: up, 1.0 ms"},
		{120, 282, wire.Unmeasured, 0, "2026-02-28 23:59:50: not measured for 47s"},
		{402, 60, wire.Up, 0, "2026-03-01 00:00:37: up, 1.0 ms"},
		{462, 138, wire.Unmeasured, 0, "2026-03-01 00:00:47: not measured for 23s"},
	}
	if diff := cmp.Diff(want, latencyPlot(samples, 10*time.Second, at(70)).Columns); diff != "" {
		t.Error(diff)
	}
}

func TestUptimeOfEachSideOfMidnightStaysWithItsDay(t *testing.T) {
	now := time.Date(2026, 3, 1, 0, 0, 30, 0, time.UTC)
	var series checkseries.Series
	series.Add(api.CheckResult{Verdict: wire.Down, Time: now.Add(-time.Minute)}, false)
	series.Add(api.CheckResult{Verdict: wire.Up, Time: now}, false)
	want := []column{{0, 240, wire.Up, 100, "Feb 28: up in 0 of 1"}, {300, 240, wire.Up, 0, "Mar 1: up in 1 of 1"}}
	day := func(start time.Time) string { return start.UTC().Format("Jan 2") }
	if diff := cmp.Diff(want, uptimePlot(series.Days, now.In(time.FixedZone("west", -8*3600)), 24*time.Hour, 2, day)); diff != "" {
		t.Error(diff)
	}
}

func TestLatencyCurveBreaksWhereNothingWasUp(t *testing.T) {
	c := evenPlot([]api.CheckSample{
		{Verdict: wire.Up, LatencyUS: 1000},
		{Verdict: wire.Up, LatencyUS: 1500},
		{Verdict: wire.Down, LatencyUS: 5_000_000},
		{Verdict: wire.Up, LatencyUS: 500},
	})
	if want := "M0 50L75 50L225 25H300" + "M450 75L525 75H600"; c.Line != want || c.Top != 2000 {
		t.Errorf("the curve is %s below %d, not %s below 2000", c.Line, c.Top, want)
	}
	if want := "M0 100V50L75 50L225 25H300V100Z" + "M450 100V75L525 75H600V100Z"; c.Area != want {
		t.Errorf("the area is %s, not %s", c.Area, want)
	}
}

func TestLatencyCurveTakesAnyNumberFromANode(t *testing.T) {
	c := evenPlot([]api.CheckSample{{Verdict: wire.Up, LatencyUS: math.MinInt64}, {Verdict: wire.Up, LatencyUS: math.MaxInt64}})
	if want := "M0 100L150 100L450 0H600"; c.Line != want {
		t.Errorf("the curve is %s, not %s", c.Line, want)
	}
}

// Promise 8.
func TestUnmeasuredPeriodDoesNotLookDown(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 30, 0, 0, time.UTC)
	hour := func(h int) wire.Millis { return wire.MillisOf(time.Date(2026, 1, 1, h, 0, 0, 0, time.UTC)) }
	tallies := []api.CheckTally{{Start: hour(1), Total: 9}, {Start: hour(9), Up: 999, Total: 1000}, {Start: hour(11), Total: 2}, {Start: hour(12), Up: 2, Total: 2}}
	want := []column{
		{0, 120, wire.Up, 12, "09: up in 999 of 1000"},
		{150, 120, wire.Unmeasured, 0, "10: not measured"},
		{300, 120, wire.Up, 100, "11: up in 0 of 2"},
		{450, 120, wire.Up, 0, "12: up in 2 of 2"},
	}
	if diff := cmp.Diff(want, uptimePlot(tallies, now, time.Hour, 4, func(start time.Time) string { return start.Format("15") })); diff != "" {
		t.Error(diff)
	}
}

func TestAGapIsAChangeOfResult(t *testing.T) {
	start := time.Date(2030, 1, 1, 23, 59, 50, 0, time.UTC)
	c := api.CheckSeries{Every: 2 * time.Second}
	c.Changes = []api.CheckResult{{Time: start, Verdict: wire.Up}}
	for _, ms := range []time.Duration{0, 2000, 5500, 54500} { // the third is only late
		c.Samples = append(c.Samples, api.CheckSample{Time: wire.MillisOf(start.Add(ms * time.Millisecond)), Verdict: wire.Up})
	}
	var got string
	for _, r := range changesWithGaps(c, start.Add(55*time.Second)) {
		got += r.Time.UTC().Format(time.TimeOnly) + " " + string(r.Verdict) + " " + r.Reason + ";"
	}
	if want := "23:59:50 up ;23:59:57 unmeasured no result for 47s;00:00:44 up ;"; got != want {
		t.Errorf("the changes are %q, not %q", got, want)
	}
}
