package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"postern/internal/node/appliance"
	"postern/internal/node/daemon"
	"postern/internal/node/firewall"
	"postern/internal/systemdunit"
)

// hubNames examines the host names in hub_addresses, as the running node sees them.
func (e *exam) hubNames(ctx context.Context, running daemon.Status) {
	for _, entry := range running.HubNames {
		var err error
		if entry.Problem != "" {
			err = errors.New(entry.String())
		}
		e.Check("hub address "+string(entry.Name), err,
			"correct the name in hub_addresses, its DNS record, or /etc/resolv.conf")
	}
	if len(running.HubNames) == 0 || !e.packaged {
		return
	}
	var err error
	switch {
	case !systemdunit.Active(ctx, appliance.NamesTimer):
		err = fmt.Errorf("%s is stopped, so a new address would not be admitted", appliance.NamesTimer)
	case systemdunit.Systemctl(ctx, "is-failed", "--quiet", appliance.NamesUnit) == nil:
		err = fmt.Errorf("%s has failed, and its journal says why", appliance.NamesUnit)
	}
	e.Check("following the hub's name", err, "systemctl start "+appliance.NamesTimer+" "+appliance.NamesUnit)
}

// otherFirewalls examines whether the firewalls that are not Postern's let the hub through.
func (e *exam) otherFirewalls(ctx context.Context, port firewall.Port, running daemon.Status) {
	e.Firewalls(ctx, port.Listen.Port(), mustPass(port, running))
	if found := &e.Report[len(e.Report)-1]; found.Fix != "" && len(port.Names) > 0 {
		found.Fix += "\n# A rule for one address does not follow the hub's name. " +
			"If that may move, open the port to everyone."
	}
}

// mustPass returns the hub's present source addresses. While its names have no address, any source may be the hub.
func mustPass(port firewall.Port, running daemon.Status) []netip.Prefix {
	addresses := running.HubNames.Addresses()
	if len(addresses) == 0 {
		return port.ForOthers().Sources
	}
	sources := slices.Clone(port.Sources)
	for _, address := range addresses {
		sources = append(sources, netip.PrefixFrom(address, address.BitLen()))
	}
	return sources
}
