package doctor

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Table names an nftables table. The rules of iptables-nft, ufw and firewalld are in such tables too.
type Table struct {
	Family string `json:"family"`
	Name   string `json:"table"`
}

// Chain is a chain in the output of `nft -j list ruleset`.
type Chain struct {
	Table
	Chain  string `json:"name"`
	Hook   string `json:"hook"`
	Policy string `json:"policy"`
}

type rule struct {
	Table
	Chain string                       `json:"chain"`
	Steps []map[string]json.RawMessage `json:"expr"`
}

type ruleset struct {
	chains []Chain
	rules  []rule
}

func parseRuleset(listing []byte) (rs ruleset, err error) {
	var parsed struct {
		Items []struct {
			Chain *Chain `json:"chain"`
			Rule  *rule  `json:"rule"`
		} `json:"nftables"`
	}
	if err := json.Unmarshal(listing, &parsed); err != nil {
		return rs, fmt.Errorf("cannot read nft's listing: %w", err)
	}
	for _, item := range parsed.Items {
		if item.Chain != nil {
			rs.chains = append(rs.chains, *item.Chain)
		}
		if item.Rule != nil {
			rs.rules = append(rs.rules, *item.Rule)
		}
	}
	return rs, nil
}

func (rs ruleset) hasChain(t Table, prefix string) bool {
	return slices.ContainsFunc(rs.chains, func(c Chain) bool { return c.Table == t && strings.HasPrefix(c.Chain, prefix) })
}

// blockers returns the input chains that refuse by default, in tables where no
// rule lets source through to port. It does not follow jumps or the order of
// rules, and gives a named set the benefit of the doubt.
func (rs ruleset) blockers(source netip.Prefix, port uint16) []Chain {
	family := map[bool]string{true: "ip", false: "ip6"}[source.Addr().Is4()]
	return slices.DeleteFunc(slices.Clone(rs.chains), func(c Chain) bool {
		return c.Hook != "input" || c.Family != "inet" && c.Family != family || !rs.refuses(c) ||
			slices.ContainsFunc(rs.rules, func(r rule) bool { return r.Table == c.Table && r.admits(source, port) })
	})
}

func (rs ruleset) refuses(c Chain) bool {
	return c.Policy == "drop" || slices.ContainsFunc(rs.rules, func(r rule) bool {
		return r.Table == c.Table && r.Chain == c.Chain && r.refusesAll()
	})
}

func (r rule) refusesAll() (refuses bool) {
	for _, step := range r.Steps {
		var extension struct{ Name string }
		_ = json.Unmarshal(step["xt"], &extension)
		switch {
		case step["drop"] != nil, step["reject"] != nil, extension.Name == "REJECT":
			refuses = true
		case step["counter"] == nil && step["log"] == nil:
			return false
		}
	}
	return refuses
}

// admits reports whether r names port or source, and passes both on. Where the
// source may be anyone, a rule that opens port to some is the operator's choice.
func (r rule) admits(source netip.Prefix, port uint16) bool {
	var namesPort, namesSource, passed, otherwise bool
	for _, step := range r.Steps {
		var match struct {
			Op   string
			Left struct {
				Payload struct{ Protocol, Field string }
			}
			Right any
		}
		_ = json.Unmarshal(step["match"], &match)
		switch field := match.Left.Payload; {
		case field.Field == "dport":
			if field.Protocol == "udp" || covers(match.Right, holdsPort(port)) == (match.Op == "!=") {
				return false
			}
			namesPort = true
		case field.Field == "saddr" && source.Bits() > 0:
			if covers(match.Right, holdsAddress(source.Addr())) == (match.Op == "!=") {
				return false
			}
			namesSource = true
		case step["accept"] != nil, step["jump"] != nil, step["goto"] != nil:
			passed = true
		case step["counter"] == nil && step["log"] == nil:
			otherwise = true
		}
	}
	// A rule for the source alone opens every port to it.
	return passed && (namesPort || namesSource && !otherwise)
}

// covers looks through sets for an element that holds.
func covers(value any, holds func(element any) bool) bool {
	if name, ok := value.(string); ok && strings.HasPrefix(name, "@") {
		return true
	}
	object, _ := value.(map[string]any)
	if elements, ok := object["set"].([]any); ok {
		return slices.ContainsFunc(elements, holds)
	}
	return holds(value)
}

func holdsPort(port uint16) func(any) bool {
	return func(element any) bool {
		object, _ := element.(map[string]any)
		if ends, _ := object["range"].([]any); len(ends) == 2 {
			low, _ := ends[0].(float64)
			high, _ := ends[1].(float64)
			return low <= float64(port) && float64(port) <= high
		}
		return element == any(float64(port))
	}
}

func holdsAddress(address netip.Addr) func(any) bool {
	return func(element any) bool {
		object, _ := element.(map[string]any)
		if prefix, ok := object["prefix"].(map[string]any); ok {
			network, _ := netip.ParsePrefix(fmt.Sprintf("%v/%v", prefix["addr"], prefix["len"]))
			return network.Contains(address)
		}
		return element == any(address.String())
	}
}
