package doctor

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"postern/internal/command"
)

// Firewalls examines whether a firewall of the machine's keeps sources from a TCP port.
func (r *Report) Firewalls(ctx context.Context, port uint16, sources []netip.Prefix) {
	const subject = "other firewalls"
	if os.Geteuid() != 0 {
		r.Skip(subject, onlyRoot)
		return
	}
	listing, err := command.Output(ctx, nil, "nft", "-j", "list", "ruleset")
	var rs ruleset
	if err == nil {
		rs, err = parseRuleset(listing)
	}
	if err != nil {
		r.Skip(subject, err.Error())
		return
	}
	var tables, fixes []string
	for _, source := range sources {
		for _, chain := range rs.blockers(source, port) {
			tables = append(tables, chain.Family+" "+chain.Name)
			fixes = append(fixes, rs.opening(chain, source, port))
		}
	}
	if len(tables) > 0 {
		err = fmt.Errorf("nothing opens port %d in the table %s", port, strings.Join(slices.Compact(slices.Sorted(slices.Values(tables))), " or "))
	}
	r.Check(subject, err, strings.Join(slices.Compact(fixes), "\n"))
}

// opening is the command that opens port to source, for the tool that owns chain.
func (rs ruleset) opening(chain Chain, source netip.Prefix, port uint16) string {
	nft, iptables, version := "ip", "iptables", 4
	if source.Addr().Is6() {
		nft, iptables, version = "ip6", "ip6tables", 6
	}
	switch {
	case rs.hasChain(chain.Table, "ufw"):
		return fmt.Sprintf("ufw prepend allow proto tcp from %s to any port %d", source, port)
	case chain.Name == "firewalld":
		return fmt.Sprintf("firewall-cmd --permanent --add-rich-rule 'rule family=ipv%d source address=%s port port=%d protocol=tcp accept' && firewall-cmd --reload", version, source, port)
	case chain.Name == "postern-vps":
		return "systemctl restart postern-vps"
	case chain.Name == "nixos-fw":
		return "set openFirewall = true under services.postern"
	case chain.Chain == "INPUT" && chain.Family != "inet":
		return fmt.Sprintf("%s -I INPUT -s %s -p tcp --dport %d -j ACCEPT  # and save the rules", iptables, source, port)
	}
	return fmt.Sprintf("nft insert rule %s %s %s %s saddr %s tcp dport %d accept  # and add it to /etc/nftables.conf",
		chain.Family, Quote(chain.Name), Quote(chain.Chain), nft, source, port)
}
