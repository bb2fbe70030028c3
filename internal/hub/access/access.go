// Package access is the one place that reads the [[access]] rules.
package access

import (
	"os"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"postern/internal/account"
	"postern/internal/hub/config"
	"postern/internal/localapi"
	"postern/internal/names"
)

// Scope is the names on which a caller may do something. The zero Scope is none.
type Scope struct {
	All      bool
	Prefixes names.Grants
}

// Everything is an administrator's scope.
var Everything = Scope{All: true}

// IsEmpty reports whether it has no name at all.
func (s Scope) IsEmpty() bool { return !s.All && s.Prefixes == nil }

// Has reports whether the name is in the scope.
func (s Scope) Has(name string) bool { return !s.Lacks(names.Selector(name)) }

// Lacks reports whether the selector can match a name outside the scope.
func (s Scope) Lacks(selector names.Selector) bool { return !s.All && s.Prefixes.Lack(selector) }

// HasAll is false for no names, except to an administrator.
func (s Scope) HasAll(secrets []string) bool {
	return s.All || len(secrets) > 0 && !slices.ContainsFunc(secrets, func(name string) bool { return !s.Has(name) })
}

// Of returns the names on which the caller has any of the verbs. With no verbs, it is all or nothing.
// It never waits: a directory's groups are as [Knows] has last found them.
func Of(cfg *config.Hub, caller localapi.Caller, verbs ...config.Verb) Scope {
	if IsOwner(caller) || inGroup(caller, cfg.AdminGroup) {
		return Everything
	}
	var s Scope
	for _, rule := range cfg.Access {
		if applies(rule, caller) && slices.ContainsFunc(verbs, func(verb config.Verb) bool { return slices.Contains(rule.Verbs, verb) }) {
			s.Prefixes = append(s.Prefixes, rule.Prefixes...)
		}
	}
	return s
}

// Knows reports whether the caller is an administrator, or any rule names it.
// It comes before each call, and may wait a few seconds for a directory.
func Knows(cfg *config.Hub, caller localapi.Caller) bool {
	if IsOwner(caller) || account.IsLocalGroup(cfg.AdminGroup) && inGroup(caller, cfg.AdminGroup) {
		return true
	}
	var lookups errgroup.Group
	lookups.SetLimit(16)
	for _, group := range Groups(cfg) {
		lookups.Go(func() error {
			_, err := account.FindGroup(group)
			return err
		})
	}
	_ = lookups.Wait() // a group that is not found has no members
	return Of(cfg, caller).All || slices.ContainsFunc(cfg.Access, func(rule config.Access) bool { return applies(rule, caller) })
}

// Doubt says why Knows may be wrong to turn a caller away, or is empty.
func Doubt(cfg *config.Hub, caller localapi.Caller) string {
	for _, group := range Groups(cfg) {
		if _, err := account.KnownGroup(group); err != nil {
			return " (a group in the hub's config cannot be found: is the directory down?)"
		}
	}
	if _, nameless := account.Number(caller.Name); nameless {
		return " (the hub finds no name for this user: is the directory down?)"
	}
	return ""
}

// Groups lists the groups that cfg names.
func Groups(cfg *config.Hub) []string {
	groups := []string{cfg.AdminGroup}
	for _, rule := range cfg.Access {
		groups = append(groups, rule.Group)
	}
	slices.Sort(groups)
	return slices.DeleteFunc(slices.Compact(groups), func(group string) bool { return group == "" })
}

// Describe returns what another hub needs to apply its rules to a caller of this one.
// Only the groups in cfg are named, so a group's rule counts where both hubs have it.
func Describe(cfg *config.Hub, caller localapi.Caller) *localapi.Remote {
	groups := slices.DeleteFunc(Groups(cfg), func(group string) bool { return !inGroup(caller, group) })
	return &localapi.Remote{Owner: IsOwner(caller), Groups: groups}
}

// IsOwner reports whether the caller is root or the hub's own user, whose rights never end.
func IsOwner(caller localapi.Caller) bool {
	if caller.Remote != nil {
		return caller.Remote.Owner
	}
	return caller.UID == 0 || caller.UID == os.Geteuid()
}

func applies(rule config.Access, caller localapi.Caller) bool {
	return rule.User == caller.Name || rule.User == strconv.Itoa(caller.UID) || inGroup(caller, rule.Group)
}

func inGroup(caller localapi.Caller, group string) bool {
	if group == "" {
		return false
	}
	if caller.Remote != nil {
		return slices.Contains(caller.Remote.Groups, group)
	}
	gid, err := account.KnownGroup(group)
	return err == nil && slices.Contains(caller.Groups, gid)
}
