package access

import (
	"slices"

	"postern/internal/account"
	"postern/internal/hub/config"
	"postern/internal/localapi"
)

// Account is a user who is not calling, and may be gone.
type Account struct {
	caller localapi.Caller
	// incomplete says that its id or some of its groups could not be found.
	incomplete bool
}

// Answer says whether an account has a right.
type Answer int

// The answers.
const (
	No Answer = iota
	Yes
	// Unknown depends on an account or a group that cannot be looked up. It may be gone, or its directory may be down.
	Unknown
)

// NeedsLookup reports whether cfg gives rights by a group or an id. If not, a user's name alone decides.
func NeedsLookup(cfg *config.Hub) bool {
	hasID := func(rule config.Access) bool {
		_, isNumber := account.Number(rule.User)
		return isNumber
	}
	return len(Groups(cfg)) > 0 || slices.ContainsFunc(cfg.Access, hasID)
}

// LookUp finds what cfg's rules need to know of a user. If NeedsLookup, it may wait a few seconds for a directory.
func LookUp(cfg *config.Hub, name string) Account {
	if !NeedsLookup(cfg) {
		return Account{caller: localapi.Caller{UID: -1, Name: name}}
	}
	a := atNextLogin(name)
	Knows(cfg, a.caller) // looks up the groups that cfg names
	return a
}

// atNextLogin gives a user the id and the groups that a new session would have.
func atNextLogin(name string) Account {
	caller := localapi.Caller{UID: -1, Name: name}
	if uid, isNumber := account.Number(name); isNumber {
		caller.UID, caller.Name = uid, account.NameOf(uid)
	}
	user, err := account.FindUser(caller.Name)
	if err != nil {
		return Account{caller: caller, incomplete: true}
	}
	groups, complete := account.GroupsOf(caller.Name)
	caller.UID, caller.Groups = user.UID, append(groups, user.GID)
	return Account{caller: caller, incomplete: !complete}
}

// May says whether the account has the verb on a secret. It never waits.
func (a Account) May(cfg *config.Hub, verb config.Verb, secret string) Answer {
	if Of(cfg, a.caller, verb).Has(secret) {
		return Yes
	}
	if a.atMost(cfg, verb).Has(secret) {
		return Unknown
	}
	return No
}

// atMost is the account's scope if each lookup that has failed had been in its favour.
func (a Account) atMost(cfg *config.Hub, verb config.Verb) Scope {
	mayBeIn := func(group string) bool {
		if group == "" {
			return false
		}
		_, err := account.KnownGroup(group)
		return a.incomplete || err != nil
	}
	if mayBeIn(cfg.AdminGroup) {
		return Everything
	}
	var s Scope
	for _, rule := range cfg.Access {
		_, hasID := account.Number(rule.User)
		mayApply := applies(rule, a.caller) || mayBeIn(rule.Group) || hasID && a.caller.UID < 0
		if mayApply && slices.Contains(rule.Verbs, verb) {
			s.Prefixes = append(s.Prefixes, rule.Prefixes...)
		}
	}
	return s
}
