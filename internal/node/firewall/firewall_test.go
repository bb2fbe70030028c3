package firewall

import (
	"io/fs"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"postern/internal/node/config"
)

var hubs = []netip.Prefix{netip.MustParsePrefix("192.0.2.7/32"), netip.MustParsePrefix("2001:db8::/64")}

func TestRulesKeepToTheListenAddress(t *testing.T) {
	port, _ := PortOf(&config.Node{Listen: "192.0.2.9:7641", HubNetworks: hubs})
	accept, drop := port.NftRules()
	want := []string{"ip saddr 192.0.2.7/32 ip daddr 192.0.2.9 tcp dport 7641 accept", "ip daddr 192.0.2.9 tcp dport 7641 counter drop"}
	if diff := cmp.Diff(want, append(accept, drop...)); diff != "" {
		t.Error(diff)
	}
	for _, commands := range []string{port.Iptables(), port.Ufw()} {
		if !strings.Contains(commands, "192.0.2.9") || strings.Contains(commands, "::") {
			t.Errorf("got\n%s", commands)
		}
	}
}

func TestAFamilyWithoutAHubIsStillClosed(t *testing.T) {
	port, _ := PortOf(&config.Node{Listen: ":7641", HubNetworks: hubs[:1]})
	for rules, want := range map[string]string{
		port.Nftables(): "\ttcp dport 7641 counter drop",
		port.Iptables(): "ip6tables -A POSTERN -j DROP",
		port.Ufw():      "deny proto tcp from ::/0",
	} {
		if !strings.Contains(rules, want) {
			t.Errorf("no %q in\n%s", want, rules)
		}
	}
}

func file(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }

func TestSSHPortsAreFound(t *testing.T) {
	link := func(to string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(to), Mode: fs.ModeSymlink} }
	root := fstest.MapFS{
		"etc/ssh/sshd_config": file("#Port 1\nInclude d/*.conf /etc/ssh/loop\n  PORT=2201\r\nListenAddress [::1]:2202\nListenAddress ::1\n"),
		"etc/ssh/d/a.conf":    file("Port \"2203\" # moved\n"),
		"etc/ssh/loop":        file("Include loop"),
		"proc/10/stat":        file("10 (dropbear) S 1 10"),
		"proc/10/fd/3":        link("socket:[71]"),
		"proc/11/stat":        file("11 (sshd) S 10 11"),
		"proc/11/fd/3":        link("socket:[72]"),
		"proc/12/stat":        file("12 (nginx) S 1 12"),
		"proc/12/fd/3":        link("socket:[73]"),
		"proc/13/stat":        file("13 (sshd) S 1 13"),
		"proc/13/fd/3":        link("socket:[74]"),
		"proc/net/tcp6":       file("0: 00000000000000000000000000000000:1538 0:0 0A 0:0 0:0 0 1000 0 74 1\n"),
		"proc/net/tcp": file("0: 00000000:089C 0:0 0A 0:0 0:0 0 0 0 71 1\n1: 00000000:1F90 0:0 0A 0:0 0:0 0 0 0 72 1\n" +
			"2: 00000000:0050 0:0 0A 0:0 0:0 0 0 0 73 1\n"),
	}
	if diff := cmp.Diff([]int{22, 2201, 2202, 2203, 2204}, slices.Sorted(slices.Values(sshPorts(root)))); diff != "" {
		t.Error(diff)
	}
}

func TestATunnelMustBeProvidedFor(t *testing.T) {
	root := fstest.MapFS{"sys/class/net/eth0/type": file("1\n")}
	if err := (profile{}).checkTunnels(root); err != nil {
		t.Error(err)
	}
	root["sys/class/net/wg0/type"] = file("65534\n")
	if err := (profile{}).checkTunnels(root); err == nil {
		t.Error("a tunnel would have been shut")
	}
	if err := (profile{UDPPorts: []int{}}).checkTunnels(root); err != nil {
		t.Error(err)
	}
}
