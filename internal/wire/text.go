package wire

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Printable makes a peer's text safe for one line of a terminal or log, and
// cuts it to MaxText bytes.
func Printable(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
	if len(text) > MaxText {
		text = strings.ToValidUTF8(text[:MaxText-3], "") + "..."
	}
	return text
}

var (
	backticked = regexp.MustCompile("`[^`]*`?")
	// nodeAdvice is the commands that a node has cause to advise.
	nodeAdvice = regexp.MustCompile("^`" + `(postern retry|postern-node [a-z-]+|journalctl -u [\w:.@\\-]+)` + "`$")
)

// printableReason is Printable for a node's text that becomes part of the hub's messages. There, backticks
// mark a command to copy, so those of a path or a server's answer become plain quotes.
func printableReason(text string) string {
	text = Printable(text)
	if !strings.Contains(text, "`") {
		return text
	}
	return backticked.ReplaceAllStringFunc(text, func(quoted string) string {
		if nodeAdvice.MatchString(quoted) {
			return quoted
		}
		return strings.ReplaceAll(quoted, "`", "'")
	})
}

// ParseURL reads a hub's or node's address, and returns it as https://host:port.
func ParseURL(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.User != nil || Printable(text) != text {
		return "", errors.New("an address must be https://host:port, with no user or password")
	}
	if u.Scheme != "https" || u.Hostname() == "" || strings.TrimSuffix(u.RequestURI(), "/") != "" || u.Fragment != "" {
		return "", fmt.Errorf("%q must be https://host:port, with no path", text)
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return "", fmt.Errorf("%q: the port must be from 1 to 65535", text)
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host}).String(), nil
}
