package fleet

import (
	"slices"

	"postern/internal/api"
	"postern/internal/hub/lists"
	"postern/internal/names"
	"postern/internal/wire"
)

// Holder is a target that takes some secrets, with every list that it may have.
type Holder struct {
	Node     wire.NodeID
	NodeName string
	Link
	Online bool
	api.Target
	// Takes is those of the secrets that it selects and is granted, and that no later selector overrides.
	Takes []string
	// Offered is the last list that it reports to have been sent, and Sent all that its node may report.
	Should, Holds, Offered *lists.List
	Sent                   []*lists.List
	// HasFile says that it has written one. Loaded says that its services run on Holds.
	HasFile, Loaded bool
}

// Holders lists the targets that take any of the secrets.
func (f *Fleet) Holders(secrets []string) (holders []Holder) {
	versions := make(map[string]uint64, len(secrets))
	for _, name := range secrets {
		versions[name] = 0
	}
	wanted := lists.Want(0, versions)
	f.each(f.users(wanted.Selectors()), func(n *node) {
		for _, t := range n.targets {
			if !wanted.Concerns(t.File) {
				continue
			}
			s := f.stand(n, t)
			takes := slices.DeleteFunc(wanted.NamesIn(t.File), func(name string) bool {
				overridden := t.Holds.Overrider(name, t.Merges()) != "" && (s.Should == nil || s.Should.Overrider(name, t.Merges()) != "")
				return overridden || n.Grants.Lack(names.Selector(name))
			})
			slices.Sort(takes)
			holders = append(holders, Holder{
				Node: n.ID, NodeName: n.Name, Link: n.link, Online: n.link.Online(f.now()), Target: s.Target, Takes: takes,
				Should: s.Should, Holds: t.Holds, Offered: n.wasSent(t.Offered.Hash), Sent: n.sent,
				HasFile: t.Written != wire.Stamp{}, Loaded: t.isLoaded(),
			})
		}
	})
	return holders
}

// isLoaded is false for a file that is written and not yet reloaded, or that is not as the node would write it.
func (t *target) isLoaded() bool {
	switch {
	case t.UnitFailed || t.hasDrifted():
		return false
	case t.Observe || t.Offered.Hash == t.Written.Hash:
		return t.State == wire.Current
	}
	return true // its state is about a later change
}
