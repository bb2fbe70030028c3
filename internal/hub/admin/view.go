package admin

import (
	"maps"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/audit"
	"postern/internal/hub/registry"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

func (ad *Admin) viewNode(node *registry.Node, sees access.Scope) api.Node {
	return ad.viewNodeWith(ad.Members.PublicKeys(), node, sees)
}

// viewNodeWith takes the hub's keys, so that a list reads them only once.
func (ad *Admin) viewNodeWith(keys wire.HubKeys, node *registry.Node, sees access.Scope) api.Node {
	known, now := ad.Fleet.View(node.ID), time.Now()
	view := api.Node{
		Name: node.Name, ID: node.ID, Mode: "dial", Endpoint: node.Endpoint, Enrolled: node.Enrolled,
		Labels: map[string]string{}, Targets: []api.Target{},
		Grants:          slices.DeleteFunc(append([]string{}, ad.Members.Grants(node.Role)...), func(grant string) bool { return !sees.Has(grant) }),
		RequireApproval: node.RequireApproval, Ephemeral: node.Ephemeral, State: api.Online, Host: known.Host,
		LastSeen: known.LastSeen.UTC().Truncate(time.Millisecond), LastPolled: known.LastPolled.UTC().Truncate(time.Millisecond),
	}
	view.GrantedBy = slices.DeleteFunc(ad.Members.GrantedBy(node.Role), func(g api.GrantOrigin) bool { return !sees.Has(g.Prefix) })
	maps.Copy(view.Labels, node.Labels)
	if node.Endpoint != "" {
		view.Mode = "listen"
	}
	if !node.Active() {
		view.State = api.Revoked
		return view
	}
	view.Rotating = node.Rotate || ad.Vault.State() == vault.Unlocked && ad.Members.PinsOf(node) != keys
	view.Sources = slices.DeleteFunc(slices.Clone(known.Sources), func(source wire.Source) bool { return !sees.Has(source.Name) })
	view.Leftovers, view.ConfigFault = sees.TrimLeftovers(known.Leftovers), known.ConfigFault
	if view.ConfigFault != "" && !sees.All {
		view.ConfigFault = audit.Hidden // it may name any of the node's secrets
	}
	if failure, _ := ad.Uploads.Trouble(node, nil); failure != "" && sees.All {
		view.Reason = "a followed file is not in the vault: " + failure
	}
	if !known.Online(now) {
		view.State, view.Reason = api.Offline, known.WhyOffline()
	}
	if ad.Membership.Stale != nil {
		view.State, view.Reason = api.StateUnknown, ""
	}
	if known.IsCloned(now) {
		view.Cloned, view.Reason = true, known.Cloned
	}
	for _, t := range known.Standings {
		if target, visible := sees.TrimTarget(t); visible {
			view.Targets = append(view.Targets, target)
		}
	}
	return view
}

// viewNodes leaves out the nodes that have nothing in the scope.
func (ad *Admin) viewNodes(nodes []*registry.Node, sees access.Scope) []api.Node {
	views, keys := make([]api.Node, 0, len(nodes)), ad.Members.PublicKeys()
	for _, node := range nodes {
		if view := ad.viewNodeWith(keys, node, sees); sees.All || len(view.Targets)+len(view.Grants)+len(view.Leftovers) > 0 {
			views = append(views, view)
		}
	}
	return views
}
