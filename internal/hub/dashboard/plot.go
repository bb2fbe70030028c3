package dashboard

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/wire"
)

// Every plot is drawn in a box of this size, which the style sheet stretches.
const (
	plotWidth  = 600
	plotHeight = 100
)

func round(x float64) float64 { return math.Round(x*10) / 10 }

// column is one sample's or period's stretch of a plot.
type column struct {
	X, Width float64
	Verdict  wire.Verdict
	// Failed is the height of the share that was not up.
	Failed float64
	Title  string
}

// curve is latency over the time of the last runs. Only a run that was up has a point on it.
type curve struct {
	Line, Area string
	Columns    []column
	// Top is the latency at the upper edge, in microseconds.
	Top         int64
	First, Last time.Time
}

// stretch is the time for which a sample stands, or for which there is none.
type stretch struct {
	api.CheckSample
	from, to time.Time
	isGap    bool
}

// stretches fills the time from the first sample to now. A sample stands until the next, unless that is overdue.
func stretches(samples []api.CheckSample, every time.Duration, now time.Time) (all []stretch) {
	var clock time.Time // it never goes back, though the hub's may have
	for i, s := range samples {
		from, next := latest(clock, s.Time.Time()), now
		if i+1 < len(samples) {
			next = samples[i+1].Time.Time()
		}
		clock = latest(next, from.Add(time.Millisecond))
		if clock.Sub(from) <= every+every/2 {
			all = append(all, stretch{CheckSample: s, from: from, to: clock})
			continue
		}
		due := from.Add(every)
		all = append(all, stretch{CheckSample: s, from: from, to: due}, stretch{api.CheckSample{Verdict: wire.Unmeasured}, due, clock, true})
	}
	return all
}

// changesWithGaps adds to a check's changes of result each time in which a whole run is missing after an `up`.
// The hub records nothing while it is stopped, so that time would read as up.
func changesWithGaps(c api.CheckSeries, now time.Time) []api.CheckResult {
	changes := slices.Clone(c.Changes)
	all := stretches(c.Samples, c.Every, now)
	for i, s := range all {
		length := s.to.Sub(s.from)
		if !s.isGap || length < c.Every || all[i-1].Verdict != wire.Up {
			continue
		}
		reason := "no result for " + cli.Span(length)
		changes = append(changes, api.CheckResult{Time: s.from, Verdict: wire.Unmeasured, Reason: reason})
		if i+1 < len(all) && all[i+1].Verdict == wire.Up {
			changes = append(changes, api.CheckResult{Time: s.to, Verdict: wire.Up})
		}
	}
	slices.SortStableFunc(changes, func(a, b api.CheckResult) int { return a.Time.Compare(b.Time) })
	return changes
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (s stretch) title() string {
	switch {
	case s.isGap:
		return fmt.Sprintf("%s: not measured for %s", stamp(s.from), cli.Span(s.to.Sub(s.from)))
	case s.Verdict == wire.Up:
		return fmt.Sprintf("%s: up, %s", stamp(s.from), cli.Latency(s.LatencyUS))
	}
	return fmt.Sprintf("%s: %s", stamp(s.from), s.Verdict)
}

func latencyPlot(samples []api.CheckSample, every time.Duration, now time.Time) (c curve) {
	all := stretches(samples, every, now)
	if len(all) == 0 {
		return c
	}
	c.First, c.Last = all[0].from, all[len(all)-1].to
	x := func(t time.Time) float64 { return plotWidth * float64(t.Sub(c.First)) / float64(c.Last.Sub(c.First)) }
	up := func(i int) bool { return i >= 0 && i < len(all) && all[i].Verdict == wire.Up }
	for i, s := range all {
		if up(i) {
			c.Top = max(c.Top, ceiling(s.LatencyUS))
		}
	}
	var line, area strings.Builder
	for i, s := range all {
		left, right := x(s.from), x(s.to)
		if up(i) {
			y := round(plotHeight - plotHeight*float64(min(max(s.LatencyUS, 0), c.Top))/float64(c.Top))
			// A stretch runs to the edges of its columns, so that a lone sample shows too.
			points := fmt.Sprintf("L%g %g", round((left+right)/2), y)
			if !up(i + 1) {
				points += fmt.Sprintf("H%g", round(right))
			}
			if !up(i - 1) {
				fmt.Fprintf(&line, "M%g %g", round(left), y)
				fmt.Fprintf(&area, "M%g %dV%g", round(left), plotHeight, y)
			}
			line.WriteString(points)
			area.WriteString(points)
			if !up(i + 1) {
				fmt.Fprintf(&area, "V%dZ", plotHeight)
			}
		}
		const thinnest = 2 // a short failure beside a long gap must still show
		width := round(max(right-left, thinnest))
		c.Columns = append(c.Columns, column{X: round(min(left, plotWidth-width)), Width: width, Verdict: s.Verdict, Title: s.title()})
	}
	c.Line, c.Area = line.String(), area.String()
	return c
}

// ceiling is the next 1, 2 or 5 times a power of ten. A node may claim any latency, so it stops at hours.
func ceiling(microseconds int64) int64 {
	const most = 1e10
	for power := int64(100); power < most; power *= 10 {
		for _, step := range []int64{power, 2 * power, 5 * power} {
			if step > microseconds {
				return step
			}
		}
	}
	return most
}

func hourPlot(tallies []api.CheckTally) []column {
	return uptimePlot(tallies, time.Now(), time.Hour, 24, func(start time.Time) string { return start.Local().Format("Jan 2, 15:04") })
}

func dayPlot(tallies []api.CheckTally) []column {
	return uptimePlot(tallies, time.Now(), 24*time.Hour, 30, func(start time.Time) string { return start.UTC().Format("Jan 2 (MST)") })
}

// uptimePlot has a column for each period up to now. One with no verdict is unmeasured, and not down.
func uptimePlot(tallies []api.CheckTally, now time.Time, period time.Duration, periods int, name func(time.Time) string) []column {
	byStart := map[wire.Millis]api.CheckTally{}
	for _, t := range tallies {
		byStart[t.Start] = t
	}
	columns, width := make([]column, periods), plotWidth/float64(periods)
	for i := range columns {
		start := now.Truncate(period).Add(-time.Duration(periods-1-i) * period)
		c := column{X: round(float64(i) * width), Width: round(width * .8), Verdict: wire.Unmeasured, Title: name(start) + ": not measured"}
		if t := byStart[wire.MillisOf(start)]; t.Total > 0 {
			c.Verdict, c.Title = wire.Up, fmt.Sprintf("%s: up in %d of %d", name(start), t.Up, t.Total)
			if t.Up < t.Total { // one failure in a day must still show
				c.Failed = round(max(12, plotHeight*float64(t.Total-t.Up)/float64(t.Total)))
			}
		}
		columns[i] = c
	}
	return columns
}

// progress is how far along a bar the rollout's released nodes reach.
func progress(r api.Rollout) float64 {
	return round(plotWidth * float64(min(r.Released, r.Nodes)) / float64(max(r.Nodes, 1)))
}
