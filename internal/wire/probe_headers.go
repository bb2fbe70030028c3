package wire

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
)

// MaxHeaders limits a check's plain headers. The same limit applies to its secret headers.
const MaxHeaders = 16

func isHeaderName(name string) bool { return len(name) <= 100 && isWord(name, "!#$%&'*+-.^_`|~") }

func isFramingHeader(name string) bool {
	return slices.Contains([]string{"connection", "content-length", "transfer-encoding", "trailer"}, strings.ToLower(name))
}

// CheckHeaderNames reports the first name that a request cannot have, or has twice.
func CheckHeaderNames(names []string) error {
	seen := map[string]bool{}
	for _, name := range names {
		switch {
		case !isHeaderName(name):
			return errors.New(`each key must be a header's name alone, such as "Accept"`)
		case isFramingHeader(name):
			return fmt.Errorf("%s is set by HTTP itself: remove it", name)
		case seen[strings.ToLower(name)]:
			return fmt.Errorf("the request would have %s twice", name)
		}
		seen[strings.ToLower(name)] = true
	}
	return nil
}

func (p Probe) checkHeaders() error {
	if len(p.Headers) > MaxHeaders {
		return fmt.Errorf("headers must have at most %d entries", MaxHeaders)
	}
	names := slices.Sorted(maps.Keys(p.Headers))
	if err := CheckHeaderNames(names); err != nil {
		return fmt.Errorf("headers: %w", err)
	}
	for _, name := range names {
		switch value := p.Headers[name]; {
		case looksLikeCredential(name, value):
			return fmt.Errorf("headers: %s looks like a credential: "+
				"put it in the vault and name it in secret_headers", name)
		case Printable(value) != value:
			return fmt.Errorf("headers: %s must be printable and at most %d bytes", name, MaxText)
		case strings.EqualFold(name, "host") && !isAuthority(value):
			return errors.New("headers: Host must be a host, with an optional port")
		}
	}
	return nil
}

func looksLikeCredential(name, value string) bool {
	lastWord := strings.ToLower(name[strings.LastIndexAny(name, "-_")+1:])
	scheme, _, hasScheme := strings.Cut(strings.ToLower(value), " ")
	return isCredentialName(name) || isCredentialName(lastWord) || lastWord == "cookie" ||
		hasScheme && (scheme == "bearer" || scheme == "basic")
}

func isAuthority(text string) bool {
	if host, port, err := net.SplitHostPort(text); err == nil {
		return IsHost(host) && isPort(port)
	}
	return IsHost(strings.Trim(text, "[]"))
}
