package wire

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MaxProbeTimeout is the longest that one attempt may take.
const MaxProbeTimeout = time.Minute

const useSecret = `put the password in the vault and name it in "secret"`

// Check returns the first error in p, and names its key in hub.toml. The error quotes no value, because that might
// be a password in the wrong place.
func (p Probe) Check() error {
	if !slices.Contains([]ProbeKind{Postgres, MySQL, Redis, HTTP, TCP}, p.Kind) {
		return errors.New("kind must be postgres, mysql, redis, http or tcp")
	}
	if p.TimeoutMS < 1 || p.TimeoutMS > MaxProbeTimeout.Milliseconds() {
		return fmt.Errorf("timeout must be from 1ms to %.0fs", MaxProbeTimeout.Seconds())
	}
	for _, check := range []func(Probe) error{Probe.checkKeys, Probe.checkAddress, Probe.checkDatabase, Probe.checkTLS} {
		if err := check(p); err != nil {
			return err
		}
	}
	if p.Kind == HTTP {
		return p.checkHTTP()
	}
	return nil
}

// AsksForTLS reports whether the check's config asks for TLS, whatever its address is.
func (p Probe) AsksForTLS() bool {
	return p.TLS == TLSOn || p.CA != "" || p.ServerName != ""
}

func (p Probe) checkKeys() error {
	for _, key := range []struct {
		name      string
		misplaced bool
	}{
		{"database", p.Database != "" && (p.Kind == HTTP || p.Kind == TCP)},
		{"url", p.URL != "" && p.Kind != HTTP},
		{"auth", p.Auth != "" && p.Kind != HTTP},
		{"header", p.Header != "" && p.Kind != HTTP},
		{"headers", len(p.Headers) > 0 && p.Kind != HTTP},
		{"expect_status", len(p.ExpectStatus) > 0 && p.Kind != HTTP},
		{"expect_body", p.ExpectBody != "" && p.Kind != HTTP},
	} {
		if key.misplaced {
			return fmt.Errorf("%s does not belong in a check of kind %s: remove it", key.name, p.Kind)
		}
	}
	return nil
}

func (p Probe) checkAddress() error {
	const maxSocketPath = 107 // sun_path, less its terminator
	switch {
	case p.Address == "" && p.Kind == HTTP:
		return nil
	case strings.HasPrefix(p.Address, "/") && !isConnectionString(p.Address):
		if len(p.Address) > maxSocketPath || Printable(p.Address) != p.Address {
			return fmt.Errorf("address: a socket's path must be printable and at most %d bytes", maxSocketPath)
		}
		return nil
	case isConnectionString(p.Address) || strings.Contains(p.Address, "@"):
		return errors.New("address must be host:port or a socket's path, not a connection string or a login: " + useSecret)
	}
	host, port, err := net.SplitHostPort(p.Address)
	if err != nil || !IsHost(host) {
		return errors.New("address must be host:port, [IPv6]:port or a socket's absolute path")
	}
	if !isPort(port) {
		return errors.New("address: the port must be a number from 1 to 65535")
	}
	return nil
}

func (p Probe) checkDatabase() error {
	switch {
	case p.Database == "":
		return nil
	case isConnectionString(p.Database):
		return errors.New("database must be a name, not a connection string: " + useSecret)
	case Printable(p.Database) != p.Database:
		return fmt.Errorf("database must be printable and at most %d bytes", MaxText)
	case p.Kind == Redis:
		if _, err := strconv.ParseUint(p.Database, 10, 31); err != nil {
			return errors.New(`database must be a number for redis, such as "0"`)
		}
	}
	return nil
}

func (p Probe) checkTLS() error {
	const maxCA = 256 << 10 // it travels with every attempt
	switch {
	case p.TLS != TLSAuto && p.TLS != TLSOn && p.TLS != TLSOff:
		return errors.New(`tls must be "on" or "off", or left out`)
	case p.TLS == TLSOff && p.AsksForTLS():
		return errors.New(`ca_file and server_name mean nothing with tls = "off": remove one or the other`)
	case len(p.CA) > maxCA:
		return fmt.Errorf("ca_file must be at most %d bytes: keep only the authority that the service uses", maxCA)
	case p.ServerName != "" && !IsHost(p.ServerName):
		return errors.New("server_name must be a host name or an IP address, with no port")
	case p.AsksForTLS() && p.ServerName == "" && p.Kind != HTTP && strings.HasPrefix(p.Address, "/"):
		return errors.New("server_name is required for TLS over a socket")
	}
	_, err := p.Roots()
	return err
}

// IsHost reports whether text is an IP address or an ASCII host name.
func IsHost(text string) bool {
	if _, err := netip.ParseAddr(text); err == nil {
		return Printable(text) == text // a zone may hold anything
	}
	var last string
	for last = range strings.SplitSeq(strings.TrimSuffix(text, "."), ".") {
		if len(last) > 63 || !isWord(last, "-_") {
			return false
		}
	}
	// A name that ends in a number is a mistyped address.
	return len(text) <= 253 && strings.Trim(last, "0123456789") != ""
}

// isWord reports whether text is not empty, and has only ASCII letters, digits and the given punctuation.
func isWord(text, punctuation string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(punctuation, r)
	})
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port != 0
}

func isConnectionString(text string) bool {
	return strings.Contains(text, "://") || strings.Contains(text, "=")
}
