package envfile

import (
	"bytes"
	"strings"
)

// unescape appends what a piece stands for, which is never longer than the piece.
func (p *parser) unescape(value []byte, from piece) ([]byte, error) {
	for text := from.text; len(text) > 0; {
		plain := bytes.IndexAny(text, "\r$\\")
		if plain < 0 {
			return append(value, text...), nil
		}
		value, text = append(value, text[:plain]...), text[plain:]
		meaning, width := string(text[:1]), 1
		switch {
		case p.crlf && bytes.HasPrefix(text, crlf):
			meaning = ""
		case p.dialect == Compose && from.quote != '\'' && bytes.HasPrefix(text, []byte("$$")):
			width = 2
		case text[0] == '\\':
			var err error
			if meaning, width, err = p.backslash(from.quote, text); err != nil {
				return value, err
			}
			if meaning == "\n" || meaning == "\r" {
				p.noteAmbiguity(LineBreak)
			} else if width > 1 {
				p.noteAmbiguity(BackslashCut)
			}
		}
		value, text = append(value, meaning...), text[width:]
	}
	return value, nil
}

// backslash reads the escape at the start of text: what it stands for, and its
// width. One that means nothing stands for itself.
func (p *parser) backslash(quote byte, text []byte) (meaning string, width int, err error) {
	if quote == 0 && p.dialect == Unknown {
		return "", 0, errBackslash
	}
	if len(text) == 1 {
		return `\`, 1, nil
	}
	next, posix := text[1], p.dialect == Shell || p.dialect == Systemd
	control := strings.IndexByte("nrtabfv", next)
	continued := next == '\n' || bytes.HasPrefix(text[1:], crlf)
	switch {
	case quote == '\'' || quote == '`':
		if p.dialect == Compose && next == '\'' {
			return "'", 2, nil
		}
	case posix && continued:
		return "", bytes.IndexByte(text, '\n') + 1, nil
	case quote == 0:
		if posix {
			return string(text[1:2]), 2, nil
		}
	case next == '\\' || next == '"' || next == '$' || next == '`' && p.dialect != Compose:
		return string(text[1:2]), 2, nil
	case posix:
	case p.dialect == Unknown && (continued || control > 1 || next == '0'):
		// "C:\temp" holds a tab for Compose, and not for the others.
		return "", 0, errBackslash
	case control >= 0:
		return "\n\r\t\a\b\f\v"[control : control+1], 2, nil
	case next == '0':
		return "", 0, errOctal
	}
	return `\`, 1, nil
}
