package admin

import (
	"postern/internal/api"
	"postern/internal/hub/approvals"
	"postern/internal/hub/config"
	"postern/internal/hub/paging"
	"postern/internal/wire"
)

// How much an api.Overview lists of the secrets that a node was sent, and of those in a rollout.
const (
	briefReceived = 200
	rolloutNames  = 50
)

// Overview is Status cut down to counts and pages, with the held pushes. Queries
// run on what the caller's scope has left, so none can probe beyond it.
func (ad *Admin) Overview(caller Caller, request api.OverviewRequest) (api.Overview, error) {
	sees, err := ad.Authorise(caller, "status", config.See)
	if err != nil {
		return api.Overview{}, err
	}
	status := ad.statusOfFleet(sees)
	o := api.Overview{
		Vault: status.Vault, Revision: status.Revision, Unconfirmed: status.Unconfirmed, Backup: status.Backup, FailingWebhooks: status.FailingWebhooks,
		Upkeep: status.Upkeep, Hubs: status.Hubs, Stale: status.Stale,
		NodeCounts: map[api.Link]int{}, TargetCounts: map[wire.TargetState]int{}, CheckCounts: map[wire.Verdict]int{},
	}
	for _, r := range ad.Rollouts.List(sees, rolloutNames) {
		if needsWatching(r.Rollout) {
			o.Rollouts = append(o.Rollouts, r)
		} else {
			o.Finished = append(o.Finished, r)
		}
	}
	for _, node := range status.Nodes {
		o.NodeCounts[node.State]++
		for _, t := range node.Targets {
			o.TargetCounts[t.State]++
		}
	}
	for _, c := range status.Checks {
		o.CheckCounts[c.Verdict]++
	}
	o.Nodes, o.Checks = paging.Nodes(status.Nodes, request.Nodes), paging.Checks(status.Checks, request.Checks, ad.Checks.Recall)
	if request.Held.Limit > 0 {
		var reviews []approvals.Review
		reviews, err = ad.Approvals.List(ad.ScopeOf(caller, config.See, config.Approve))
		o.Held = paging.Held(reviews, request.Held, request.HeldNames)
	}
	if request.Node != nil && err == nil {
		if o.Node.Node, err = ad.viewNamed(*request.Node, sees); err == nil {
			o.Node.Received, o.MoreReceived, err = ad.received(o.Node.Name, sees, briefReceived)
		}
	}
	if request.Audit != nil && err == nil {
		o.Audit, err = ad.AuditPage(caller, *request.Audit)
	}
	return o, err
}
