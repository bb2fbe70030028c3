package probe

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"postern/internal/wire"
)

// Allowlist is where a node lets checks connect. The zero value allows nothing.
type Allowlist struct {
	ranges  []allowedRange
	names   []allowedName
	sockets []string
	// key is the list's key in node.toml, for messages. Empty means allow_checks.
	key string
}

type allowedRange struct {
	prefix netip.Prefix
	port   allowedPort
}

type allowedName struct {
	name string
	port allowedPort
}

// allowedPort is one port, or any if zero.
type allowedPort uint16

func (p allowedPort) covers(port uint16) bool { return p == 0 || uint16(p) == port }

// ParseAllowlist reads allow_checks. An entry is a host name, an IP address or
// a CIDR, each with an optional port ("[fd00::/8]:5432" for IPv6), or the
// absolute path of a socket or of a directory of PostgreSQL sockets.
//
// "localhost" stands for the loopback addresses. Any other name allows checks
// that use that name, but not to reach loopback or link-local addresses
// through it: whoever answers for the name could otherwise aim a check at the
// node's own services.
func ParseAllowlist(entries []string) (Allowlist, error) { return ParseAllowlistOf("", entries) }

// ParseAllowlistOf is ParseAllowlist for another key of node.toml, which errors and reasons then name.
func ParseAllowlistOf(key string, entries []string) (Allowlist, error) {
	list := Allowlist{key: key}
	for _, entry := range entries {
		if err := list.add(entry); err != nil {
			return Allowlist{}, fmt.Errorf("%s: %q: %w", list.keyName(), entry, err)
		}
	}
	return list, nil
}

func (l Allowlist) keyName() string { return cmp.Or(l.key, "allow_checks") }

// Empty reports whether l allows nothing.
func (l Allowlist) Empty() bool { return len(l.ranges)+len(l.names)+len(l.sockets) == 0 }

// Plus returns a list that allows what either list allows. Its messages name l's key.
func (l Allowlist) Plus(other Allowlist) Allowlist {
	return Allowlist{
		ranges:  slices.Concat(l.ranges, other.ranges),
		names:   slices.Concat(l.names, other.names),
		sockets: slices.Concat(l.sockets, other.sockets),
		key:     l.key,
	}
}

func (l *Allowlist) add(entry string) error {
	if filepath.IsAbs(entry) {
		l.sockets = append(l.sockets, filepath.Clean(entry))
		return nil
	}
	host, port := entry, allowedPort(0)
	if before, after, err := net.SplitHostPort(entry); err == nil {
		number, err := strconv.ParseUint(after, 10, 16)
		if err != nil || number == 0 {
			return errors.New("the port must be a number from 1 to 65535")
		}
		host, port = before, allowedPort(number)
	} else if strings.HasPrefix(entry, "[") && strings.HasSuffix(entry, "]") {
		host = entry[1 : len(entry)-1]
	}

	prefix, err := netip.ParsePrefix(host)
	if ip, ipErr := netip.ParseAddr(host); ipErr == nil {
		if ip.Zone() != "" {
			return errors.New("remove the zone, which begins at the %")
		}
		prefix, err = ip.Prefix(ip.BitLen())
	}
	switch {
	case err == nil && prefix.Addr().Is4In6():
		return errors.New("remove ::ffff: from the IPv4 address")
	case err == nil:
		l.ranges = append(l.ranges, allowedRange{prefix, port})
	case canonicalName(host) == "localhost":
		l.ranges = append(l.ranges,
			allowedRange{netip.MustParsePrefix("127.0.0.0/8"), port},
			allowedRange{netip.MustParsePrefix("::1/128"), port})
	case wire.IsHost(host):
		l.names = append(l.names, allowedName{canonicalName(host), port})
	default:
		return errors.New("want a host name, an IP address or a CIDR, each with an optional port, " +
			"or a socket's absolute path")
	}
	return nil
}

func canonicalName(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

// mayAllow reports whether any address of host could be allowed. If none could, host need not be looked up.
func (l Allowlist) mayAllow(host string, port uint16) bool {
	return l.allowsName(host, port) ||
		slices.ContainsFunc(l.ranges, func(r allowedRange) bool { return r.port.covers(port) })
}

func (l Allowlist) allowsName(host string, port uint16) bool {
	host = canonicalName(host)
	return slices.ContainsFunc(l.names, func(n allowedName) bool { return n.name == host && n.port.covers(port) })
}

// allows reports whether a check that names host may connect to the address to.
func (l Allowlist) allows(host string, to netip.AddrPort) bool {
	ip := to.Addr().WithZone("")
	if ip.IsUnspecified() { // the kernel would connect to loopback instead
		return false
	}
	for _, r := range l.ranges {
		if r.prefix.Contains(ip) && r.port.covers(to.Port()) {
			return true
		}
	}
	return ip.IsGlobalUnicast() && l.allowsName(host, to.Port())
}

// allowsSocket takes a clean path.
func (l Allowlist) allowsSocket(path string) bool {
	return slices.Contains(l.sockets, path) ||
		isPostgresSocket(path) && slices.Contains(l.sockets, filepath.Dir(path))
}
