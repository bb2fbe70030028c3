package probe

import (
	"net/netip"
	"strings"
	"testing"
)

func FuzzParseAllowlist(f *testing.F) {
	for _, entry := range []string{"localhost", "db.example:5432", "10.0.0.0/8", "[fd00::/8]:5432", "/run/postgresql", "[::1]", "db:0", "0x7f.1"} {
		f.Add(entry)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		list, err := ParseAllowlist([]string{entry})
		if err != nil {
			return
		}
		if list.allowsSocket("/run/other") && !strings.Contains(entry, "other") {
			t.Errorf("%q allows another socket", entry)
		}
		for _, r := range list.ranges {
			if !r.prefix.IsValid() || len(list.names)+len(list.sockets) > 0 {
				t.Errorf("%q became %+v", entry, list)
			}
		}
		for _, n := range list.names {
			for _, ip := range []string{"127.0.0.1", "::1", "fe80::1", "0.0.0.0"} {
				if list.allows(n.name, netip.AddrPortFrom(netip.MustParseAddr(ip), uint16(n.port))) {
					t.Errorf("the name %q allows %s", entry, ip)
				}
			}
		}
	})
}
