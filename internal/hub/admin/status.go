package admin

import (
	"fmt"
	"math"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/config"
	"postern/internal/hub/holdings"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Status reports every node that has not been revoked, the checks and the rollouts in progress.
func (ad *Admin) Status(caller Caller, request api.StatusRequest) (api.Status, error) {
	sees, err := ad.Authorise(caller, "status", config.See)
	if err != nil {
		return api.Status{}, err
	}
	status := ad.statusOfFleet(sees)
	status.Overdue = ad.overdueOrWhyNot(sees)
	for _, r := range ad.listRollouts(sees, namesFor(request)) {
		if needsWatching(r.Rollout) {
			status.Rollouts = append(status.Rollouts, r.Rollout)
		}
	}
	return status, nil
}

// noActiveHub is why nothing is checked or rolled out while the hubs have no majority.
const noActiveHub = "no hub is active"

func (ad *Admin) lacksActiveHub() bool {
	return ad.Membership.Stale != nil && ad.Membership.Hubs().Active == ""
}

// listRollouts corrects what a standby's copy says: a pause is only in the active hub's memory.
func (ad *Admin) listRollouts(sees access.Scope, mostNames int) []api.RolloutBrief {
	rollouts := ad.Rollouts.List(sees, mostNames)
	for i := range rollouts {
		switch r := &rollouts[i]; {
		case ad.Membership.Stale == nil || r.State != api.RolloutRunning:
		case ad.lacksActiveHub():
			r.State, r.Reason = api.RolloutPaused, noActiveHub
		default:
			r.Reason = "it may be paused, which only the active hub knows"
		}
	}
	return rollouts
}

// overdueOrWhyNot does not fail, since the rest of the status is still of use.
func (ad *Admin) overdueOrWhyNot(sees access.Scope) api.Overdue {
	overdue, err := ad.overdue(sees)
	if err != nil {
		overdue.Failure = err.Error()
	}
	return overdue
}

// needsWatching reports whether r is in progress, or was taken back and is still on some node.
func needsWatching(r api.Rollout) bool { return r.Open() || r.Released > 0 }

// statusOfFleet is Status without the rollouts.
func (ad *Admin) statusOfFleet(sees access.Scope) api.Status {
	nodes := slices.DeleteFunc(ad.Registry.Nodes(), func(node *registry.Node) bool { return !node.Active() })
	status := api.Status{
		Vault: ad.Vault.State(), Revision: ad.Fleet.Revision(), Unconfirmed: ad.Vault.Unconfirmed(),
		Checks: ad.listChecks(sees), Nodes: ad.viewNodes(nodes, sees), Rollouts: []api.Rollout{},
		Rotations: ad.rotationsToWatch(sees),
		Hubs:      ad.Membership.hubsFor(sees), Stale: ad.Membership.Stale,
	}
	if ad.lacksActiveHub() {
		for i := range status.Checks {
			c := &status.Checks[i]
			c.Verdict, c.Reason, c.LatencyUS = wire.Unmeasured, noActiveHub, 0
		}
	}
	if sees.All {
		status.FailingWebhooks, status.Backup = ad.Alerts.Failing(), ad.Backups.Status()
		status.Upkeep = api.Upkeep{ConfigGaps: GapsOf(ad.Config()), RefusedAlerts: ad.Alerts.Refused(), UnlockFailure: ad.UnlockFailure}
		status.JournalFailure = ad.Journal.Failure()
		if status.Stale == nil { // a standby's config is not in force at all
			status.GrantsLimitedBy = ad.Members.GrantsLimitedBy()
		}
	}
	return status
}

// GapsOf is the parts of a config that are not in force.
func GapsOf(cfg *config.Hub) api.ConfigGaps {
	gaps := api.ConfigGaps{Refused: cfg.Refused, NeedsRestart: cfg.NeedsRestart}
	for _, fault := range cfg.Unusable {
		gaps.UnusableFiles = append(gaps.UnusableFiles, fault.Error())
	}
	return gaps
}

// ListNodes reports revoked nodes too.
func (ad *Admin) ListNodes(caller Caller, _ none) ([]api.Node, error) {
	sees, err := ad.Authorise(caller, "nodes", config.See)
	return ad.viewNodes(ad.Registry.Nodes(), sees), err
}

// ShowNode reports one node.
func (ad *Admin) ShowNode(caller Caller, name string) (api.NodeDetail, error) {
	sees, err := ad.Authorise(caller, "nodes", config.See)
	if err != nil {
		return api.NodeDetail{}, err
	}
	node, err := ad.viewNamed(name, sees)
	if err != nil {
		return api.NodeDetail{}, err
	}
	received, _, err := ad.received(node.Name, sees, math.MaxInt)
	return api.NodeDetail{Node: node, Received: received}, err
}

// received lists the first limit secrets in the scope that were ever sent to a
// node of this name, so also to the machines that it has replaced.
func (ad *Admin) received(name string, sees access.Scope, limit int) (secrets []string, more bool, err error) {
	holders := ad.Registry.Holders(name)
	err = ad.DB.View(func(tx store.Tx) error {
		secrets, more = holdings.Received(tx, holders, sees.Has, limit)
		return nil
	})
	return secrets, more, err
}

// viewNamed does not tell a node outside the scope from one that does not exist.
func (ad *Admin) viewNamed(name string, sees access.Scope) (api.Node, error) {
	node, err := ad.Members.Named(name)
	if err == nil {
		if views := ad.viewNodes([]*registry.Node{node}, sees); len(views) > 0 {
			return views[0], nil
		}
	}
	if !sees.All {
		err = api.CodeNotFound.Errorf("you can see no node %q", name)
	}
	return api.Node{}, err
}

// Summary is one line on the hub's state.
func (ad *Admin) Summary() string {
	active, online := ad.Fleet.Count()
	state := map[vault.State]string{
		vault.Uninitialised: "no vault yet: run `postern init`",
		vault.Locked:        "LOCKED: run `postern unlock`",
		vault.Unlocked:      "unlocked",
	}[ad.Vault.State()]
	summary := fmt.Sprintf("%s; %d of %d nodes online", state, online, active)
	if cfg := ad.Config(); cfg.NeedsRestart != nil || cfg.Unusable != nil || cfg.Refused != "" {
		summary += "; part of the config is not in force: see `postern status`"
	}
	return summary
}
