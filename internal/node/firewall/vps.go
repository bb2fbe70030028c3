package firewall

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"postern/internal/node/config"
	"postern/internal/systemdunit"
)

// profile is all that the VPS table takes from the config.
type profile struct {
	TCPPorts []int `json:"tcp_ports"`
	// UDPPorts is nil if the config does not set udp_ports, which differs from an empty list.
	UDPPorts          []int    `json:"udp_ports"`
	TrustedInterfaces []string `json:"trusted_interfaces,omitzero"`
	// Polled is nil for a node that dials.
	Polled *Port `json:"polled"`
}

func profileOf(cfg *config.Node) profile {
	p := profile{TCPPorts: cfg.VPS.TCPPorts, UDPPorts: cfg.VPS.UDPPorts, TrustedInterfaces: cfg.VPS.TrustedInterfaces}
	if port, listens := PortOf(cfg); listens {
		if systemdunit.Everywhere(port.Listen) { // without an address, it would be recorded without its port
			port.Listen = netip.AddrPortFrom(netip.IPv6Unspecified(), port.Listen.Port())
		}
		p.Polled = &port
	}
	return p
}

// VPS returns the table of the VPS profile, for `nft -f`. It fails if the table
// might lock the operator out.
func VPS(ctx context.Context, cfg *config.Node) (string, error) {
	p := profileOf(cfg)
	if err := p.checkTunnels(os.DirFS("/")); err != nil {
		return "", err
	}
	return VPSTable.define("drop", p.rules(keptPorts(ctx))), nil
}

// keptPorts returns the TCP ports that stay open whatever the config says.
func keptPorts(ctx context.Context) []int {
	return slices.Concat(sshPorts(os.DirFS("/")), socketUnitPorts(ctx))
}

// checkTunnels fails if there is a WireGuard or TUN interface, and the config does not set udp_ports.
func (p profile) checkTunnels(root fs.FS) error {
	if p.UDPPorts != nil {
		return nil
	}
	const noHardware = "65534\n" // ARPHRD_NONE
	links, _ := fs.ReadDir(root, "sys/class/net")
	for _, link := range links {
		kind, _ := fs.ReadFile(root, "sys/class/net/"+link.Name()+"/type")
		if string(kind) == noHardware {
			return fmt.Errorf("you may be logging in through the tunnel %s: "+
				"list its port in udp_ports under [vps], or write udp_ports = []", link.Name())
		}
	}
	return nil
}

func (p profile) rules(kept []int) []string {
	rules := []string{
		"iif lo accept",
		"ct state established,related accept",
		"meta l4proto { icmp, ipv6-icmp } accept", // IPv6 finds its router and its MTU by these
		"meta nfproto ipv4 udp sport 67 udp dport 68 accept",
		"meta nfproto ipv6 udp sport 547 udp dport 546 accept",
		"tcp dport " + portSet(slices.Concat(kept, p.TCPPorts)) + " accept",
	}
	if len(p.UDPPorts) > 0 {
		rules = append(rules, "udp dport "+portSet(p.UDPPorts)+" accept")
	}
	for _, name := range p.TrustedInterfaces {
		rules = append(rules, fmt.Sprintf("iifname %q accept", name))
	}
	if p.Polled != nil {
		accept, _ := p.Polled.NftRules()
		rules = append(rules, accept...)
	}
	return rules
}

// portSet writes each run of ports as a range.
func portSet(ports []int) string {
	ports = slices.Compact(slices.Sorted(slices.Values(ports)))
	var words []string
	for first, last := 0, 0; first < len(ports); first = last + 1 {
		for last = first; last+1 < len(ports) && ports[last+1] == ports[last]+1; {
			last++
		}
		word := strconv.Itoa(ports[first])
		if last > first {
			word += "-" + strconv.Itoa(ports[last])
		}
		words = append(words, word)
	}
	return "{ " + strings.Join(words, ", ") + " }"
}

// sysctls leaves out forwarding, router advertisements and the reverse-path
// filter, each of which some provider's network depends on.
var sysctls = map[string]string{
	"net/ipv4/tcp_syncookies":                    "1",
	"net/ipv4/tcp_rfc1337":                       "1",
	"net/ipv4/icmp_echo_ignore_broadcasts":       "1",
	"net/ipv4/conf/*/accept_redirects":           "0",
	"net/ipv4/conf/*/send_redirects":             "0",
	"net/ipv4/conf/*/accept_source_route":        "0",
	"net/ipv6/conf/*/accept_redirects":           "0",
	"net/ipv6/conf/*/accept_source_route":        "0",
	"net/ipv4/icmp_ignore_bogus_error_responses": "1",
}

// SetSysctls sets those of the VPS profile that this kernel has.
func SetSysctls() error {
	var problems []error
	for _, pattern := range slices.Sorted(maps.Keys(sysctls)) {
		paths, _ := fs.Glob(os.DirFS("/proc/sys"), pattern)
		for _, path := range paths {
			problems = append(problems, os.WriteFile("/proc/sys/"+path, []byte(sysctls[pattern]), 0o644))
		}
	}
	return errors.Join(problems...)
}
