// Package gate authorises each of the operator's commands, and audits those that are refused or fail.
package gate

import (
	"fmt"
	"log/slog"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/audit"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/localapi"
	"postern/internal/names"
)

// Gate is safe for concurrent use.
type Gate struct {
	DB     *store.DB
	Config func() *config.Hub
	// Rights is Config with only the [[access]] rules that are in force. Admit does not need it.
	Rights func() *config.Hub
	Log    *slog.Logger
}

// Caller is the operator behind an admin call.
type Caller = localapi.Caller

// ScopeOf returns the names on which the caller has any of the verbs. With none, it is all or nothing.
func (g *Gate) ScopeOf(caller Caller, verbs ...config.Verb) access.Scope {
	return access.Of(g.Rights(), caller, verbs...)
}

// Admit turns away a caller that no rule names, before its request is read or
// audited, so that a local stranger can fill neither the memory nor the log.
func (g *Gate) Admit(caller Caller) error {
	if access.Knows(g.Config(), caller) {
		return nil
	}
	return api.CodeForbidden.Errorf("%s may not use this hub: use sudo, or ask for an [[access]] rule%s",
		caller.Name, access.Doubt(g.Config(), caller))
}

// verbOf gives the verb that allows each audited action. Any other is for administrators.
var verbOf = map[string][]config.Verb{
	"get": {config.Get}, "export": {config.Get}, "run": {config.Get}, "diff": {config.Get},
	"show-check": {config.See}, "history": {config.See, config.Get},
	"set": {config.Set}, "rollback": {config.Set}, "derive": {config.Set}, "cp": {config.Set}, "mv": {config.Set},
	"rotate-secret": {config.Set}, "abandon": {config.Set}, "describe": {config.Set},
	"rm":      {config.Remove},
	"approve": {config.Approve}, "deny": {config.Approve},
	"resume": {config.Operate}, "abort": {config.Operate}, "run-check": {config.Operate}, "mute": {config.Operate},
}

// ErrForbidden is in every refusal.
var ErrForbidden = api.CodeForbidden.Errorf("no [[access]] rule allows that")

// Authorise returns what the caller may list, and audits a refusal.
func (g *Gate) Authorise(caller Caller, listing string, verbs ...config.Verb) (access.Scope, error) {
	s := g.ScopeOf(caller, verbs...)
	if s.All || s.Prefixes != nil {
		return s, nil
	}
	return s, g.Refuse(caller, listing, ErrForbidden)
}

// ActOf returns the act of a caller's command.
func ActOf(caller Caller, action string) audit.Act {
	a := audit.NewAct(caller.Name, action)
	a.Hub = caller.Hub
	return a
}

// Refuse audits a command that names no secret of the caller's, and returns why.
func (g *Gate) Refuse(caller Caller, action string, why error) error {
	ActOf(caller, action).RecordRefusal(g.DB, g.Log, why)
	return why
}

// Perform authorises and runs a command on secrets that the caller has named. If either fails, the refusal is audited.
func (g *Gate) Perform(caller Caller, action string, secrets []string, command func(audit.Act) error) error {
	lacking := slices.DeleteFunc(slices.Clone(secrets), g.ScopeOf(caller, verbOf[action]...).Has)
	return g.PerformOn(caller, action, secrets, names.Summarise(lacking), command)
}

// PerformOn is Perform for secrets that the hub has looked up. A refusal calls them what, since the caller may not know them.
func (g *Gate) PerformOn(caller Caller, action string, secrets []string, what string, command func(audit.Act) error) error {
	a := ActOf(caller, action)
	for _, name := range secrets {
		// A malformed name may be a mistyped value, so it leaves no row.
		if err := names.CheckSecret(name); err != nil {
			return api.CodeInvalid.Wrap(err)
		}
		a.Name(name)
	}
	var err error
	switch verbs := verbOf[action]; {
	case g.ScopeOf(caller, verbs...).HasAll(secrets):
		err = command(a)
	case verbs != nil && secrets != nil:
		err = NeedsVerb(caller, verbs[0], what)
	default:
		err = ErrForbidden
	}
	a.RecordRefusal(g.DB, g.Log, err)
	return err
}

// NeedsVerb is the refusal that says what the caller lacks.
func NeedsVerb(caller Caller, verb config.Verb, what string) error {
	return fmt.Errorf("%w: %s needs the verb %q on %s", ErrForbidden, caller.Name, verb, what)
}

// Administer runs and audits a command of the daemon's that only an administrator may give.
func (g *Gate) Administer(caller Caller, action string, command func() error) error {
	return g.Perform(caller, action, nil, func(a audit.Act) error {
		if err := command(); err != nil {
			return err
		}
		return g.DB.Update(a.Record)
	})
}
