package ruleset

import (
	"context"
	"errors"
	"os"
	"slices"

	"postern/internal/command"
)

// Read returns the chains that see inbound packets or their replies. With an
// error, it still returns those that it could read.
func Read(ctx context.Context) ([]*Chain, error) {
	listing, nftErr := command.Output(ctx, nil, "nft", "-j", "list", "ruleset")
	var chains []*Chain
	if nftErr == nil {
		chains, nftErr = parseNft(listing)
	}
	var dormant map[tableID]bool
	if nftErr == nil {
		listing, nftErr = command.Output(ctx, nil, "nft", "--terse", "list", "ruleset")
		dormant = parseDormant(listing)
	}
	problems := []error{nftErr}
	var legacyChains []*Chain
	for _, f := range families {
		// nft lists the chains of iptables too, but leaves out the options of most rules.
		// So its chains are used only where iptables is missing, or cannot read a table.
		listing, _ := command.Output(ctx, nil, f.tool+"-nft-save")
		for _, saved := range parseSaved(listing, f.family, f.tool) {
			chains = append(slices.DeleteFunc(chains, saved.isSame), saved)
		}
		legacy, err := readLegacy(ctx, f.family, f.tool+"-legacy")
		legacyChains, problems = append(legacyChains, legacy...), append(problems, err)
	}
	chains = slices.DeleteFunc(chains, func(c *Chain) bool { return dormant[tableID{c.Family, c.Table}] })
	return append(chains, legacyChains...), errors.Join(problems...)
}

var families = []struct{ family, tool string }{{"ip", "iptables"}, {"ip6", "ip6tables"}}

func (c *Chain) isSame(other *Chain) bool {
	return c.Family == other.Family && c.Table == other.Table && c.Name == other.Name
}

// readLegacy reads the tables that are not in nftables.
func readLegacy(ctx context.Context, family, tool string) ([]*Chain, error) {
	if names, _ := os.ReadFile("/proc/thread-self/net/" + family + "_tables_names"); len(names) == 0 {
		return nil, nil
	}
	listing, err := command.Output(ctx, nil, tool+"-save")
	return parseSaved(listing, family, tool), err
}
