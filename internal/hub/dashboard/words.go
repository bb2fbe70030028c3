package dashboard

import (
	"html/template"
	"strconv"
	"strings"
	"time"

	"postern/internal/api"
	"postern/internal/cli"
)

// functions return plain data and never markup, so the templates escape all of it.
func functions() template.FuncMap {
	return template.FuncMap{
		"ago": cli.Ago, "count": cli.Count, "percent": cli.Percent, "latency": cli.Latency,
		"stamp": stamp, "until": until, "number": number, "spans": spans,
		"list": func(items ...any) []any { return items },

		"latencyPlot": latencyPlot, "hourPlot": hourPlot, "dayPlot": dayPlot, "progress": progress,
		"inWave": inWave, "stale": func(s api.Stale) string { return s.Describe(cli.Ago) },
	}
}

// inWave reports whether r has begun its waves, and has not ended.
func inWave(r api.Rollout) bool { return r.Open() && r.State != api.RolloutQueued }

func stamp(t time.Time) string { return t.Local().Format(time.DateTime) }

func until(t time.Time) string {
	if time.Now().After(t) {
		return cli.Ago(t)
	}
	return "in " + cli.Span(time.Until(t))
}

// number groups the digits of a count.
func number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// span is a piece of a message. Code is one that stood between backticks.
type span struct {
	Text string
	Code bool
}

func spans(message string) (pieces []span) {
	if strings.Count(message, "`")%2 == 1 {
		return []span{{Text: message}}
	}
	for i, text := range strings.Split(message, "`") {
		pieces = append(pieces, span{text, i%2 == 1})
	}
	return pieces
}
