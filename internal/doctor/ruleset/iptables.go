package ruleset

import (
	"regexp"
	"slices"
	"strings"
)

// parseSaved reads the output of iptables-save. It returns the
// chains that the kernel calls for inbound packets and their replies.
func parseSaved(listing []byte, family, tool string) (hooked []*Chain) {
	var name string
	var chains table
	for line := range strings.Lines(string(listing)) {
		words := word.FindAllString(line, -1)
		switch {
		case strings.HasPrefix(line, "*"):
			name, chains = words[0][1:], table{}
		case chains == nil || len(words) < 2:
		case strings.HasPrefix(line, ":"):
			c := &Chain{Family: family, Table: name, Name: words[0][1:], Tool: tool}
			c.table, c.policy = chains, targets[words[1]]
			chains[c.Name] = c
			c.Outbound = (c.Name == "OUTPUT" || c.Name == "POSTROUTING") && name != "nat" // NAT sees no reply
			if c.Name == "INPUT" || c.Name == "PREROUTING" || c.Outbound {
				hooked = append(hooked, c)
			}
		case words[0] == "-A" && chains[words[1]] != nil:
			c := chains[words[1]]
			c.rules = append(c.rules, parseSavedRule(words[2:], chains))
		}
	}
	return hooked
}

// word keeps a quoted comment in one piece.
var word = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`)

// targets are those that decide. The others log, or mark the packet.
var targets = map[string]action{
	"ACCEPT": accept, "DROP": refuse, "REJECT": refuse, "TARPIT": refuse, "RETURN": leave,
	"QUEUE": handOver, "NFQUEUE": handOver, "SYNPROXY": handOver, "TPROXY": handOver,
	"DNAT": handOver, "REDIRECT": handOver, "NETMAP": handOver,
}

// options are those whose value is a list with commas.
var options = map[string]field{
	"-s": source, "--src-range": source, "-d": destination, "--dst-range": destination,
	"-p": protocol, "--ctstate": state, "--state": state,
	"--pkt-type": packetType, "--src-type": sourceType, "--dst-type": destinationType,
	"--dport": iptablesSyntax(destinationPort), "--dports": iptablesSyntax(destinationPort),
	"--sport": iptablesSyntax(sourcePort), "--sports": iptablesSyntax(sourcePort),
	"-i": iptablesSyntax(inInterface), "-o": iptablesSyntax(outInterface),
}

// iptablesSyntax reads a range of ports, or a pattern of interfaces, as iptables writes it.
func iptablesSyntax(f field) field {
	return func(value string) condition { return f(strings.NewReplacer(":", "-", "+", "*").Replace(value)) }
}

// harmless are the options that always match a normal packet to an idle machine.
var harmless = []string{"--comment", "--limit", "--limit-burst", "--validmark", "--loose", "--accept-local"}

func parseSavedRule(words []string, chains table) (r rule) {
	for len(words) > 0 {
		negated := words[0] == "!"
		if negated {
			words = words[1:]
		}
		end := 1
		for end < len(words) && words[end] != "!" && (words[end][0] != '-' || words[end-1] == "--comment") {
			end++
		}
		if end > len(words) {
			break
		}
		option, values := words[0], words[1:end]
		words = words[end:]
		if (option == "-j" || option == "-g") && len(values) > 0 {
			r.target, r.action = values[0], targets[values[0]]
			if chains[r.target] != nil {
				r.action = map[string]action{"-j": jump, "-g": goTo}[option]
			}
			break // the rest is the target's own
		}
		c := savedCondition(option, values)
		if negated {
			c = not(c)
		}
		r.conditions = append(r.conditions, c)
		r.namesPort = r.namesPort || !negated && strings.HasPrefix(option, "--dport")
	}
	return r
}

func savedCondition(option string, values []string) condition {
	value := strings.Join(values, " ")
	switch {
	case options[option] != nil:
		var conditions []condition
		for element := range strings.SplitSeq(value, ",") {
			conditions = append(conditions, options[option](element))
		}
		return anyOf(conditions...)
	case option == "--tcp-flags" && len(values) == 2:
		return flagsAre(savedFlags(values[0]), savedFlags(values[1]))
	case option == "-m" && value != "socket": // the others are judged by their options
		return always(yes)
	case option == "-f", option == "--invert", option == "--rt-type": // a fragment, a forged source, a source route
		return always(no)
	case slices.Contains(harmless, option):
		return always(yes)
	}
	return always(maybe)
}

func savedFlags(value string) []string {
	if value == "NONE" {
		return nil
	}
	return strings.Split(strings.ToLower(value), ",")
}
