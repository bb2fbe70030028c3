package envfile

import (
	"bytes"
	"strings"
)

// Reading is a choice that [Parse] made in a value, where another program would choose differently.
type Reading int

// The readings.
const (
	CommentCut    Reading = iota // A=abc # old is "abc"
	HashKept                     // A=abc#123 is "abc#123"
	LineBreak                    // A="a\nb" has two lines
	BackslashCut                 // A="a\"b" has no backslash
	BackticksCut                 // A=`abc` is "abc"
	ExpansionKept                // A=${B} is "${B}"
	RestKept                     // A=a; B=b is "a; B=b"
)

// readings has a bit for each Reading.
type readings uint8

func (r *readings) add(reading Reading) { *r |= 1 << reading }

func (r readings) report(key string, observe func(key string, reading Reading)) {
	for reading := Reading(0); r != 0 && observe != nil; reading, r = reading+1, r>>1 {
		if r&1 != 0 {
			observe(key, reading)
		}
	}
}

// noteAmbiguity records a choice, unless the dialect is known.
func (p *parser) noteAmbiguity(reading Reading) {
	if p.dialect == Unknown {
		p.readings.add(reading)
	}
}

// examine records the ambiguities in a piece, except for those in its escapes.
func (p *parser) examine(from piece) {
	switch from.quote {
	case '\'':
		return
	case '`':
		p.noteAmbiguity(BackticksCut)
	case 0:
		if bytes.IndexByte(from.text, '#') >= 0 {
			p.noteAmbiguity(HashKept)
		}
	}
	if p.dialect != Systemd && p.hasExpansion(from.text) {
		p.readings.add(ExpansionKept)
	}
}

// hasExpansion reports whether text has a variable or a command that its own reader would replace.
func (p *parser) hasExpansion(text []byte) bool {
	for i := 0; i < len(text)-1; i++ {
		switch c, next := text[i], text[i+1]; {
		case c == '\\', c == '$' && next == '$' && p.dialect == Compose:
			i++
		case c == '$' && (isAlphanumeric(next) || strings.IndexByte("_{($", next) >= 0):
			return true
		case c == '`' && p.dialect != Compose:
			return true
		}
	}
	return false
}

func isAlphanumeric(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}
