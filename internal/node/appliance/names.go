package appliance

import (
	"context"
	"errors"
	"net"
	"strings"

	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/node/firewall"
	"postern/internal/node/hubnames"
	"postern/internal/systemdunit"
)

// The units that follow the host names in hub_addresses.
const (
	NamesTimer = "postern-hub-addresses.timer"
	NamesUnit  = "postern-hub-addresses.service"
)

// followNames enables those units. They get the names from their drop-ins, and not
// from the config, so that an edit applies only after a reload.
func followNames(files map[string]*systemdunit.File, names []hubnames.Name) {
	var words []string
	for _, name := range names {
		words = append(words, string(name))
	}
	list := strings.Join(words, " ")
	for _, unit := range []string{NamesTimer, NamesUnit} {
		files[unit] = new(systemdunit.File)
		files[unit].Set("Unit", "ConditionPathExists", "")
	}
	files[NamesUnit].Add("Service", "Environment", "POSTERN_HUB_NAMES="+list)
	// systemd ignores this key. A change in it restarts the socket, and with it the timer, which is part of it.
	files[Service.Socket()].Set("Unit", "X-HubNames", list)
}

// FollowHub looks the names up, and admits their addresses in the firewall, the socket
// and the listener, which reads the stored book. It returns the entries that have changed.
func FollowHub(ctx context.Context, names []hubnames.Name) (news hubnames.Book, err error) {
	before := hubnames.Shared.Read(names)
	book := before.LookUp(ctx, net.DefaultResolver, names)
	// Every step runs every time, which repairs whatever an earlier run has missed.
	err = hubnames.Shared.Write(book, durable.Public)
	return book.News(before), errors.Join(err, firewall.Follow(ctx, book), admitOnSocket(ctx, book))
}

// RecallHub makes the socket admit the stored addresses of cfg's names. It does
// not use DNS, since a boot must not wait for that.
func RecallHub(ctx context.Context, cfg *config.Node) error {
	names := cfg.FollowedNames()
	err := admitOnSocket(ctx, hubnames.Shared.Read(names))
	if len(names) == 0 {
		err = errors.Join(err, hubnames.Shared.Forget())
	}
	return err
}

// admitOnSocket changes the filter of the socket, which stays open meanwhile.
func admitOnSocket(ctx context.Context, book hubnames.Book) error {
	f := new(systemdunit.File)
	for _, address := range book.Addresses() {
		f.Set("Socket", "IPAddressAllow", address.String())
	}
	return Service.Add(ctx, Service.Socket(), "hub-addresses", f)
}
