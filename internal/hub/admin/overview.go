package admin

import (
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/approvals"
	"postern/internal/hub/config"
	"postern/internal/hub/paging"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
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
		Sees: sees.Prefixes, MayAudit: !ad.ScopeOf(caller, config.Audit).IsEmpty(),
		NodeCounts: map[api.NodeState]int{}, TargetCounts: map[wire.TargetState]int{}, CheckCounts: map[wire.Verdict]int{},
	}
	for _, r := range ad.listRollouts(sees, rolloutNames) {
		if needsWatching(r.Rollout) {
			r.MayOperate = ad.Rollouts.MayOperate(r.Revision, ad.ScopeOf(caller, config.Operate))
			o.Rollouts = append(o.Rollouts, r)
		} else {
			o.Finished = append(o.Finished, r)
		}
	}
	for _, node := range status.Nodes {
		o.NodeCounts[node.Standing()]++
		for _, t := range node.Targets {
			o.TargetCounts[t.State]++
		}
	}
	for _, c := range status.Checks {
		o.CheckCounts[c.Verdict]++
	}
	for _, r := range status.Rotations {
		if r.IsTroubled() {
			o.TroubledRotations++
		}
	}
	if err := ad.addSecrets(&o, caller, request, status); err != nil {
		return o, err
	}
	if !sees.All { // before paging cuts the nodes down
		o.HeldBeyond = countHeld(status.Nodes, request.Held)
	}
	o.Nodes = paging.Nodes(status.Nodes, request.Nodes, func(word string) ([]api.Use, bool) { return ad.targetsOf(word, sees) })
	o.Checks = paging.Checks(status.Checks, request.Checks, ad.Checks.Recall)
	if request.Held.Limit > 0 {
		var reviews []approvals.Review
		reviews, err = ad.Approvals.List(ad.ScopeOf(caller, config.See, config.Approve))
		o.Held = paging.Held(reviews, request.Held, request.HeldNames, ad.ScopeOf(caller, config.Approve).HasAll)
		for _, r := range reviews {
			if r.State != api.Approved && isAbout(request.Held, r.Node, r.Target) {
				o.HeldBeyond = max(0, o.HeldBeyond-1)
			}
		}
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

// addSecrets adds the parts that come from the vault.
func (ad *Admin) addSecrets(o *api.Overview, caller Caller, request api.OverviewRequest, status api.Status) (err error) {
	sees := ad.ScopeOf(caller, config.See)
	if request.Nodes.Limit > 0 || request.Secrets.Limit > 0 {
		o.Overdue = ad.overdueOrWhyNot(sees)
	}
	if request.Secrets.Limit > 0 {
		listed, err := ad.List(caller, "")
		if err != nil {
			return err
		}
		listed = slices.DeleteFunc(listed, func(l api.Listed) bool { return !sees.Has(l.Name) }) // the verb get shows no users
		soon := time.Now().Add(time.Duration(ad.Config().AlertCertWithin))
		adminOf := map[string]int{}
		for _, rotation := range ad.Config().Rotations {
			adminOf[rotation.AdminSecret]++
		}
		o.Secrets = paging.Secrets(listed, request.Secrets, status, ad.Rotations.List(sees), adminOf, soon)
	}
	if request.ChangesBefore != nil {
		o.Changes, err = ad.LatestChanges(sees, *request.ChangesBefore)
	}
	return err
}

// targetsOf is those that `who` lists, or false if the word is no secret in the scope.
func (ad *Admin) targetsOf(word string, sees access.Scope) ([]api.Use, bool) {
	if names.CheckSecret(word) != nil || !sees.Has(word) {
		return nil, false
	}
	var newest vault.Version
	err := ad.DB.View(func(tx store.Tx) (err error) {
		newest, err = vault.Newest(tx, word)
		return err
	})
	if err != nil || newest.Number == 0 {
		return nil, false
	}
	return sees.TrimUses(ad.Fleet.Who(word)), true
}

func isAbout(q api.Query, node, target string) bool {
	return (q.Node == "" || q.Node == node) && (q.Name == "" || q.Name == target)
}

// countHeld counts the targets of the query's node and name that are held or denied.
func countHeld(nodes []api.Node, q api.Query) (count int) {
	for _, node := range nodes {
		for _, t := range node.Targets {
			if (t.State == wire.Held || t.State == wire.Denied) && isAbout(q, node.Name, t.Name) {
				count++
			}
		}
	}
	return count
}
