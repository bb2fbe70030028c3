package secretadmin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/admin/gate"
	"postern/internal/hub/change"
	"postern/internal/hub/checkrule"
	"postern/internal/hub/config"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/secret"
	"postern/internal/wire"
)

// standing tells whether a secret has changed, even if it has changed back.
type standing struct {
	current, newest uint64
	fate            api.Fate
}

// basisOf returns the checks that use what c stores or carries, and how all their secrets stand after it.
func (ad *Secrets) basisOf(c *change.Change) (rules []*checkrule.Rule, basis map[string]standing) {
	rules, basis = ad.Checks.Using(slices.Collect(maps.Keys(c.Result.Versions()))), map[string]standing{}
	for _, rule := range rules {
		for _, name := range rule.Secrets() {
			// One that cannot be read is version 0, on which its check fails.
			head, _ := vault.Head(c.Tx, name)
			newest, _ := vault.Newest(c.Tx, name)
			newest.DeniedBy, newest.Retired = "", false
			basis[name] = standing{head.Number, newest.Number, newest.Fate}
		}
	}
	return rules, basis
}

// verify has nodes log in with the values that request would put in force, through every check that uses
// one. Unless all come back up, it fails with api.CodeUnverified. Otherwise it has request fail if any
// secret of those checks changes first.
func (ad *Secrets) verify(ctx context.Context, caller Caller, request *change.Request) ([]api.Trial, error) {
	if err := ad.Vault.CheckCanSend(); err != nil {
		return nil, err
	}
	request.Verified = true
	var rules []*checkrule.Rule
	var basis map[string]standing
	candidates, lineage := secret.Set{}, change.Lineage{}
	defer candidates.Clear()
	err := ad.Changes.Rehearse(*request, func(c *change.Change) error {
		rules, basis = ad.basisOf(c)
		if len(rules) == 0 {
			return api.CodeNotFound.Errorf("no check logs in with %s, so nothing was verified or stored", names.Summarise(c.Result.Names()))
		}
		// A verdict tells of all that the check logs in with, and storing or not tells the verdict.
		if !ad.ScopeOf(caller, config.Set, config.See).HasAll(slices.Collect(maps.Keys(basis))) {
			return fmt.Errorf("%w: a check logs in with another secret too, on which %s needs the verb %q or %q to verify",
				gate.ErrForbidden, caller.Name, config.See, config.Set)
		}
		return readCandidates(c, basis, candidates, lineage)
	})
	if err == nil && len(lineage) > 0 {
		err = ad.DB.Update(lineage.Store)
	}
	if err != nil {
		return nil, err
	}
	request.Inspect = func(c *change.Change) error {
		if _, present := ad.basisOf(c); !maps.Equal(present, basis) {
			return api.CodeConflict.Errorf("a secret that the checks used has changed meanwhile, so nothing was stored: try again")
		}
		return nil
	}
	return ad.try(ctx, rules, candidates)
}

func readCandidates(c *change.Change, basis map[string]standing, into secret.Set, lineage change.Lineage) error {
	into.Clear()
	clear(lineage)
	for name := range c.Result.Versions() {
		if _, used := basis[name]; !used {
			continue
		}
		head, err := vault.Head(c.Tx, name)
		if err != nil {
			return api.CodeConflict.Errorf("a check logs in with %s, which this would remove, so nothing was stored", name)
		}
		if into[name], err = c.Keys.Read(c.Tx, head); err != nil {
			return err
		}
		if err := lineage.Trace(c, name); err != nil {
			return err
		}
	}
	return nil
}

func (ad *Secrets) try(ctx context.Context, rules []*checkrule.Rule, candidates secret.Set) ([]api.Trial, error) {
	trials, err := ad.Checks.Verify(ctx, rules, candidates)
	if err != nil {
		return nil, err
	}
	// A refusal comes first, since it may be why others were not tried.
	for _, verdict := range []wire.Verdict{wire.Rejected, wire.Down, wire.Unmeasured} {
		for _, t := range trials {
			if t.Verdict == verdict {
				failure := fmt.Errorf("check %s is %s on %s: %s", t.Check, t.Verdict, cmp.Or(t.Node, "no node"), t.Reason)
				return nil, api.Unverified(failure, trials)
			}
		}
	}
	return trials, nil
}
