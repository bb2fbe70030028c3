package envfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"postern/internal/secret"
)

// MaxEntries bounds the memory that a file can take.
const MaxEntries = 1 << 20

// Unknown is the dialect of a file whose reader is not known. It reads back what
// [Encode] wrote for all but [Docker]. Where the dialects disagree, it takes the
// usual reading, or fails if there is none.
const Unknown Dialect = ""

// Parse reads an env file, in UTF-8 with no byte order mark, with the
// quotes, backslashes and comments of dialect d. It never expands a variable.
// It tells observe, unless nil, of each [Reading].
func Parse(d Dialect, text []byte, observe func(key string, reading Reading)) (secret.Set, error) {
	if err := d.check(); err != nil && d != Unknown {
		return nil, err
	}
	return parse(d, text, MaxEntries, observe)
}

// Keys are looser than those that Encode writes: Compose and Docker allow "." and "-".
var assignment = regexp.MustCompile(`^(?:export[ \t]+)?([A-Za-z0-9_][A-Za-z0-9_.-]*)[ \t]*=`)

var (
	errNotAssignment = errors.New(`expected KEY=value, with a key of letters, digits and "_.-"; ` +
		`a value of several lines goes in quotes`)
	errLoneCR = errors.New("a carriage return stands alone; save the file with LF or CRLF line endings")

	lf, crlf = []byte("\n"), []byte("\r\n")
)

// parser consumes a file from the front.
type parser struct {
	dialect  Dialect
	rest     []byte
	crlf     bool     // whether the latest line ended so
	exported bool     // whether the latest entry starts with "export"
	readings readings // of the latest entry
}

func parse(d Dialect, text []byte, most int, observe func(string, Reading)) (secret.Set, error) {
	if nul := bytes.IndexByte(text, 0); nul >= 0 {
		return nil, fmt.Errorf("line %d: a NUL byte; this is not UTF-8 text", 1+bytes.Count(text[:nul], lf))
	}
	p := parser{dialect: d, rest: text, crlf: bytes.Count(text, lf) == bytes.Count(text, crlf)}
	values, lines := secret.Set{}, map[string]int{}
	for line := 1; len(p.rest) > 0; {
		before := p.rest
		key, value, err := p.entry()
		if first := lines[key]; first > 0 {
			clear(value)
			err = fmt.Errorf("the same key as on line %d; remove one of them", first)
		}
		hasNoValue := key != "" && len(bytes.Trim(value, "=")) == 0
		if hasNoValue || errors.Is(err, errNotAssignment) {
			isAlone := d == Unknown && len(values) == 0 && p.hasOnlyComments()
			if isSingleValue(before, isAlone) {
				err = errSingle
			}
		}
		if startsWithKey(key, value) {
			clear(value)
			err = errSingle
		}
		if d == Unknown && endsBase64(text[:len(text)-len(before)], before[:len(before)-len(p.rest)]) {
			clear(value)
			err = errWrapped
		}
		if key != "" && len(values) == most {
			clear(value)
			err = fmt.Errorf("a file has at most %d entries; split it", most)
		}
		if err != nil {
			values.Clear()
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		if key != "" {
			values[key], lines[key] = secret.New(value), line
			p.readings.report(key, observe)
		}
		line += bytes.Count(before[:len(before)-len(p.rest)], lf)
	}
	return values, nil
}

// hasOnlyComments reports whether no entry is left.
func (p *parser) hasOnlyComments() bool {
	for line := range bytes.Lines(p.rest) {
		if !isComment(trimLeft(line)) {
			return false
		}
	}
	return true
}

// isComment is also true of a blank line.
func isComment(line []byte) bool { return len(line) == 0 || bytes.ContainsAny(line[:1], "#;\r\n") }

// entry reads one assignment, or a comment or blank line, which has no key.
func (p *parser) entry() (key string, value []byte, err error) {
	p.rest, p.readings = trimLeft(p.rest), 0
	if isComment(p.rest) {
		if bytes.ContainsRune(bytes.TrimRight(p.line(), "\r"), '\r') {
			return "", nil, errLoneCR
		}
		return "", nil, nil
	}
	first, _, _ := bytes.Cut(p.rest, lf)
	name, _, found := bytes.Cut(first, []byte("="))
	if !found {
		return "", nil, errNotAssignment
	}
	match := assignment.FindSubmatch(first[:len(name)+1])
	if match == nil {
		return "", nil, errNotAssignment
	}
	p.rest = p.rest[len(match[0]):]
	if p.dialect == Docker {
		return string(match[1]), bytes.Clone(p.line()), nil
	}
	p.exported = len(bytes.TrimSpace(name)) > len(match[1])
	value, err = p.value()
	return string(match[1]), value, err
}

// line consumes the rest of the line and returns it without its ending.
func (p *parser) line() []byte {
	line, rest, ended := bytes.Cut(p.rest, lf)
	line, cr := bytes.CutSuffix(line, []byte("\r"))
	p.rest = rest
	if ended {
		p.crlf = cr
	}
	return line
}

func trimLeft(text []byte) []byte { return bytes.TrimLeft(text, " \t") }
