package probe

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"postern/internal/wire"
)

// network looks up names and opens connections. Tests replace it.
type network interface {
	lookup(ctx context.Context, host string) ([]netip.Addr, error)
	dial(ctx context.Context, to netip.AddrPort, deadline time.Time, knock bool) (net.Conn, error)
}

type hostNetwork struct{}

func (hostNetwork) lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func (hostNetwork) dial(ctx context.Context, to netip.AddrPort, deadline time.Time, knock bool) (net.Conn, error) {
	dialer := net.Dialer{Deadline: deadline, KeepAlive: -1} // keep-alives would cost four system calls
	dialer.Control = prepareSocket(knock)
	return dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, to)
}

// endpoint is where a rule says to connect: a socket, or a host and port.
type endpoint struct {
	socket string
	host   string
	port   uint16
	url    *url.URL // for http
}

// endpointOf takes a probe that has passed Check.
func endpointOf(p wire.Probe) endpoint {
	var e endpoint
	if p.Kind == wire.HTTP {
		e.url, _ = url.Parse(p.URL)
	}
	if filepath.IsAbs(p.Address) {
		e.socket = filepath.Clean(p.Address)
		if p.Kind == wire.Postgres {
			e.socket = postgresSocket(e.socket)
		}
		return e
	}
	host, port, _ := net.SplitHostPort(p.Service())
	number, _ := strconv.ParseUint(port, 10, 16)
	e.host, e.port = host, uint16(number)
	return e
}

const postgresSocketPrefix = ".s.PGSQL."

func isPostgresSocket(path string) bool {
	return strings.HasPrefix(filepath.Base(path), postgresSocketPrefix)
}

// postgresSocket takes a socket or, as libpq does, the directory that holds it.
func postgresSocket(path string) string {
	if isPostgresSocket(path) {
		return path
	}
	if info, err := os.Stat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		return path
	}
	return filepath.Join(path, postgresSocketPrefix+"5432")
}

// lacks is the finding for an address that is not on the list.
func (l Allowlist) lacks(address string) finding {
	return unmeasured("address not allowed: add " + address + " to " + l.keyName() + " in node.toml")
}

// connect sets a.conn, and a.tls by the address that answered.
func (a *attempt) connect(ctx context.Context, allow Allowlist, via network) error {
	a.endpoint = endpointOf(a.Probe)
	if socket := a.endpoint.socket; socket != "" {
		conn, err := dialSocket(ctx, socket, allow, a.deadline)
		if err != nil {
			return err
		}
		return a.useConn(conn, true)
	}

	addresses, err := a.candidates(ctx, allow, via)
	if err != nil {
		return err
	}
	var failure error
	for i, to := range addresses {
		// Each address gets a share of the time, so that one which never answers leaves time for the next.
		share := time.Until(a.deadline) / time.Duration(len(addresses)-i)
		conn, err := via.dial(ctx, to, time.Now().Add(share), a.OnlyConnects())
		if err == nil {
			return a.useConn(conn, to.Addr().IsLoopback())
		}
		// A refusal over IPv4 says more than having no route for IPv6.
		if failure == nil || localFault(failure) != "" {
			failure = err
		}
	}
	return failure
}

func (a *attempt) useConn(conn net.Conn, local bool) (err error) {
	a.tls = a.chooseTLS(local)
	a.conn, err = newBoundedConn(conn, a.deadline)
	return err
}

// candidates returns the addresses that may be dialled: at least one, or an error.
func (a *attempt) candidates(ctx context.Context, allow Allowlist, via network) ([]netip.AddrPort, error) {
	host, port := a.endpoint.host, a.endpoint.port
	ip, err := netip.ParseAddr(host)
	ips := []netip.Addr{ip}
	if err != nil {
		if !allow.mayAllow(host, port) {
			return nil, allow.lacks(net.JoinHostPort(host, strconv.Itoa(int(port))))
		}
		if ips, err = a.resolve(ctx, via); err != nil {
			return nil, err
		}
	}

	var allowed []netip.AddrPort
	for _, ip := range ips {
		if to := netip.AddrPortFrom(ip.Unmap(), port); allow.allows(host, to) {
			allowed = append(allowed, to)
		}
	}
	if len(allowed) == 0 {
		first := ips[0].Unmap()
		if first.IsUnspecified() {
			return nil, unmeasured("address not allowed: a server can listen on " + first.String() +
				", but a check must use localhost or another address")
		}
		return nil, allow.lacks(netip.AddrPortFrom(first, port).String())
	}
	if a.Kind == wire.HTTP && a.chooseTLS(false) == tlsImplied {
		// An http URL's port cannot be expected to speak TLS.
		allowed = slices.DeleteFunc(allowed, func(to netip.AddrPort) bool { return !to.Addr().IsLoopback() })
		if len(allowed) == 0 {
			return nil, unmeasured("the credential would cross the network in the clear: " +
				`use an https url, or set tls = "off"`)
		}
	}
	return allowed, nil
}

func (a *attempt) resolve(ctx context.Context, via network) ([]netip.Addr, error) {
	ctx, cancel := context.WithDeadline(ctx, a.deadline)
	defer cancel()
	ips, err := via.lookup(ctx, a.endpoint.host)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return nil, down("the host name does not exist")
	}
	if err != nil || len(ips) == 0 {
		return nil, unmeasured("the node's resolver gave no answer")
	}
	return ips, nil
}
