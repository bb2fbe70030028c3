// Package envfile writes and reads files of KEY=value lines. There is no one
// such format: [Encode] writes what one named program reads back unchanged, and
// [Parse] reads them. No error holds part of a value.
package envfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"unicode"
	"unicode/utf8"

	"postern/internal/secret"
)

// Dialect names the program that reads a file.
type Dialect string

// The dialects.
const (
	Systemd Dialect = "systemd" // EnvironmentFile=
	Shell   Dialect = "sh"      // a POSIX shell's "." command
	Compose Dialect = "compose" // Docker Compose's env_file and .env
	Docker  Dialect = "docker"  // docker run --env-file
)

// quoting is how a dialect writes a value.
type quoting struct {
	mark    string
	escapes [256]string
}

var quotings = map[Dialect]*quoting{
	Systemd: {`"`, [256]string{'\\': `\\`, '"': `\"`, '$': `\$`, '`': "\\`"}},
	Shell:   {`'`, [256]string{'\'': `'\''`}},
	Compose: {`"`, [256]string{'\\': `\\`, '"': `\"`, '$': `\$`, '\n': `\n`, '\r': `\r`}},
	Docker:  {},
}

func (d Dialect) check() error {
	if quotings[d] == nil {
		return fmt.Errorf("unknown env dialect %q", d)
	}
	return nil
}

var variable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// CheckKey says why key cannot be written as a variable's name.
func CheckKey(key string) error {
	if !variable.MatchString(key) {
		return fmt.Errorf(`%q cannot name a variable: use letters, digits and "_", and do not start with a digit`, key)
	}
	return nil
}

// Encode writes values, which are by key, in the order of their keys. It refuses
// a value that d cannot hold, since programs print a line that they cannot parse.
func Encode(d Dialect, values secret.Set) (secret.Value, error) {
	if err := d.check(); err != nil {
		return secret.Value{}, err
	}
	q, keys, size := quotings[d], slices.Sorted(maps.Keys(values)), 0
	env := environment{dialect: d}
	for _, key := range keys {
		if err := CheckKey(key); err != nil {
			return secret.Value{}, err
		}
		value := values[key].Expose()
		line := len(key) + len("=") + q.size(value)
		err := d.checkValue(value)
		if d == Docker && line >= bufio.MaxScanTokenSize {
			err = errors.New("the docker format cannot hold a line of 64 KiB or more")
		}
		if err == nil {
			err = env.add(key, value)
		}
		if err != nil {
			return secret.Value{}, fmt.Errorf("%s: %w; use another format, such as raw or directory", key, err)
		}
		size += line + len("\n")
	}
	// Sized exactly, because growing would leave copies that nobody can clear.
	text := make([]byte, 0, size)
	for _, key := range keys {
		text = append(append(text, key...), '=')
		text = append(q.append(text, values[key].Expose()), '\n')
	}
	return secret.New(text), nil
}

// Quote returns value as it stands after the "=" in dialect d. It refuses a
// value that is too long even for a key of one letter.
func Quote(d Dialect, value []byte) ([]byte, error) {
	if err := errors.Join(d.check(), d.checkValue(value)); err != nil {
		return nil, err
	}
	env := environment{dialect: d}
	if err := env.add("K", value); err != nil {
		return nil, err
	}
	q := quotings[d]
	return q.append(make([]byte, 0, q.size(value)), value), nil
}

func (d Dialect) checkValue(value []byte) error {
	var what string
	switch {
	case bytes.IndexByte(value, 0) >= 0:
		what = "a NUL byte"
	case (d == Systemd || d == Docker) && !utf8.Valid(value):
		what = "bytes that are not UTF-8"
	case d == Systemd && bytes.ContainsFunc(value, refusedBySystemd):
		what = "a byte order mark or a Unicode noncharacter"
	case d == Docker && bytes.IndexByte(value, '\n') >= 0:
		what = "a line break"
	case d == Docker && bytes.HasSuffix(value, []byte("\r")):
		what = "a final carriage return"
	default:
		return nil
	}
	return fmt.Errorf("the %s format cannot hold %s", d, what)
}

func refusedBySystemd(r rune) bool {
	return r >= 0xFDD0 && (r == 0xFEFF || unicode.Is(unicode.Noncharacter_Code_Point, r))
}

func (q *quoting) size(value []byte) int {
	n := 2 * len(q.mark)
	for _, c := range value {
		n += max(len(q.escapes[c]), 1)
	}
	return n
}

func (q *quoting) append(text, value []byte) []byte {
	text = append(text, q.mark...)
	for _, c := range value {
		if escape := q.escapes[c]; escape != "" {
			text = append(text, escape...)
		} else {
			text = append(text, c)
		}
	}
	return append(text, q.mark...)
}
