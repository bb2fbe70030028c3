package firewall

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"postern/internal/node/config"
	"postern/internal/node/hubnames"
)

// LoadPort loads the listen port's table, or removes it if cfg calls for none.
func LoadPort(ctx context.Context, cfg *config.Node) error {
	return PortTable.loadFilled(ctx, Wanted(cfg), cfg.FollowedNames())
}

// loadFilled loads a definition with the last addresses of the hub's names.
func (t Table) loadFilled(ctx context.Context, definition string, names []hubnames.Name) error {
	return t.Load(ctx, t.Filled(definition, hubnames.Shared.Read(names)))
}

// LoadVPS loads the VPS profile of cfg, and records it for [KeepVPS].
func LoadVPS(ctx context.Context, cfg *config.Node) error {
	definition, err := VPS(ctx, cfg)
	if err != nil {
		return err
	}
	if err := VPSTable.loadFilled(ctx, definition, cfg.FollowedNames()); err != nil {
		return err
	}
	return lastLoaded.write(profileOf(cfg))
}

// UnloadVPS removes the VPS table, and the record that would bring it back.
func UnloadVPS(ctx context.Context) error {
	return errors.Join(VPSTable.Load(ctx, ""), lastLoaded.remove())
}

// KeepVPS is for when no new table can be made from the config. A loaded table stays, and a missing
// one is made from the last profile that was loaded. In both cases SSH's present ports are opened.
func KeepVPS(ctx context.Context) (loaded bool, err error) {
	if listing, err := VPSTable.list(ctx); err == nil {
		// A node that cannot start calls this every few seconds, so the rule is tagged and added only once.
		ports := portSet(keptPorts(ctx))
		tag := fmt.Sprintf("comment %q", "ssh "+digest(ports))
		if strings.Contains(string(listing), tag) {
			return true, nil
		}
		rule := fmt.Sprintf("add rule inet %s input tcp dport %s accept %s\n", VPSTable, ports, tag)
		return true, VPSTable.Load(ctx, rule)
	}
	// Even a record that cannot be read shows that the profile was on.
	last, unreadable := lastLoaded.read()
	if errors.Is(unreadable, fs.ErrNotExist) {
		return false, nil
	}
	rules := last.rules(keptPorts(ctx))
	var names []hubnames.Name
	if last.Polled != nil {
		names = last.Polled.Names
	}
	err = VPSTable.loadFilled(ctx, VPSTable.define("drop", rules), names)
	return err == nil, errors.Join(unreadable, err)
}
