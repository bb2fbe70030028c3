package access

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"postern/internal/account"
	"postern/internal/api"
	"postern/internal/hub/config"
	"postern/internal/localapi"
)

// Rights is all that cfg and this process's user give, with the groups' members and the accounts that are gone.
func Rights(cfg *config.Hub) []api.Right {
	rights := declared(cfg)
	var lookups errgroup.Group
	lookups.SetLimit(16)
	for i := range rights {
		lookups.Go(func() error {
			if err := lookUp(&rights[i]); err != nil {
				rights[i].Problem = err.Error()
			}
			return nil
		})
	}
	_ = lookups.Wait() // none fails
	return rights
}

// RightsOf is the rights of one caller, with nothing about anyone else.
func RightsOf(cfg *config.Hub, caller localapi.Caller) []api.Right {
	return slices.DeleteFunc(declared(cfg), func(r api.Right) bool {
		return !applies(config.Access{User: r.User, Group: r.Group}, caller)
	})
}

// RightsOfUser is those of Rights that a user would have at the next login. The user may be gone.
func RightsOfUser(cfg *config.Hub, name string) []api.Right {
	caller := atNextLogin(name).caller
	return slices.DeleteFunc(Rights(cfg), func(r api.Right) bool {
		return !slices.Contains(r.Members, caller.Name) && !applies(config.Access{User: r.User, Group: r.Group}, caller)
	})
}

func declared(cfg *config.Hub) []api.Right {
	rights := []api.Right{{Source: api.RightOfRoot, User: account.NameOf(0), Admin: true}}
	if uid := os.Geteuid(); uid != 0 {
		rights = append(rights, api.Right{Source: api.RightOfHubUser, User: account.NameOf(uid), Admin: true})
	}
	if cfg.AdminGroup != "" {
		rights = append(rights, api.Right{Source: api.RightOfAdminGroup, Group: cfg.AdminGroup, Admin: true})
	}
	for _, rule := range cfg.Access {
		right := api.Right{Source: api.RightOfRule, Place: rule.Place, User: rule.User, Group: rule.Group, Prefixes: rule.Prefixes}
		for _, verb := range rule.Verbs {
			right.Verbs = append(right.Verbs, string(verb))
		}
		rights = append(rights, right)
	}
	return rights
}

func lookUp(r *api.Right) (err error) {
	if r.Group != "" {
		r.Members, err = account.MembersOf(r.Group)
		return err
	}
	if uid, isNumber := account.Number(r.User); isNumber {
		if account.NameOf(uid) == r.User && !r.Admin {
			return fmt.Errorf("no account has the id %d, so this rule would apply to the next account that gets it", uid)
		}
		return nil
	}
	user, err := account.FindUser(r.User)
	if err != nil {
		return err
	}
	// A directory may accept a second spelling, which no rule would match.
	if usual := account.NameOf(user.UID); usual != r.User {
		return fmt.Errorf("the hub knows the user %q as %q, so its rule never applies", r.User, usual)
	}
	return nil
}
