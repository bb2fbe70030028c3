// Package firewall writes and loads the node's rules: a table that admits only
// the hub to the listen port ([Port]), and the VPS profile's ([VPS]). Rules are
// made from parsed addresses and numbers, never from a config's text.
package firewall

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"postern/internal/node/config"
	"postern/internal/node/hubnames"
	"postern/internal/pinnedtls"
	"postern/internal/systemdunit"
)

// Port is a TCP port, and who may reach it.
type Port struct {
	Listen  netip.AddrPort `json:"listen"`
	Sources []netip.Prefix `json:"sources"`
	// Names are admitted through the table's sets.
	Names []hubnames.Name `json:"names,omitempty"`
}

// PortOf returns the port on which cfg listens for the hub.
func PortOf(cfg *config.Node) (port Port, listens bool) {
	listen, err := pinnedtls.ParseListen(cfg.Listen)
	return Port{listen, cfg.HubNetworks, cfg.HubNames}, err == nil && cfg.Mode == config.Listen
}

// family is what differs between IPv4 and IPv6.
type family struct {
	is4           bool
	nft, iptables string
	everyone      string
	set, setType  string
}

var families = []family{
	{true, "ip", "iptables", "0.0.0.0/0", "hub4", "ipv4_addr"},
	{false, "ip6", "ip6tables", "::/0", "hub6", "ipv6_addr"},
}

// each calls write for each family on which p is open. own is p's address, or empty for all.
func (p Port) each(write func(f family, own string, sources []netip.Prefix)) {
	for _, f := range families {
		own := ""
		if address := p.Listen.Addr().Unmap(); !systemdunit.Everywhere(p.Listen) {
			if address.Is4() != f.is4 {
				continue
			}
			own = address.String()
		}
		ofOtherFamily := func(n netip.Prefix) bool { return n.Addr().Is4() != f.is4 }
		write(f, own, slices.DeleteFunc(slices.Clone(p.Sources), ofOtherFamily))
	}
}

func optional(flag, value string) string {
	if value == "" {
		return ""
	}
	return flag + value + " "
}

// NftRules are the rules that accept p's sources, and then those that drop the rest.
func (p Port) NftRules() (accept, drop []string) {
	p.each(func(f family, own string, sources []netip.Prefix) {
		to := fmt.Sprintf("%stcp dport %d", optional(f.nft+" daddr ", own), p.Listen.Port())
		for _, source := range sources {
			accept = append(accept, fmt.Sprintf("%s saddr %s %s accept", f.nft, source, to))
		}
		if len(p.Names) > 0 {
			accept = append(accept, fmt.Sprintf("%s saddr @%s %s accept", f.nft, f.set, to))
		}
		drop = append(drop, to+" counter drop")
	})
	return accept, slices.Compact(drop)
}

// Nftables returns a file for `nft -f`.
func (p Port) Nftables() string {
	accept, drop := p.NftRules()
	return PortTable.define("accept", append(accept, drop...))
}

// ForOthers returns p for a firewall that is not Postern's. Such a firewall cannot follow a
// name. So it must let everyone through, and the node's own filters decide.
func (p Port) ForOthers() Port {
	if len(p.Names) > 0 {
		return Port{Listen: p.Listen, Sources: config.Everyone}
	}
	return p
}

// Iptables returns shell commands. They can be run again after the sources change.
func (p Port) Iptables() string {
	var text strings.Builder
	p.ForOthers().each(func(f family, own string, sources []netip.Prefix) {
		jump := fmt.Sprintf("INPUT %s-p tcp --dport %d -j POSTERN", optional("-d ", own), p.Listen.Port())
		fmt.Fprintf(&text, "%s -N POSTERN 2>/dev/null || %[1]s -F POSTERN\n%[1]s -A POSTERN -j DROP\n", f.iptables)
		for _, source := range sources {
			fmt.Fprintf(&text, "%s -I POSTERN -s %s -j ACCEPT\n", f.iptables, source)
		}
		fmt.Fprintf(&text, "%s -C %s 2>/dev/null || %[1]s -I %[2]s\n", f.iptables, jump)
	})
	return text.String()
}

// Ufw returns shell commands. Each puts its rule before all others, so the last command's rule applies first.
func (p Port) Ufw() string {
	var text strings.Builder
	p.ForOthers().each(func(f family, own string, sources []netip.Prefix) {
		if own == "" {
			own = f.everyone
		}
		rule := func(verb string, source any) {
			fmt.Fprintf(&text, "ufw %s proto tcp from %s to %s port %d comment postern\n",
				verb, source, own, p.Listen.Port())
		}
		if !slices.ContainsFunc(sources, func(n netip.Prefix) bool { return n.Bits() == 0 }) {
			rule("prepend deny", f.everyone)
			rule("deny", f.everyone) // only this form replaces an allow of the same port
		}
		for _, source := range sources {
			rule("prepend allow", source)
		}
	})
	return text.String()
}

// Wanted is the definition of PortTable that cfg calls for, or empty for no table.
func Wanted(cfg *config.Node) string {
	if port, listens := PortOf(cfg); listens && cfg.Firewall == config.Nftables {
		return port.Nftables()
	}
	return ""
}
