package firewall

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"postern/internal/node/hubnames"
)

// The addresses of the hub's names are in two sets, and not in rules. They can
// then change without a read of the config, which may be half edited or broken.

// declareSets is the part of a table's definition that makes the sets, if rules use any.
func declareSets(rules string) string {
	if !strings.Contains(rules, " saddr @") {
		return ""
	}
	var text strings.Builder
	for _, f := range families {
		fmt.Fprintf(&text, "\tset %s { type %s; }\n", f.set, f.setType)
	}
	return text.String()
}

// Filled returns definition, followed by the commands that fill its sets from book.
func (t Table) Filled(definition string, book hubnames.Book) string {
	if declareSets(definition) == "" {
		return definition
	}
	return definition + t.fill(book.Addresses())
}

func (t Table) fill(addresses []netip.Addr) string {
	var text strings.Builder
	for _, f := range families {
		fmt.Fprintf(&text, "flush set inet %s %s\n", t, f.set)
		for _, address := range addresses {
			if address.Is4() == f.is4 {
				fmt.Fprintf(&text, "add element inet %s %s { %s }\n", t, f.set, address)
			}
		}
	}
	return text.String()
}

// Follow replaces the addresses in each loaded table's sets with those in book, atomically.
func Follow(ctx context.Context, book hubnames.Book) error {
	var problems []error
	for _, t := range []Table{PortTable, VPSTable} {
		if listing, err := t.list(ctx); err == nil && declareSets(string(listing)) != "" {
			problems = append(problems, t.Load(ctx, t.fill(book.Addresses())))
		}
	}
	return errors.Join(problems...)
}
