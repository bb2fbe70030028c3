package wire

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxHubs is the most addresses in Hubs or a token.
	MaxHubs = 16
	// MaxAdmitted is the most networks in a beat's Admits.
	MaxAdmitted = 256
)

// Term identifies one period in which one hub is active. A restore or a recovery begins a new epoch.
type Term struct {
	Epoch  uint64 `json:"epoch"`
	Number uint64 `json:"number"`
}

// Hubs lists the hubs that share a vault. A reply has the current list, and a beat has the node's copy.
type Hubs struct {
	Term      Term     `json:"term,omitzero"`
	Addresses []string `json:"addresses,omitempty"`
}

// Several reports whether there is more than one hub.
func (h Hubs) Several() bool { return len(h.Addresses) > 1 }

// Equal reports whether the term and the addresses are the same.
func (h Hubs) Equal(other Hubs) bool {
	return h.Term == other.Term && slices.Equal(h.Addresses, other.Addresses)
}

// IsDeposed reports whether h is from an older term than the node has seen, so that the node must refuse the reply.
// It is false for a single hub, so every node accepts a restored or recovered hub.
func (h Hubs) IsDeposed(seen Term) bool {
	return h.Several() && cmp.Or(cmp.Compare(h.Term.Epoch, seen.Epoch), cmp.Compare(h.Term.Number, seen.Number)) < 0
}

// CheckAddresses returns an error if a list of hubs is too long, or has a bad address.
func CheckAddresses(addresses []string) error {
	if len(addresses) > MaxHubs {
		return fmt.Errorf("%d hubs, and the limit is %d", len(addresses), MaxHubs)
	}
	for _, address := range addresses {
		if _, err := ParseURL(address); err != nil {
			return err
		}
	}
	return nil
}

func checkHubs(known *Hubs, admits []netip.Prefix) error {
	if len(admits) > MaxAdmitted {
		return errors.New("too many networks of hubs")
	}
	if known == nil {
		return nil
	}
	return CheckAddresses(known.Addresses)
}

// WatchRoute is a long poll of a standby. It answers when the active hub is no longer the one in the body.
var WatchRoute = Route{"postern-watch-v1", "/hub/v1/watch", 1 << 10}

// The headers in an answer from one of several hubs. They are not signed. So a node uses them only to choose among
// the addresses that it got in a signed reply.
const (
	// ActiveHeader holds an Active.
	ActiveHeader = "Postern-Active"
	// RelayedHeader is on an answer that a standby has passed on.
	RelayedHeader = "Postern-Relayed"
)

// Active is the hub that has won an election. It is zero while none is known.
type Active struct {
	Term uint64
	URL  string
}

func (a Active) String() string { return strconv.FormatUint(a.Term, 10) + " " + a.URL }

// ParseActive undoes String. Any other text gives zero.
func ParseActive(text string) Active {
	number, url, _ := strings.Cut(text, " ")
	term, err := strconv.ParseUint(number, 10, 64)
	if err != nil || url == "" {
		return Active{}
	}
	return Active{term, url}
}

// Replaces reports whether a is newer information than other.
func (a Active) Replaces(other Active) bool {
	return a.URL != "" && a != other && a.Term >= other.Term
}
