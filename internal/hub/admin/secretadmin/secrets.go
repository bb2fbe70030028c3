package secretadmin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/admin/gate"
	"postern/internal/hub/audit"
	"postern/internal/hub/change"
	"postern/internal/hub/config"
	"postern/internal/hub/vault"
	"postern/internal/names"
)

// Set stores values as one revision.
func (ad *Secrets) Set(ctx context.Context, caller Caller, request api.SetRequest) (result api.Edited, err error) {
	if err := cmp.Or(request.CheckSize(), request.Check()); err != nil {
		return result, err
	}
	for name := range request.IfVersion {
		if _, given := request.Values[name]; !given { // or a misspelt name would drop the condition
			return result, api.CodeInvalid.Errorf("if_version has a name that is not in values, so nothing was stored")
		}
	}
	secrets := slices.Sorted(maps.Keys(request.Values))
	err = ad.Perform(caller, "set", secrets, func(a audit.Act) error {
		if len(secrets) == 0 {
			return api.CodeInvalid.Errorf("there is nothing to store")
		}
		result, err = ad.makeChange(ctx, caller, a, secrets, request.Care, func(c *change.Change) error { return setAll(c, secrets, request) })
		return err
	})
	return result, err
}

func setAll(c *change.Change, secrets []string, request api.SetRequest) error {
	set := c.Set
	if request.Unlink {
		set = c.Unlink
	}
	c.AllowsEmpty, c.Generated = request.AllowEmpty, request.Generated
	for _, name := range secrets {
		if request.IfMissing && c.KeepIfSet(name) {
			continue
		}
		if request.NoFolders {
			if err := c.CheckNotFolder(name); err != nil {
				return err
			}
		}
		if expected, given := request.IfVersion[name]; given {
			if head, _ := vault.Head(c.Tx, name); head.Number != expected {
				return api.CodeConflict.Errorf("someone else has changed %s meanwhile, so nothing was stored", name)
			}
		}
		c.Describe(name, request.Details)
		effect, err := set(name, request.Values[name].Value)
		if err != nil {
			return err
		}
		if request.Values[name].Len() == 0 && !request.AllowEmpty && (effect == api.Changed || !request.AllowNewEmpty) {
			return api.CodeInvalid.Errorf("the value for %s is empty, so nothing was stored: pass --allow-empty if that is meant", name)
		}
	}
	return nil
}

// Rollback makes an earlier value current again, or undoes a revision. Either is a new revision.
func (ad *Secrets) Rollback(ctx context.Context, caller Caller, request api.RollbackRequest) (result api.Edited, err error) {
	if request.Revision != 0 && request.Ref != (api.Ref{}) {
		return result, api.CodeInvalid.Errorf("give either a name or a revision, and not both")
	}
	secrets, what := []string{request.Name}, request.Name
	write := func(c *change.Change) error { return c.Rollback(request.Ref) }
	if request.Revision != 0 {
		if _, err := ad.Authorise(caller, "rollback", config.Set); err != nil {
			return result, err
		}
		left, err := change.VersionsOf(ad.DB, request.Revision)
		if err != nil {
			return result, ad.Refuse(caller, "rollback", err)
		}
		secrets, what = nil, fmt.Sprint("every name of revision ", request.Revision)
		for _, ref := range left {
			secrets = append(secrets, ref.Name)
		}
		write = func(c *change.Change) error { return c.Undo(request.Revision, left) }
	}
	err = ad.PerformOn(caller, "rollback", secrets, what, func(a audit.Act) error {
		result, err = ad.makeChange(ctx, caller, a, secrets, request.Care, write)
		return err
	})
	return result, ad.suggestSecret(caller, err)
}

// makeChange is the way of every change that an operator may verify, try out or force.
func (ad *Secrets) makeChange(
	ctx context.Context, caller Caller, a audit.Act, secrets []string, care api.Care, write func(*change.Change) error,
) (result api.Edited, err error) {
	reads := ad.ScopeOf(caller, config.Get)
	switch {
	case care.DryRun && !reads.HasAll(secrets): // it tells whether a guess is right, at no cost
		return result, gate.NeedsVerb(caller, config.Get, "what it changes, for --dry-run")
	case care.NoRollout && !ad.ScopeOf(caller, config.Operate).HasAll(secrets):
		return result, gate.NeedsVerb(caller, config.Operate, "what it changes, for --no-rollout")
	}
	request := ad.requestOf(caller, a, care.NoRollout, write)
	var trials []api.Trial
	if care.Verify {
		if trials, err = ad.verify(ctx, caller, &request); err != nil {
			return result, err
		}
	}
	result, err = ad.makeOrTry(request, care.DryRun, reads)
	result.Trials = trials
	return result, err
}

func (ad *Secrets) makeOrTry(request change.Request, dryRun bool, sees access.Scope) (api.Edited, error) {
	if !dryRun {
		return ad.Changes.Make(request)
	}
	result, err := ad.Changes.DryRun(request)
	result.Targets, result.Checks = sees.TrimUses(result.Targets), ad.checksUsing(change.Changed(result).Names())
	return result, err
}

// requestOf lets a change take over a rollout only if the caller could have made that one too.
func (ad *Secrets) requestOf(caller Caller, a audit.Act, noRollout bool, write func(*change.Change) error) change.Request {
	scopes := map[config.Verb]access.Scope{}
	for _, verb := range []config.Verb{config.See, config.Get, config.Set, config.Remove, config.Operate} {
		scopes[verb] = ad.ScopeOf(caller, verb)
	}
	rights := func(verb config.Verb, name string) bool { return scopes[verb].Has(name) }
	sets, removes, operates := scopes[config.Set], scopes[config.Remove], scopes[config.Operate]
	var own names.Grants // with `rm -r` they are folders
	for _, s := range a.Secrets {
		own = append(own, s.Name)
	}
	request := change.Request{Act: a, NoRollout: noRollout, Write: write, Rights: rights}
	if !access.IsOwner(caller) {
		request.Author = caller.Name
	}
	request.MayTakeOver = func(secrets []string) error {
		switch {
		case slices.ContainsFunc(secrets, func(name string) bool {
			return !sets.Has(name) && (!removes.Has(name) || own.Lack(names.Selector(name)))
		}):
			return gate.NeedsVerb(caller, config.Set, "every name of it")
		case noRollout && !operates.HasAll(secrets):
			return gate.NeedsVerb(caller, config.Operate, "every name of it")
		}
		return nil
	}
	return request
}
