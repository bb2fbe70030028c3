package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// IsTerminal reports whether a person is at the other end of file.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Text replaces the characters that could control a terminal. It keeps line breaks and tabs.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
			return r
		}
		return utf8.RuneError
	}, text)
}

// JSON prints a result for programs.
func JSON(result any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// State is a table cell that is coloured by its meaning.
type State string

var colours = map[State]int{
	"current": 32, "online": 32, "up": 32, "unlocked": 32, "done": 32,
	"active": 32, "standby": plain, "unreachable": 31,
	"approved": 32, "would be rewritten": 32,
	"failed": 31, "blocked": 31, "offline": 31, "cloned": 31, "down": 31, "rejected": 31, "halted": 31,
	"would fail": 31, "would be blocked": 31,
	"overridden": plain, "taken-over": plain, "would stay as it is": plain,
}

const (
	otherColour = 33
	// plain is the terminal's own colour, for a state that is neither good nor bad.
	plain = 39
)

// Table lines up rows of cells.
type Table struct {
	// cells are those of all rows, and ends says where each row's end.
	cells  []cell
	ends   []int
	widths []int
}

type cell struct {
	text string
	// colour is 0 for none.
	width, colour int
}

func newCell(content any) (c cell) {
	switch content := content.(type) {
	case string:
		c.text = content
	case State:
		c.text, c.colour = string(content), cmp.Or(colours[content], otherColour)
	default:
		c.text = fmt.Sprint(content)
	}
	if !isPlain(c.text) {
		c.text = strings.ReplaceAll(Text(c.text), "\n", " ")
	}
	c.width = utf8.RuneCountInString(c.text)
	return c
}

// isPlain reports whether text is all printable ASCII.
func isPlain(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// NewTable starts a table with these headings, or with none.
func NewTable(headings ...any) *Table {
	t := new(Table)
	if len(headings) > 0 {
		t.Row(headings...)
	}
	return t
}

// Row adds a row.
func (t *Table) Row(contents ...any) {
	for i, content := range contents {
		c := newCell(content)
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], c.width)
		t.cells = append(t.cells, c)
	}
	t.ends = append(t.ends, len(t.cells))
}

// Print writes the rows that were added since the last Print to stdout.
func (t *Table) Print() error { return t.PrintTo(os.Stdout) }

// PrintTo is Print to something that will end up on stdout.
func (t *Table) PrintTo(w io.Writer) error {
	coloured := IsTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	out, start := bufio.NewWriterSize(w, 64<<10), 0
	for _, end := range t.ends {
		line := out.AvailableBuffer()
		for i, c := range t.cells[start:end] {
			if coloured && c.colour != 0 {
				c.text = fmt.Sprintf("\x1b[%dm%s\x1b[0m", c.colour, c.text)
			}
			line = append(line, c.text...)
			line = append(line, strings.Repeat(" ", t.widths[i]+2-c.width)...)
		}
		_, _ = out.Write(append(bytes.TrimRight(line, " "), '\n')) // Flush returns the error
		start = end
	}
	t.cells, t.ends = t.cells[:0], t.ends[:0]
	return out.Flush()
}

// Ago says how long ago t was, such as "5m ago".
func Ago(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return Span(time.Since(t)) + " ago"
}

// Span formats a length of time in its largest unit.
func Span(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", max(0, int(d.Round(time.Second).Seconds())))
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", int(d.Round(time.Minute).Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", int(d.Round(time.Hour).Hours()))
	}
	return fmt.Sprintf("%dd", int(d.Round(time.Hour).Hours()/24))
}

// Count returns a number and its noun, such as "1 node" or "2 nodes".
func Count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
