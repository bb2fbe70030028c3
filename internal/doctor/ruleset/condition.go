package ruleset

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// answer is whether a condition holds. They are ordered so that "and" is min, and "or" is max.
type answer int

const (
	no      answer = iota
	maybe          // it depends on what no listing shows
	forSome        // of the addresses in the packet's source
	yes
)

func answerOf(holds bool) answer {
	if holds {
		return yes
	}
	return no
}

type condition func(Packet) answer

func always(a answer) condition { return func(Packet) answer { return a } }

func all(conditions ...condition) condition {
	return func(p Packet) answer {
		result := yes
		for _, c := range conditions {
			result = min(result, c(p))
		}
		return result
	}
}

func anyOf(conditions ...condition) condition {
	return func(p Packet) answer {
		result := no
		for _, c := range conditions {
			result = max(result, c(p))
		}
		return result
	}
}

func not(c condition) condition {
	return func(p Packet) answer {
		a := c(p)
		if a == yes || a == no {
			return answerOf(a == no)
		}
		return a
	}
}

// field makes the condition that a part of the packet has a value. A range is written LOW-HIGH.
type field func(value string) condition

// fixed is a field that has the same value in every first packet. names are the spellings of that value.
func fixed(names ...string) field {
	return func(value string) condition {
		return always(answerOf(slices.Contains(names, strings.ToLower(value))))
	}
}

var (
	protocol        = fixed("tcp", "6")
	state           = byDirection(fixed("new"), fixed("established"))
	packetType      = fixed("host", "unicast")
	sourceType      = byDirection(fixed("unicast"), fixed("local"))
	destinationType = byDirection(fixed("local"), fixed("unicast"))
	source          = byDirection(peerAddress, ownAddress)
	destination     = byDirection(ownAddress, peerAddress)
	sourcePort      = byDirection(unknown, ownPort)
	destinationPort = byDirection(ownPort, unknown)
	inInterface     = byDirection(onInterface, fixed())
	outInterface    = byDirection(unknown, onInterface)
)

func unknown(string) condition { return always(maybe) }

// byDirection is a field that differs between the packet that arrives and the reply.
func byDirection(arrival, reply field) field {
	return func(value string) condition {
		ofArrival, ofReply := arrival(value), reply(value)
		return func(p Packet) answer {
			if p.isReply {
				return ofReply(p)
			}
			return ofArrival(p)
		}
	}
}

func family(value string) condition {
	name := map[string]string{"ipv4": "ip", "ipv6": "ip6"}[value]
	return func(p Packet) answer { return answerOf(p.family() == name) }
}

// flagsAre tests the TCP flags under a mask. SYN is set, and in the reply ACK too.
func flagsAre(mask, want []string) condition {
	want = slices.Sorted(slices.Values(want))
	return func(p Packet) answer {
		set := []string{"syn"}
		if p.isReply {
			set = []string{"ack", "syn"}
		}
		set = slices.DeleteFunc(set, func(flag string) bool { return !slices.Contains(mask, flag) })
		return answerOf(slices.Equal(set, want))
	}
}

func onInterface(value string) condition {
	stem, isPattern := strings.CutSuffix(value, "*")
	return func(p Packet) answer {
		return answerOf(p.Interface == value || isPattern && strings.HasPrefix(p.Interface, stem))
	}
}

func ends(value string) (low, high string) {
	if low, high, isRange := strings.Cut(value, "-"); isRange {
		return low, high
	}
	return value, value
}

func ownPort(value string) condition {
	first, last := ends(value)
	low, lowErr := strconv.Atoi(first)
	high, highErr := strconv.Atoi(last)
	if lowErr != nil || highErr != nil {
		return always(maybe)
	}
	return func(p Packet) answer { return answerOf(low <= int(p.Port) && int(p.Port) <= high) }
}

// addresses reads an address, a network or a range.
func addresses(value string) (low, high netip.Addr, ok bool) {
	if network, err := netip.ParsePrefix(value); err == nil {
		return network.Masked().Addr(), lastOf(network), true
	}
	first, last := ends(value)
	low, lowErr := netip.ParseAddr(first)
	high, highErr := netip.ParseAddr(last)
	return low, high, lowErr == nil && highErr == nil
}

func lastOf(network netip.Prefix) netip.Addr {
	octets := network.Addr().AsSlice()
	for bit := network.Bits(); bit < len(octets)*8; bit++ {
		octets[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(octets)
	return last
}

func peerAddress(value string) condition {
	low, high, ok := addresses(value)
	if !ok {
		return always(maybe)
	}
	return func(p Packet) answer {
		first, last := p.Source.Masked().Addr(), lastOf(p.Source)
		switch {
		case last.Less(low) || high.Less(first):
			return no
		case first.Less(low) || high.Less(last):
			return forSome
		}
		return yes
	}
}

func ownAddress(value string) condition {
	low, high, ok := addresses(value)
	if !ok {
		return always(maybe)
	}
	outside := func(address netip.Addr) bool { return address.Less(low) || high.Less(address) }
	return func(p Packet) answer {
		inside := slices.DeleteFunc(slices.Clone(p.Destinations), outside)
		if len(inside) > 0 && len(inside) < len(p.Destinations) {
			return maybe
		}
		return answerOf(len(inside) > 0)
	}
}
