package secretadmin

import (
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
)

// Who says where a secret is, and at which version.
func (ad *Secrets) Who(caller Caller, name string) (api.Usage, error) {
	history, err := ad.History(caller, name)
	if err != nil {
		return api.Usage{}, err
	}
	sees := ad.ScopeOf(caller, config.See, config.Get)
	who := api.Usage{
		Name: name, Targets: sees.TrimUses(ad.Fleet.Who(name)), Checks: ad.checksUsing([]string{name}), Leftovers: ad.leftoversOf(history[0], sees),
		AdminOf: ad.rotationsAdministeredBy([]string{name}),
	}
	for _, v := range history {
		switch {
		case v.State != "":
		case v.Removed:
			who.Version, who.Origin = 0, nil
		default:
			who.Version, who.Origin = v.Number, v.Origin
		}
	}
	err = ad.DB.View(func(tx store.Tx) error {
		derived, err := vault.AllDependents(tx, []string{name})
		who.Derived = slices.Sorted(maps.Keys(derived))
		for _, dependent := range who.Derived {
			if derived[dependent].Origin.Stopped != "" && sees.Has(dependent) {
				who.Stopped = append(who.Stopped, dependent)
			}
		}
		return err
	})
	visible := slices.DeleteFunc(slices.Clone(who.Derived), func(name string) bool { return !sees.Has(name) })
	who.ReachedThroughDerived = ad.usersOf(visible)
	if len(visible) < len(who.Derived) {
		who.Derived = append(visible, api.HiddenSecret)
	}
	return who, err
}

// leftoversOf finds the leftover files whose selectors match the secret with this oldest version.
func (ad *Secrets) leftoversOf(oldest vault.Version, sees access.Scope) (found []api.LeftoverOn) {
	for _, node := range ad.Registry.Nodes() {
		_, report := ad.Fleet.Last(node.ID) // a revoked node's has none
		for _, l := range sees.TrimLeftovers(report.Leftovers) {
			tooOld := oldest.Number == 1 && l.Sent.Epoch == ad.Vault.Epoch() && l.Sent.Revision < oldest.Revision
			if !tooOld && slices.ContainsFunc(l.Selectors, func(s names.Selector) bool { return s.Matches(oldest.Name) }) {
				found = append(found, api.LeftoverOn{Node: node.Name, Leftover: l})
			}
		}
	}
	return found
}
