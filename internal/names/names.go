// Package names is the grammar of secret names, selectors, grants and the short
// names of nodes, targets and checks. All of them are plain ASCII, so they are
// safe as file names and in logs, terminals and unit files.
package names

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// MaxSecret is the longest secret name, in bytes.
const MaxSecret = 255

var (
	segment = regexp.MustCompile(`^[A-Za-z0-9_.@+][A-Za-z0-9_.@+-]*$`)
	short   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
)

// CheckSecret returns an error if name is not a valid secret name. The error does not quote name, because it might
// be a value that was typed in the wrong place.
func CheckSecret(name string) error {
	if len(name) > MaxSecret {
		return fmt.Errorf("a name is at most %d bytes, and this one has %d", MaxSecret, len(name))
	}
	if folder, found := strings.CutSuffix(name, "/"); found && CheckSecret(folder) == nil {
		return errors.New(`a name that ends in "/" is a folder: name a secret in it, such as app/DB_PASSWORD`)
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "." || part == ".." || !segment.MatchString(part) {
			return errors.New(`a name is words of letters, digits and "_.-@+" joined by "/", such as app/DB_PASSWORD`)
		}
	}
	return nil
}

// CheckShort returns an error if name is not valid for a node, target, check or label.
func CheckShort(name string) error {
	if len(name) > 63 || !short.MatchString(name) {
		return fmt.Errorf(`%.70q must be 1 to 63 letters, digits and "_.-", and start with a letter or digit`, name)
	}
	return nil
}

// Key is the last segment of a secret's name.
func Key(name string) string {
	return name[strings.LastIndexByte(name, '/')+1:]
}

// Under reports whether name is prefix itself or lies below it. The empty
// prefix covers everything.
func Under(name, prefix string) bool {
	rest, ok := strings.CutPrefix(name, prefix)
	return ok && (prefix == "" || rest == "" || rest[0] == '/')
}

// Selector is a secret's name, or "folder/*" for the secrets directly in it.
type Selector string

// Check returns an error if s is not a valid selector.
func (s Selector) Check() error {
	base, _ := s.Split()
	if strings.Contains(base, "*") {
		return fmt.Errorf(`selector %.300q: "*" must be the whole last part, as in app/*`, s)
	}
	if err := CheckSecret(base); err != nil {
		return fmt.Errorf("selector %.300q: %w", s, err)
	}
	return nil
}

// Split returns the folder if s is a wildcard, and otherwise the name.
func (s Selector) Split() (base string, wildcard bool) {
	return strings.CutSuffix(string(s), "/*")
}

// Matches reports whether s selects the secret name.
func (s Selector) Matches(name string) bool {
	both := SelectorsOf(name)
	return s == both[0] || s == both[1]
}

// SelectorsOf returns the only two selectors that can match name.
func SelectorsOf(name string) [2]Selector {
	return [2]Selector{Selector(name), Selector(strings.TrimSuffix(name, Key(name)) + "*")}
}

// Grants are the names that a node may receive, each with all that lies below it.
type Grants []string

// Cover reports whether every name that s can match is granted.
func (g Grants) Cover(s Selector) bool {
	base, _ := s.Split()
	for _, grant := range g {
		if grant != "" && Under(base, grant) {
			return true
		}
	}
	return false
}

// Lack is the opposite of Cover.
func (g Grants) Lack(s Selector) bool { return !g.Cover(s) }

// ParsePrefix reads a grant or an import's prefix, with or without a final "/".
func ParsePrefix(text string) (string, error) {
	if base, wildcard := Selector(text).Split(); wildcard {
		return "", fmt.Errorf("a prefix covers everything below it and takes no wildcard: write %q", base)
	}
	prefix := strings.TrimSuffix(text, "/")
	return prefix, CheckSecret(prefix)
}

// ParseLabel reads "key=value".
func ParseLabel(text string) (key, value string, err error) {
	key, value, ok := strings.Cut(text, "=")
	if !ok {
		return "", "", fmt.Errorf("label %q must be key=value, such as role=web", text)
	}
	if err := errors.Join(CheckShort(key), CheckShort(value)); err != nil {
		return "", "", fmt.Errorf("label %q: %w", text, err)
	}
	return key, value, nil
}
