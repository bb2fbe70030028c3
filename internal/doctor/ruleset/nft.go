package ruleset

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// object is a JSON object in the listing. libnftables-json(5) describes them.
type object = map[string]any

// only returns the one key of an object, which says what it is, and the value.
func only(item any) (kind string, body any) {
	whole, _ := item.(object)
	for kind, body := range whole {
		return kind, body
	}
	return "", nil
}

func member(item any, key string) any {
	whole, _ := item.(object)
	return whole[key]
}

func text(item any, key string) string {
	value, _ := member(item, key).(string)
	return value
}

// list reads a value that nft writes without brackets if it is alone.
func list(item any) []any {
	if items, isList := item.([]any); isList || item == nil {
		return items
	}
	return []any{item}
}

type tableID struct{ family, name string }

// nftTable is a table of the listing.
type nftTable struct {
	chains table
	// sets holds the elements of each named set and map.
	sets map[string][]any
}

// parseNft reads the output of `nft -j list ruleset`, where tables, sets and chains come before their rules.
// It returns the chains that the kernel calls for inbound packets and their replies.
func parseNft(listing []byte) (hooked []*Chain, err error) {
	var parsed struct{ Nftables []any }
	if err := json.Unmarshal(listing, &parsed); err != nil {
		return nil, fmt.Errorf("cannot read nft's listing: %w", err)
	}
	tables := map[tableID]*nftTable{}
	for _, item := range parsed.Nftables {
		kind, body := only(item)
		family, name := text(body, "family"), text(body, "name")
		t := tables[tableID{family, text(body, "table")}]
		switch {
		case kind == "table" && slices.Contains([]string{"inet", "ip", "ip6"}, family):
			tables[tableID{family, name}] = &nftTable{chains: table{}, sets: map[string][]any{}}
		case t == nil:
		case kind == "set", kind == "map":
			t.sets["@"+name] = list(member(body, "elem"))
		case kind == "chain":
			c := &Chain{Family: family, Table: text(body, "table"), Name: name, Tool: "nft"}
			c.table, c.policy = t.chains, nftActions[text(body, "policy")]
			t.chains[name] = c
			hook := text(body, "hook")
			c.Outbound = (hook == "output" || hook == "postrouting") && text(body, "type") != "nat" // NAT sees no reply
			if hook == "input" || hook == "prerouting" || c.Outbound {
				hooked = append(hooked, c)
			}
		case kind == "rule":
			if c := t.chains[text(body, "chain")]; c != nil {
				c.rules = append(c.rules, t.parseRule(list(member(body, "expr")))...)
			}
		}
	}
	return hooked, nil
}

// parseDormant finds the tables that are switched off, in the output of `nft list ruleset`.
// The JSON will not do: nft 1.0.6 writes stray bytes there for a table's only flag.
func parseDormant(listing []byte) map[tableID]bool {
	dormant := map[tableID]bool{}
	var current tableID
	for line := range strings.Lines(string(listing)) {
		switch words := strings.Fields(line); {
		case strings.HasPrefix(line, "table ") && len(words) > 2:
			current = tableID{words[1], words[2]}
		case strings.HasPrefix(line, "\tflags ") && strings.Contains(line, "dormant"):
			dormant[current] = true
		}
	}
	return dormant
}

var nftActions = map[string]action{
	"accept": accept, "drop": refuse, "reject": refuse, "return": leave, "jump": jump, "goto": goTo,
	"queue": handOver, "dnat": handOver, "redirect": handOver, "tproxy": handOver, "synproxy": handOver,
}

// passiveStatements are the statements that never decide anything.
var passiveStatements = []string{"counter", "log", "mangle", "notrack", "continue", "ct helper"}

// parseRule returns one rule, or one for each entry of a verdict map.
func (t *nftTable) parseRule(statements []any) (rules []rule) {
	var r rule
	for _, statement := range statements {
		kind, body := only(statement)
		switch {
		case kind == "match":
			r.conditions = append(r.conditions, t.match(text(body, "op"), member(body, "left"), member(body, "right")))
			r.namesPort = r.namesPort || text(body, "op") != "!=" && namesPort(member(body, "left"))
		case kind == "vmap":
			for _, entry := range t.elements(member(body, "data")) {
				if pair := list(entry); len(pair) == 2 {
					rules = append(rules, t.entryRule(r, member(body, "key"), pair[0], pair[1]))
				}
			}
		case kind == "limit": // an idle machine is under it
			r.conditions = append(r.conditions, always(answerOf(member(body, "inv") != true)))
		case kind == "xt": // a match or a target of iptables
			r.conditions = append(r.conditions, always(maybe))
			r.action = handOver
		case nftActions[kind] != goOn:
			r.action, r.target = nftActions[kind], text(body, "target")
		case !slices.Contains(passiveStatements, kind):
			r.conditions = append(r.conditions, always(maybe))
		}
	}
	return append(rules, r)
}

func (t *nftTable) entryRule(before rule, key, value, verdict any) rule {
	kind, body := only(verdict)
	return rule{
		conditions: append(slices.Clone(before.conditions), t.match("==", key, value)),
		namesPort:  before.namesPort || namesPort(key),
		action:     nftActions[kind],
		target:     text(body, "target"),
	}
}

// elements returns those of a set, named or not. Any other value is a set of itself.
func (t *nftTable) elements(value any) []any {
	if name, _ := value.(string); strings.HasPrefix(name, "@") {
		return t.sets[name]
	}
	if set := member(value, "set"); set != nil {
		return list(set)
	}
	return list(value)
}
