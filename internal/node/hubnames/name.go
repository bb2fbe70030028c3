// Package hubnames follows the host names in hub_addresses. Of an answer from
// DNS it keeps only parsed addresses, and it keeps them until there is a better
// answer. Start at [Book].
package hubnames

import (
	"fmt"
	"regexp"
	"strings"
)

// Name is a host name in lower case. It has no character that a unit file or a command line gives a meaning.
type Name string

// The last label starts with a letter, so that a mistyped address is no name.
var wellFormed = regexp.MustCompile(`^([a-z0-9_][a-z0-9_-]*\.)*[a-z][a-z0-9_-]*$`)

const maxName = 253

// Parse checks a host name. A dot at its end changes nothing.
func Parse(text string) (Name, error) {
	name := strings.TrimSuffix(strings.ToLower(text), ".")
	if len(name) > maxName || !wellFormed.MatchString(name) {
		return "", fmt.Errorf("%q is not an IP address, a CIDR or a host name in ASCII, without https:// or a port", text)
	}
	return Name(name), nil
}

// query adds a final dot to a name that has a dot, so that no search domain is tried.
// Otherwise a wildcard in one of those could answer while the name's own record is missing.
func (n Name) query() string {
	if strings.Contains(string(n), ".") {
		return string(n) + "."
	}
	return string(n)
}
