package tomlfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// lineIndex holds the first line of each key, table and list element, by pathKey.
type lineIndex map[string]int

func pathKey(path []any) string { return fmt.Sprintf("%q", path) }

// find returns the line of path or of the nearest thing that encloses it, or 0.
func (x lineIndex) find(path []any) int {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if line, ok := x[pathKey(path)]; ok {
			return line
		}
	}
	return 0
}

func child(path []any, step any) []any { return append(slices.Clip(path), step) }

// lexeme matches the four kinds of string, a comment, a word or any one character.
var lexeme = regexp.MustCompile(`(?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[\w-]+|.`)

type token struct {
	text string
	line int
}

// indexer walks text that is known to be valid TOML.
type indexer struct {
	tokens []token
	lines  lineIndex
	counts map[string]int // of the [[tables]] seen so far, by pathKey
}

func indexLines(text string) lineIndex {
	x := indexer{lines: lineIndex{}, counts: map[string]int{}}
	line := 1
	for _, t := range lexeme.FindAllString(text, -1) {
		if !strings.ContainsAny(t[:1], " \t\r#") {
			x.tokens = append(x.tokens, token{t, line})
		}
		line += strings.Count(t, "\n")
	}
	var table []any
	for len(x.tokens) > 0 {
		switch {
		case x.skip("\n"):
		case x.skip("["):
			table = x.header()
		default:
			x.value(x.key(table, "="))
		}
	}
	return x.lines
}

// skip consumes the next token if it is text.
func (x *indexer) skip(text string) bool {
	if len(x.tokens) == 0 || x.tokens[0].text != text {
		return false
	}
	x.tokens = x.tokens[1:]
	return true
}

// until reports whether more comes before the token end, which it consumes.
func (x *indexer) until(end string) bool { return len(x.tokens) > 0 && !x.skip(end) }

func (x *indexer) note(path []any, line int) {
	if key := pathKey(path); x.lines[key] == 0 {
		x.lines[key] = line
	}
}

func (x *indexer) header() []any {
	repeated := x.skip("[")
	line := x.tokens[0].line
	path := x.key(nil, "]")
	if repeated {
		x.skip("]")
		key := pathKey(path)
		path = child(path, x.counts[key])
		x.counts[key]++
		x.note(path, line)
	}
	return path
}

// key reads a dotted key. One that passes through [[tables]] means the latest.
func (x *indexer) key(path []any, end string) []any {
	for x.until(end) {
		if x.skip(".") {
			continue
		}
		if n := x.counts[pathKey(path)]; n > 0 {
			path = child(path, n-1)
		}
		path = child(path, unquote(x.tokens[0].text))
		x.note(path, x.tokens[0].line)
		x.tokens = x.tokens[1:]
	}
	return path
}

func (x *indexer) value(path []any) {
	switch {
	case x.skip("{"):
		for x.until("}") {
			if !x.skip(",") && !x.skip("\n") {
				x.value(x.key(path, "="))
			}
		}
	case x.skip("["):
		for i := 0; x.until("]"); {
			if !x.skip(",") && !x.skip("\n") {
				x.note(child(path, i), x.tokens[0].line)
				x.value(child(path, i))
				i++
			}
		}
	default:
		for len(x.tokens) > 0 {
			x.tokens = x.tokens[1:]
			if len(x.tokens) > 0 && strings.ContainsAny(x.tokens[0].text[:1], ",]}\n") {
				return
			}
		}
	}
}

func unquote(key string) string {
	var quoted struct{ Key string }
	if key[0] != '"' && key[0] != '\'' || toml.Unmarshal([]byte("Key = "+key), &quoted) != nil {
		return key
	}
	return quoted.Key
}
