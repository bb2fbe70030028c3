package secretadmin

import (
	"fmt"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/admin/gate"
	"postern/internal/hub/audit"
	"postern/internal/hub/change"
	"postern/internal/hub/config"
	"postern/internal/names"
)

// Remove takes names out of use, as one revision.
func (ad *Secrets) Remove(caller Caller, request api.RemoveRequest) (result api.Edited, err error) {
	given := slices.Clone(request.Names)
	if request.Recursive {
		for i := range given {
			given[i] = strings.TrimSuffix(given[i], "/")
		}
	}
	given = slices.Compact(slices.Sorted(slices.Values(given)))
	err = ad.Perform(caller, "rm", given, func(a audit.Act) error {
		if request.Purge {
			a.Action = "purge"
			// It skips rollouts, since none can keep nodes on what no longer exists.
			if !ad.ScopeOf(caller, config.Operate).HasAll(given) {
				return fmt.Errorf("%w: to purge, %s also needs the verb %q on %s", gate.ErrForbidden, caller.Name, config.Operate, names.Summarise(given))
			}
		}
		removal := ad.requestOf(caller, a, request.Purge, func(c *change.Change) error { return ad.remove(c, given, request) })
		removal.Purges = request.Purge
		result, err = ad.makeOrTry(removal, request.DryRun, ad.ScopeOf(caller, config.See, config.Remove))
		return err
	})
	return result, ad.suggestSecret(caller, err)
}

func (ad *Secrets) remove(c *change.Change, secrets []string, request api.RemoveRequest) (err error) {
	if request.Recursive {
		if secrets, err = c.NamesUnder(secrets); err != nil {
			return err
		}
	}
	if !request.Force {
		if users := ad.usersOf(secrets); users != nil {
			what := secrets[0] + " is"
			if len(secrets) > 1 {
				what = "some of these names are"
			}
			refusal := api.CodeConflict.Errorf("%s in use by %s: pass --force to remove it anyway", what, names.Summarise(users))
			if err := c.NeedForce(refusal); err != nil {
				return err
			}
		}
	}
	if request.Purge {
		return c.Purge(secrets, request.Force)
	}
	for _, name := range secrets {
		if err := c.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

// usersOf names the targets, checks and rotations that would miss any of the secrets.
func (ad *Secrets) usersOf(secrets []string) []string {
	users := ad.Fleet.Users(secrets)
	for _, check := range ad.checksUsing(secrets) {
		users = append(users, "check "+check)
	}
	for _, rotation := range ad.rotationsAdministeredBy(secrets) {
		users = append(users, "rotation "+rotation)
	}
	return users
}
