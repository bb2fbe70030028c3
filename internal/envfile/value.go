package envfile

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
)

// OddSpaces come along with pasted text. They look like a space, or like nothing, and are text to every parser.
const OddSpaces = "\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u2060\u3000\ufeff"

const nameTheReader = "name the format that the file was written for (systemd, sh, compose, docker or sops)"

var (
	errUnclosed   = errors.New("a quote is never closed")
	errAfterQuote = errors.New("text follows the closing quote; escape the quote inside the value, or " + nameTheReader)
	errBackslash  = errors.New("programs disagree about this backslash; " +
		"put the value in single quotes, or " + nameTheReader)
	errShellWord = errors.New("a shell would not take this as plain text; put the value in single quotes")
	errNoBreak   = errors.New("the value starts or ends with a no-break space or an invisible one; " +
		"remove it, or put it inside quotes")
	errTwoCommands = errors.New(`a shell would end this value early; ` +
		`put each KEY=value on its own line with no ";", or put the value in quotes`)
	errHash = errors.New(`programs disagree whether the text from " #" on is a comment; ` +
		`put the value in quotes, put a space after "#", or ` + nameTheReader)
	errOctal = errors.New("octal escapes are not read; write the character itself")
)

// piece is part of a value as it was written, without its quotes.
type piece struct {
	quote byte // 0 for none
	text  []byte
}

// value reads from after the "=" to the end of the value's last line.
func (p *parser) value() ([]byte, error) {
	spaced := len(trimLeft(p.rest)) < len(p.rest)
	p.rest = trimLeft(p.rest)
	var pieces []piece
	size := 0
	for !p.ends(spaced || len(pieces) > 0) {
		next, err := p.piece(len(pieces) == 0)
		if err != nil {
			return nil, err
		}
		pieces, size = append(pieces, next), size+len(next.text)
	}
	comment := bytes.TrimRight(p.line(), "\r")
	if bytes.ContainsRune(comment, '\r') {
		return nil, errLoneCR
	}
	if len(trimLeft(comment)) > 0 && (len(pieces) == 0 || pieces[0].quote == 0) {
		if p.mayBeCut(pieces, comment) {
			return nil, errHash
		}
		p.noteAmbiguity(CommentCut)
	}
	// Only now is the line's ending known, and so what a CRLF inside quotes means.
	value := make([]byte, 0, size)
	for _, piece := range pieces {
		p.examine(piece)
		var err error
		if value, err = p.unescape(value, piece); err != nil {
			clear(value)
			return nil, err
		}
	}
	return value, nil
}

var (
	// hashWord is a comment of one word, and remark one that is clearly not the end of a password.
	hashWord = regexp.MustCompile(`^ #\S+\s*$`)
	remark   = regexp.MustCompile(`^ #+([\pL\pM_/|,.:;'()<>?!-]*\s*$|\w+://)`)
	// oddSpaceAndHash looks like the start of a comment, and is none.
	oddSpaceAndHash = regexp.MustCompile(`[` + OddSpaces + `]#`)
	// setting is a value that nobody would take for the start of a password.
	setting = regexp.MustCompile(`(?i)^(true|false|yes|no|on|off|[\d.]+)$`)
)

// mayBeCut reports whether what follows unquoted text is as likely the rest of the value, as in PW=abc #123.
// A shell and the dotenv libraries cut it off, and systemd, Docker and sops keep it.
func (p *parser) mayBeCut(pieces []piece, comment []byte) bool {
	if p.dialect != Unknown || p.exported || len(pieces) > 0 && setting.Match(pieces[0].text) {
		return false
	}
	if len(pieces) == 0 { // the blanks before it are consumed
		comment = append([]byte{' '}, comment...)
		defer clear(comment)
	}
	return hashWord.Match(comment) && !remark.Match(comment)
}

// ends reports whether only blanks, or a comment where one may stand, are left on the line.
func (p *parser) ends(mayComment bool) bool {
	rest := trimLeft(p.rest)
	if len(rest) == 0 || rest[0] == '\n' || rest[0] == '\r' {
		return true
	}
	if rest[0] != '#' || !mayComment || p.dialect == Systemd {
		return false
	}
	// To a shell, 'a'#b is one word.
	return len(rest) < len(p.rest) || p.dialect != Shell
}

func (p *parser) piece(first bool) (piece, error) {
	switch {
	case first || p.dialect == Shell:
	case p.dialect == Systemd:
		p.rest = trimLeft(p.rest)
	case p.dialect == Unknown:
		// The two ways in which a shell script puts ' between single quotes.
		for _, splice := range []string{`\''`, `"'"'`} {
			if bytes.HasPrefix(p.rest, []byte(splice)) {
				p.rest = p.rest[len(splice)-1:]
				next, err := p.quoted()
				next.text = append([]byte{'\''}, next.text...)
				return next, err
			}
		}
		fallthrough
	default:
		return piece{}, errAfterQuote
	}
	if p.rest[0] == '"' || p.rest[0] == '\'' {
		return p.quoted()
	}
	if inside, ok := p.backticked(); ok {
		return inside, nil
	}
	return p.bare()
}

// backticked reads a whole value in backticks, which the dotenv libraries take
// as quotes. Any other backtick is text to them.
func (p *parser) backticked() (piece, bool) {
	if p.dialect != Unknown || p.rest[0] != '`' {
		return piece{}, false
	}
	text, rest, closed := bytes.Cut(p.rest[1:], []byte("`"))
	if after := (parser{rest: rest}); !closed || !after.ends(true) {
		return piece{}, false
	}
	p.rest = rest
	return piece{'`', text}, true
}

func (p *parser) quoted() (piece, error) {
	quote := p.rest[0]
	for i := 1; i < len(p.rest); i++ {
		switch c := p.rest[i]; {
		case c == '\\' && (quote == '"' || p.dialect == Compose):
			i++
		case c == quote:
			text := p.rest[1:i]
			p.rest = p.rest[i+1:]
			return piece{quote, text}, nil
		}
	}
	return piece{}, errUnclosed
}

// bare reads unquoted text, less the blanks at its end.
func (p *parser) bare() (piece, error) {
	end := 0
scan:
	for i := 0; i < len(p.rest); i++ {
		switch c := p.rest[i]; {
		case c == '\n' || c == '\r':
			break scan
		case c == '#' && i > end && p.dialect != Systemd:
			break scan
		case c == ' ' || c == '\t':
			continue
		case p.dialect == Shell && (i > end || strings.IndexByte(";&|<>()`", c) >= 0 ||
			bytes.HasPrefix(p.rest[i:], []byte("$'"))):
			return piece{}, errShellWord
		case p.dialect == Shell && (c == '"' || c == '\''):
			break scan
		case c == '\\' && (p.dialect == Shell || p.dialect == Systemd):
			if bytes.HasPrefix(p.rest[i+1:], crlf) {
				i++
			}
			i = min(i+1, len(p.rest)-1)
		}
		end = i + 1
	}
	text := p.rest[:end]
	if p.dialect == Unknown && len(bytes.Trim(text, OddSpaces)) < len(text) {
		return piece{}, errNoBreak
	}
	if p.dialect == Unknown && bytes.ContainsRune(text, '#') && oddSpaceAndHash.Match(text) {
		return piece{}, errNoBreak // what follows was probably meant as a comment
	}
	if err := p.checkOneCommand(text); err != nil {
		return piece{}, err
	}
	p.rest = p.rest[end:]
	return piece{0, text}, nil
}

var (
	// commandEnd is where a shell would end the value, and go on to something else.
	commandEnd = regexp.MustCompile(`;(\s|$)|[;\s][A-Za-z_]\w*=|\s(&&|\|\|)\s`)
	// connectionString starts as in Server=db;User=app or host=db user=app.
	connectionString = regexp.MustCompile(`^(Data Source|[^;\s=]+)=[^;\s=]`)
)

// checkOneCommand looks at unquoted text, all of which the dotenv libraries take
// as the value. After "export", it was more likely written for a shell.
func (p *parser) checkOneCommand(text []byte) error {
	if p.dialect != Unknown || !bytes.ContainsAny(text, "; \t") || !commandEnd.Match(text) {
		return nil
	}
	if p.exported && !connectionString.Match(text) {
		return errTwoCommands
	}
	p.noteAmbiguity(RestKept)
	return nil
}
