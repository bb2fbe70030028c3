package hubnames

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// Interval is the pause between two lookups. postern-hub-addresses.timer has it too.
	Interval = 30 * time.Second
	// lookupTime lets the third server of resolv.conf answer, and with Interval stays under a minute.
	lookupTime = 15 * time.Second
	// maxAddresses, for each name and family, bounds what one answer can open.
	maxAddresses = 32
)

// Resolver is the part of a [net.Resolver] that is used.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// LookUp returns a book of names as they resolve now. Where that fails, b's addresses stay.
func (b Book) LookUp(ctx context.Context, resolver Resolver, names []Name) Book {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	// Ask for each family separately. One query for both would hide that half of it had failed.
	answers := make([]struct{ v4, v6 answer }, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() { answers[i].v4 = ask(ctx, resolver, "ip4", name) })
		asking.Go(func() { answers[i].v6 = ask(ctx, resolver, "ip6", name) })
	}
	asking.Wait()
	book := b.For(names)
	for i := range book {
		book[i] = book[i].after(answers[i].v4, answers[i].v6)
	}
	return book
}

// answer is for one family. With neither field, DNS said that the name has no such address.
type answer struct {
	addresses []netip.Addr
	failure   string
}

func ask(ctx context.Context, resolver Resolver, network string, name Name) answer {
	found, err := resolver.LookupNetIP(ctx, network, name.query())
	dns, _ := errors.AsType[*net.DNSError](err)
	_, otherFamily := errors.AsType[*net.AddrError](err) // as for a name in /etc/hosts
	// Do not quote err. It has a port number that differs each time, so every failure would be logged as new.
	switch {
	case len(found) > maxAddresses:
		return answer{failure: fmt.Sprintf("it has more than %d addresses", maxAddresses)}
	case err == nil:
		return answer{addresses: usable(found)}
	case otherFamily, dns != nil && dns.IsNotFound:
		return answer{}
	case dns != nil && !dns.IsTimeout && dns.Server != "":
		return answer{failure: "the DNS server " + dns.Server + " failed, or cannot be reached"}
	}
	return answer{failure: "DNS did not answer"}
}

// after returns e with new answers. If the name has no address at all, or the lookup of a
// family failed, the old addresses stay.
func (e Entry) after(v4, v6 answer) Entry {
	found := slices.Concat(v4.addresses, v6.addresses)
	if len(found) == 0 {
		return Entry{e.Name, e.Addresses, cmp.Or(v4.failure, v6.failure, "DNS has no address for it")}
	}
	next := Entry{Name: e.Name}
	for _, address := range e.Addresses {
		failure := v6.failure
		if address.Is4() {
			failure = v4.failure
		}
		if failure != "" {
			found = append(found, address)
			next.Problem = failure
		}
	}
	next.Addresses = usable(found)
	return next
}
