package probe

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"postern/internal/wire"
)

func TestAllowlist(t *testing.T) {
	for _, c := range []struct {
		entry, host, to string
		want            bool
	}{
		{"localhost", "127.0.0.1", "127.0.0.1:80", true},
		{"localhost", "db", "[::1]:80", true},
		{"localhost", "localhost", "192.0.2.1:80", false},
		{"LOCALHOST.:80", "localhost", "127.0.1.1:80", true},
		{"localhost:80", "localhost", "127.0.0.1:81", false},
		{"192.0.2.1", "db", "192.0.2.1:1", true},
		{"192.0.2.1", "db", "192.0.2.2:1", false},
		{"192.0.2.9/24:5432", "db", "192.0.2.200:5432", true},
		{"192.0.2.0/24:5432", "db", "192.0.2.200:22", false},
		{"2001:db8::1", "db", "[2001:db8::1]:1", true},
		{"[2001:db8::1]", "db", "[2001:db8::2]:1", false},
		{"2001:db8::/32", "db", "[2001:db8::2]:1", true},
		{"[2001:db8::/32]:80", "db", "[2001:db8::2]:80", true},
		{"[2001:db8::1]:80", "db", "[2001:db8::1]:81", false},
		{"fe80::/10", "db", "[fe80::1%eth0]:1", true},
		{"0.0.0.0/0", "0.0.0.0", "0.0.0.0:1", false},
		{"db.test", "DB.test.", "10.0.0.1:1", true},
		{"db.test", "other.test", "10.0.0.1:1", false},
		{"db.test:2", "db.test", "10.0.0.1:1", false},
		{"db.test", "db.test", "127.0.0.1:1", false},
		{"db.test", "db.test", "169.254.0.1:1", false},
	} {
		if got := allowing(t, c.entry).allows(c.host, netip.MustParseAddrPort(c.to)); got != c.want {
			t.Errorf("%q allows %s at %s: %t", c.entry, c.host, c.to, got)
		}
	}
	for _, entry := range []string{
		"", "*", "*.test", "run/socket", "db:0", "db:http", "db:65536", ":80", "10.0.0.0/33", "10.0.0.256",
		"http://db", "fe80::1%eth0", "::ffff:10.0.0.1",
	} {
		if _, err := ParseAllowlist([]string{entry}); err == nil {
			t.Errorf("%q was accepted", entry)
		}
	}
}

func TestForbiddenAddressIsNotDialled(t *testing.T) {
	for _, kind := range kinds {
		for _, address := range []string{"127.0.0.1:1", "db.test:1", "localhost:1", "[::ffff:127.0.0.1]:1"} {
			for _, list := range []Allowlist{{}, allowing(t, "localhost:2", "other.test", "198.51.100.0/24", "::/0")} {
				via := &fakeNetwork{names: map[string][]string{"db.test": {"192.0.2.1"}, "localhost": {"127.0.0.1"}}}
				got := run(t.Context(), rule(kind, address), Credential{}, list, via)
				if got.Verdict != wire.Unmeasured || !strings.HasPrefix(got.Reason, "address not allowed") || via.dialled != nil {
					t.Errorf("%s at %s: %+v, after dialling %v", kind, address, got, via.dialled)
				}
				if list.ranges == nil && via.looked != nil {
					t.Errorf("looked up %v, though nothing is allowed", via.looked)
				}
			}
		}
	}
	dir := t.TempDir()
	for _, path := range []string{dir + "/other", dir + "/socket/../other", dir + "/below/.s.PGSQL.5432"} {
		expect(t, Run(t.Context(), rule(wire.TCP, path), Credential{}, allowing(t, dir, dir+"/socket")), wire.Unmeasured, "address not allowed")
	}
}

func TestWildcardAddressGetsAHintThatWorks(t *testing.T) {
	for _, address := range []string{"0.0.0.0:1", "[::]:1"} {
		expect(t, run(t.Context(), rule(wire.TCP, address), Credential{}, allowing(t, address), &fakeNetwork{}), wire.Unmeasured, "use localhost")
	}
}

func TestOnlyAllowedAnswersAreDialled(t *testing.T) {
	via := &fakeNetwork{
		names:  map[string][]string{"db.test": {"198.51.100.1", "192.0.2.1", "::ffff:192.0.2.2"}},
		routes: map[string]string{"192.0.2.2:1": saying(t, "+PONG\r\n")},
	}
	expect(t, run(t.Context(), rule(wire.Redis, "db.test:1"), Credential{}, allowing(t, "192.0.2.0/24"), via), wire.Up, "")
	if !slices.Equal(via.dialled, []string{"192.0.2.1:1", "192.0.2.2:1"}) || len(via.looked) != 1 {
		t.Errorf("looked up %v and dialled %v", via.looked, via.dialled)
	}
}

func TestFailureToConnect(t *testing.T) {
	for _, c := range []struct {
		address string
		err     error
		want    wire.Verdict
		reason  string
	}{
		{"192.0.2.1:1", syscall.EMFILE, wire.Unmeasured, "descriptors"},
		{"192.0.2.1:1", syscall.EADDRNOTAVAIL, wire.Unmeasured, "port"},
		{"192.0.2.1:1", syscall.ENETUNREACH, wire.Unmeasured, "no route"},
		{"192.0.2.1:1", syscall.EPERM, wire.Unmeasured, "not permitted"},
		{"192.0.2.1:1", syscall.EHOSTUNREACH, wire.Down, "unreachable"},
		{"192.0.2.1:1", os.ErrDeadlineExceeded, wire.Down, "in time"},
		{"db.test:1", &net.DNSError{IsNotFound: true}, wire.Down, "does not exist"},
		{"db.test:1", &net.DNSError{IsTimeout: true}, wire.Unmeasured, "resolver"},
	} {
		got := run(t.Context(), rule(wire.TCP, c.address), Credential{}, allowing(t, c.address), &fakeNetwork{err: c.err})
		expect(t, got, c.want, c.reason)
	}
}

type silentResolver struct{ network }

func (silentResolver) lookup(ctx context.Context, _ string) ([]netip.Addr, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestTimeLimitCoversTheLookup(t *testing.T) {
	p := rule(wire.TCP, "db.test:1")
	p.TimeoutMS = 10
	expect(t, run(t.Context(), p, Credential{}, allowing(t, "db.test"), silentResolver{}), wire.Unmeasured, "resolver")
}

func TestNothingIsSentForWhatCannotBeMeasured(t *testing.T) {
	const address = "192.0.2.1:1"
	https := rule(wire.HTTP, address)
	https.URL = "https://service.test/"
	for reason, c := range map[string]struct {
		p wire.Probe
		c Credential
	}{
		"invalid rule: timeout": {wire.Probe{Kind: wire.TCP, Address: address}, Credential{}},
		"use an https url":      {rule(wire.HTTP, address), login("", "token")},
		"zero byte":             {rule(wire.Postgres, address), login("app\x00options\x00-c", "x")},
		"colon":                 {https, login("a:b", "x")},
		"line break":            {https, login("", "token\n")},
	} {
		via := &fakeNetwork{}
		expect(t, run(t.Context(), c.p, c.c, allowing(t, address), via), wire.Unmeasured, reason)
		if via.dialled != nil {
			t.Errorf("%s: dialled %v", reason, via.dialled)
		}
	}
}
