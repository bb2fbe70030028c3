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
func functions(command string) template.FuncMap {
	return template.FuncMap{
		"ago": cli.Ago, "count": cli.Count, "percent": cli.Percent, "latency": cli.Latency,
		"stamp": stamp, "until": until, "number": number, "join": strings.Join,
		"list": func(items ...any) []any { return items },

		"spans":        func(message string) []span { return spans(message, command) },
		"spansAsTyped": func(message string) []span { return spans(message, "postern") },
		"nodeAdvice":   nodeAdvice, "targetAdvice": targetAdvice, "explained": explained,

		"latencyPlot": func(c api.CheckSeries) curve { return latencyPlot(c.Samples, c.Every, time.Now()) },
		"hourPlot":    hourPlot, "dayPlot": dayPlot, "progress": progress,
		"reach": reach, "age": func(t time.Time) string { return cli.Span(time.Since(t)) },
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

// spans has each advised command start as the operator's own did, so that it reaches the same hub.
func spans(message, command string) (pieces []span) {
	if strings.Count(message, "`")%2 == 1 {
		return []span{{Text: message}}
	}
	for i, text := range strings.Split(message, "`") {
		isCode := i%2 == 1
		if arguments, found := strings.CutPrefix(text, "postern "); found && isCode {
			text = command + " " + arguments
		}
		pieces = append(pieces, span{text, isCode})
	}
	return pieces
}
