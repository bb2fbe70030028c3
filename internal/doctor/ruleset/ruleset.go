// Package ruleset works out what this machine's firewalls would do with a new
// TCP connection. [Read] turns the listings of nft and iptables into chains, and
// [Chain.Judge] walks one as the kernel does. Where a rule depends on what no
// listing shows, such as a mark, the walk goes both ways.
package ruleset

// Chain is a list of rules. Those that [Read] returns are the ones that the kernel calls.
type Chain struct {
	// Family is inet, ip or ip6.
	Family      string
	Table, Name string
	// Tool is the program that changes it, such as nft or ip6tables-legacy.
	Tool string
	// Outbound says that it sees the replies of a connection, and not what arrives.
	Outbound bool

	table  table
	policy action
	rules  []rule
}

// table is chains by name.
type table map[string]*Chain

// HasSibling reports whether c's table has a chain of that name.
func (c *Chain) HasSibling(name string) bool { return c.table[name] != nil }

type action int

const (
	goOn action = iota
	accept
	refuse
	leave    // the chain
	jump     // to the target, and come back
	goTo     // the target, for good
	handOver // to something that cannot be followed, such as a queue or NAT
)

type rule struct {
	conditions []condition
	namesPort  bool
	action     action
	target     string
}

// outcomes is the set of ways in which a walk may end.
type outcomes int

const (
	accepted outcomes = 1 << iota
	opened            // accepted by way of a rule that names the port
	refused
	returned // to the calling chain
)

// Verdict is what becomes of a packet.
type Verdict int

// The verdicts, from best to worst.
const (
	Open Verdict = iota
	Unknown
	Closed
)

// Judge says what c does with p.
func (c *Chain) Judge(p Packet) Verdict {
	if c.Family != "inet" && c.Family != p.family() {
		return Open
	}
	p.isReply = c.Outbound
	w := walk{p, map[visit]outcomes{}}
	ends := w.chain(c, false)
	if ends&returned != 0 {
		ends = ends&^returned | w.act(c, rule{action: c.policy}, false)
	}
	switch {
	case ends == refused:
		return Closed
	case ends&refused == 0:
		return Open
	}
	return Unknown
}

type walk struct {
	packet Packet
	// known keeps a chain that many rules jump to from being walked for each.
	known map[visit]outcomes
}

type visit struct {
	chain     *Chain
	portNamed bool
}

func (w walk) chain(c *Chain, portNamed bool) outcomes {
	if c == nil {
		return accepted | refused
	}
	if _, done := w.known[visit{c, portNamed}]; !done {
		w.known[visit{c, portNamed}] = w.rules(c, portNamed) // the kernel allows no loop
	}
	return w.known[visit{c, portNamed}]
}

func (w walk) rules(c *Chain, portNamed bool) (ends outcomes) {
	for _, r := range c.rules {
		applies := all(r.conditions...)(w.packet)
		if applies == no || r.action == goOn {
			continue
		}
		named := portNamed || r.namesPort
		next := w.act(c, r, named)
		if applies == forSome && w.packet.fromAnyone() {
			applies = forAnyone(next, named)
		}
		if applies == no {
			continue
		}
		comesBack := r.action == jump && next&returned != 0
		if comesBack {
			next &^= returned
		}
		ends |= next
		if applies == yes && !comesBack {
			return ends
		}
	}
	return ends | returned
}

// forAnyone judges a rule that matches only some sources, when the question is about any source. A port that is
// opened to some sources counts as open, and banning some sources does not close it.
func forAnyone(next outcomes, portNamed bool) answer {
	switch {
	case next == opened:
		return yes
	case next&opened != 0, next&returned != 0 && portNamed:
		return maybe
	}
	return no
}

func (w walk) act(c *Chain, r rule, portNamed bool) outcomes {
	switch r.action {
	case accept:
		if portNamed {
			return opened
		}
		return accepted
	case refuse:
		return refused
	case leave:
		return returned
	case jump, goTo:
		return w.chain(c.table[r.target], portNamed)
	}
	return accepted | refused
}
