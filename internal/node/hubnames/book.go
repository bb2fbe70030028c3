package hubnames

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Entry is what is known of one name.
type Entry struct {
	Name Name `json:"name"`
	// Addresses are the last that it had, sorted. A name that has never resolved has none.
	Addresses []netip.Addr `json:"addresses"`
	// Problem is why the last lookup failed, if it did.
	Problem string `json:"problem,omitempty"`
}

// String says in one line whom the name admits.
func (e Entry) String() string {
	var words []string
	for _, address := range e.Addresses {
		words = append(words, address.String())
	}
	switch addresses := strings.Join(words, ", "); {
	case addresses == "":
		return fmt.Sprintf("%s has never resolved, and admits nobody: %s", e.Name, e.Problem)
	case e.Problem != "":
		return fmt.Sprintf("%s does not resolve, and still admits %s: %s", e.Name, addresses, e.Problem)
	default:
		return fmt.Sprintf("%s admits %s", e.Name, addresses)
	}
}

// Book is the known addresses of some names. A Book is never changed once it is made.
type Book []Entry

// For returns an entry for each of names, and for no other.
func (b Book) For(names []Name) Book {
	var chosen Book
	for _, name := range names {
		entry := Entry{Name: name, Addresses: []netip.Addr{}, Problem: "it has not been looked up yet"}
		if i := slices.IndexFunc(b, func(e Entry) bool { return e.Name == name }); i >= 0 {
			entry = b[i]
		}
		chosen = append(chosen, entry)
	}
	return chosen
}

// Addresses are all that b admits, sorted.
func (b Book) Addresses() []netip.Addr {
	var all []netip.Addr
	for _, entry := range b {
		all = append(all, entry.Addresses...)
	}
	return usable(all)
}

// News returns the entries that differ from those of before.
func (b Book) News(before Book) Book {
	return slices.DeleteFunc(slices.Clone(b), func(e Entry) bool {
		return slices.ContainsFunc(before, func(old Entry) bool { return old.String() == e.String() })
	})
}

// usable sorts addresses, and leaves out those from which nothing can connect,
// such as the 0.0.0.0 with which a filtering resolver blocks a name. A zone is
// free text, and is cut off.
func usable(addresses []netip.Addr) []netip.Addr {
	kept := []netip.Addr{}
	for _, address := range addresses {
		address = address.Unmap().WithZone("")
		if address.IsValid() && !address.IsUnspecified() && !address.IsMulticast() {
			kept = append(kept, address)
		}
	}
	slices.SortFunc(kept, netip.Addr.Compare)
	return slices.Compact(kept)
}
