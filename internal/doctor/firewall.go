package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"postern/internal/cli"
	"postern/internal/doctor/ruleset"
)

// Firewalls examines whether another firewall on this machine blocks connections from sources to a TCP port.
func (r *Report) Firewalls(ctx context.Context, port uint16, sources []netip.Prefix) {
	const subject = "other firewalls"
	if os.Geteuid() != 0 {
		r.Skip(subject, onlyRoot)
		return
	}
	var closed, fixes, doubts []string
	chains, err := ruleset.Read(ctx)
	if err != nil {
		doubts = append(doubts, err.Error())
	}
	for _, source := range sources {
		arrivals, err := ruleset.Arrivals(source, port)
		if len(arrivals) == 0 {
			doubts = append(doubts, errors.Join(errors.New("no interface has an address"), err).Error())
			continue
		}
		for _, chain := range chains {
			if chain.Table == "postern" { // the node's own, which has its own test
				continue
			}
			table := chain.Family + " " + chain.Table
			switch on := interfacesByVerdict(chain, arrivals); {
			case chain.Outbound:
				if len(on[ruleset.Open]) < len(arrivals) {
					const doubt = "the chain %s of the table %s may drop the replies from port %d"
					doubts = append(doubts, fmt.Sprintf(doubt, chain.Name, table, port))
				}
			case len(on[ruleset.Closed]) == len(arrivals):
				closed, fixes = append(closed, table), append(fixes, commandToOpen(chain, source, port))
			case len(on[ruleset.Closed]) > 0:
				where := strings.Join(on[ruleset.Closed], " and ")
				doubt := fmt.Sprintf("the table %s closes port %d on %s, but not on every interface", table, port, where)
				doubts = append(doubts, doubt)
			case len(on[ruleset.Unknown]) > 0:
				doubt := fmt.Sprintf("the table %s may close port %d, by a rule that cannot be judged from here",
					table, port)
				doubts = append(doubts, doubt)
			}
		}
	}
	switch {
	case len(closed) > 0:
		err := fmt.Errorf("port %d is closed in the table %s", port, strings.Join(distinct(closed), " and in "))
		r.Check(subject, err, strings.Join(distinct(fixes), "\n"))
	case len(doubts) > 0:
		r.Doubt(subject, strings.Join(distinct(doubts), "\n"))
	default:
		r.Check(subject, nil, "")
	}
}

func distinct(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }

func interfacesByVerdict(chain *ruleset.Chain, arrivals []ruleset.Packet) map[ruleset.Verdict][]string {
	on := map[ruleset.Verdict][]string{}
	for _, packet := range arrivals {
		verdict := chain.Judge(packet)
		on[verdict] = append(on[verdict], packet.Interface)
	}
	return on
}

// commandToOpen is the command that opens port to source, for the tool that owns chain.
func commandToOpen(chain *ruleset.Chain, source netip.Prefix, port uint16) string {
	nft, version := "ip", 4
	if source.Addr().Is6() {
		nft, version = "ip6", 6
	}
	switch {
	case chain.HasSibling("ufw-before-input"), chain.HasSibling("ufw6-before-input"):
		return fmt.Sprintf("ufw prepend allow proto tcp from %s to any port %d", source, port)
	case chain.Table == "firewalld":
		rule := fmt.Sprintf("rule family=ipv%d source address=%s port port=%d protocol=tcp accept", version, source, port)
		return fmt.Sprintf("firewall-cmd --permanent --add-rich-rule '%s' && firewall-cmd --reload", rule)
	case chain.Table == "postern-vps":
		return "systemctl restart postern-vps"
	case chain.Table == "nixos-fw", chain.HasSibling("nixos-fw"):
		return "set openFirewall = true under services.postern"
	case chain.Tool != "nft":
		return fmt.Sprintf("%s -w -t %s -I %s -s %s -p tcp --dport %d -j ACCEPT  # and save the rules",
			chain.Tool, cli.ShellQuote(chain.Table), chain.Name, source, port)
	}
	return fmt.Sprintf("nft insert rule %s %s %s %s saddr %s tcp dport %d accept  # and add it to /etc/nftables.conf",
		chain.Family, cli.ShellQuote(chain.Table), cli.ShellQuote(chain.Name), nft, source, port)
}
