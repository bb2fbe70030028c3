package daemon

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/node/hubnames"
)

// admits reports whether a connection from source may be the hub's.
func (d *daemon) admits(source netip.Addr) bool {
	return d.config.Load().Admits(source) || slices.Contains(d.hubNames().Addresses(), source)
}

// admitted lists the networks that admits accepts.
func (d *daemon) admitted() []netip.Prefix {
	networks := slices.Clone(d.config.Load().HubNetworks)
	for _, address := range d.hubNames().Addresses() {
		networks = append(networks, netip.PrefixFrom(address, address.BitLen()))
	}
	return networks
}

// hubNames returns the addresses of the names in hub_addresses. Under the shipped units
// root looks them up, so that the listener, the socket and the firewall agree.
func (d *daemon) hubNames() hubnames.Book {
	names := d.config.Load().FollowedNames()
	if d.underUnits {
		return hubnames.Shared.Read(names)
	}
	return d.ownBook.Load().For(names)
}

func (d *daemon) ownStore() hubnames.Store { return hubnames.Store{d.config.Load().StateDir} }

// followNames does the lookups of a node that is run by hand.
func (d *daemon) followNames(ctx context.Context) error {
	for {
		d.lookUpNames(ctx)
		if !backoff.Sleep(ctx, hubnames.Interval, d.reloaded) {
			return nil
		}
	}
}

func (d *daemon) lookUpNames(ctx context.Context) {
	before := *d.ownBook.Load()
	book := before.LookUp(ctx, net.DefaultResolver, d.config.Load().FollowedNames())
	if ctx.Err() != nil {
		return
	}
	var err error
	if len(book) == 0 {
		err = d.ownStore().Forget()
	} else {
		err = d.ownStore().Write(book, durable.Private)
	}
	d.ownBook.Store(&book)
	for _, entry := range book.News(before) {
		if entry.Problem != "" {
			d.log.Warn(entry.String())
		} else {
			d.log.Info(entry.String())
		}
	}
	if err != nil {
		d.log.Warn("cannot keep the hub's addresses for the next start", "error", err)
	}
}
