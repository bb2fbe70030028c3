package firewall

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"postern/internal/node/config"
)

// VPS returns the table of the VPS profile, for `nft -f`. It fails where that
// might shut the operator out.
func VPS(ctx context.Context, cfg *config.Node) (string, error) {
	if err := checkTunnels(os.DirFS("/"), cfg.VPS); err != nil {
		return "", err
	}
	return vpsTable(cfg, keptPorts(ctx)), nil
}

func keptPorts(ctx context.Context) []int {
	return slices.Concat(sshPorts(os.DirFS("/")), socketUnitPorts(ctx))
}

// checkTunnels wants a word on UDP where there is a WireGuard or TUN interface.
func checkTunnels(root fs.FS, vps config.VPS) error {
	const noHardware = "65534\n" // ARPHRD_NONE
	links, _ := fs.ReadDir(root, "sys/class/net")
	for _, link := range links {
		if kind, _ := fs.ReadFile(root, "sys/class/net/"+link.Name()+"/type"); string(kind) == noHardware && vps.UDPPorts == nil {
			return fmt.Errorf("you may be logging in through the tunnel %s: list its port in udp_ports under [vps], or write udp_ports = []", link.Name())
		}
	}
	return nil
}

func vpsTable(cfg *config.Node, kept []int) string {
	rules := []string{
		"iif lo accept",
		"ct state established,related accept",
		"meta l4proto { icmp, ipv6-icmp } accept", // IPv6 finds its router and its MTU by these
		"meta nfproto ipv4 udp sport 67 udp dport 68 accept",
		"meta nfproto ipv6 udp sport 547 udp dport 546 accept",
		"tcp dport " + portSet(slices.Concat(kept, cfg.VPS.TCPPorts)) + " accept",
	}
	if len(cfg.VPS.UDPPorts) > 0 {
		rules = append(rules, "udp dport "+portSet(cfg.VPS.UDPPorts)+" accept")
	}
	if port, listens := PortOf(cfg); listens {
		accept, _ := port.NftRules()
		rules = append(rules, accept...)
	}
	return VPSTable.define("drop", rules)
}

func portSet(ports []int) string {
	var words []string
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		words = append(words, strconv.Itoa(port))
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

// LoadVPS makes the machine follow the [vps] table of cfg. If it fails, the loaded table stays.
func LoadVPS(ctx context.Context, cfg *config.Node) error {
	if !cfg.VPS.Enable {
		return VPSTable.Load(ctx, "")
	}
	definition, err := VPS(ctx, cfg)
	if err != nil {
		return err
	}
	return VPSTable.Load(ctx, definition)
}

// KeepSSH adds SSH's present ports to the loaded table, for when no new one can be made.
func KeepSSH(ctx context.Context) error {
	if _, err := VPSTable.list(ctx); err != nil {
		return nil
	}
	return VPSTable.Load(ctx, fmt.Sprintf("add rule inet %s input tcp dport %s accept\n", VPSTable, portSet(keptPorts(ctx))))
}
