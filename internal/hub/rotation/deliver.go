package rotation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/change"
	"postern/internal/hub/checkrule"
	"postern/internal/hub/rollout"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/secret"
	"postern/internal/wire"
)

// proofWaits give a replica time to get the candidate. They are few, since each try may count as a wrong password.
var proofWaits = []time.Duration{time.Second, 20 * time.Second}

// prove has every check that uses the password log in with the candidate, and then delivers it.
func (w *worker) prove(ctx context.Context, r *record) (*hold, error) {
	t := r.Turn
	if h, err := w.awaitRollout(t.Plan); h != nil || err != nil {
		return h, err
	}
	doubt, err := w.verify(ctx, t)
	for _, wait := range proofWaits {
		if doubt == "" || err != nil {
			break
		}
		if h := w.awaitNode(t.Plan, t.Nodes); h != nil {
			return h, nil
		}
		w.setHold(hold{why: "every check to pass with the new password"})
		backoff.Sleep(ctx, wait, nil)
		doubt, err = w.verify(ctx, t)
	}
	switch {
	case err != nil:
	case w.Vault.CheckCanSend() != nil:
		err = vault.ErrLocked
	case doubt != "":
		return nil, w.giveUp(ctx, t, mayBeAdded, cause{"a check does not pass with the new password, so it was not delivered", doubt}, wire.Outcome{})
	default:
		err = w.deliver(ctx, t)
	}
	switch code := api.CodeOf(err); {
	case errors.Is(err, rollout.ErrOpen):
		return &hold{why: "a rollout of the same names", rollout: true}, nil
	case code == api.CodeConflict, code == api.CodeInvalid, code == api.CodeNotFound:
		return nil, w.giveUp(ctx, t, mayBeAdded, cause{"the new password cannot be delivered", err.Error()}, wire.Outcome{})
	}
	return nil, err
}

// delivery is the change that puts the candidate in force, with the turn's next step.
func (w *worker) delivery(t *turn) change.Request {
	act := audit.NewAct(t.By, "rotation")
	act.Target = t.Plan.Name
	return change.Request{Act: act, NoRollout: t.Now, Write: func(c *change.Change) error {
		return w.amendTurn(c.Tx, t, func(r *record) error {
			if r.Turn.Removed || r.Turn.Now != t.Now {
				return errOvertaken
			}
			logins, err := r.Turn.open(c.Keys)
			if err != nil {
				return err
			}
			defer logins.clear()
			if logins.fresh.password.Equal(logins.old.password) {
				return api.CodeConflict.Errorf("it is the same as the old one")
			}
			err = setLogin(c, t.Plan, logins.fresh)
			r.Turn.Step, r.Turn.Revision, r.Turn.Moved, r.Pause = api.StepDeliver, vault.Revision(c.Tx), time.Now(), pause{}
			return err
		})
	}}
}

func setLogin(c *change.Change, p *plan, l login) error {
	for _, name := range p.changes() {
		if _, err := c.Set(name, l.values(p)[name]); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) deliver(ctx context.Context, t *turn) error {
	if err := w.writers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.writers.Release(1)
	_, err := w.Changes.Make(w.delivery(t))
	return err
}

// verify returns why the checks do not prove the candidate, or nothing if they do.
func (w *worker) verify(ctx context.Context, t *turn) (doubt string, err error) {
	candidates, err := w.candidates(t)
	defer candidates.Clear()
	if err != nil {
		return "", err
	}
	rules := w.Checks.Using(slices.Collect(maps.Keys(candidates)))
	if !slices.ContainsFunc(rules, func(rule *checkrule.Rule) bool { return rule.Name == t.Plan.Check }) {
		return "the config no longer has its check", nil
	}
	leave, err := w.atServer(ctx, t.Plan)
	if err != nil {
		return "", err
	}
	defer leave()
	trials, err := w.Checks.Verify(ctx, rules, candidates)
	return w.doubtIn(trials), err
}

// doubtIn excuses an offline node of a check that others have passed. Its targets are waited for later.
func (w *worker) doubtIn(trials []api.Trial) string {
	passed := map[string]bool{}
	for _, t := range trials {
		passed[t.Check] = passed[t.Check] || t.Verdict == wire.Up
	}
	for _, verdict := range []wire.Verdict{wire.Rejected, wire.Down, wire.Unmeasured} {
		for _, t := range trials {
			if t.Verdict != verdict || verdict == wire.Unmeasured && passed[t.Check] && !w.isOnline(t.Node) {
				continue
			}
			return fmt.Sprintf("check %s is %s on %s: %s", t.Check, t.Verdict, cmp.Or(t.Node, "no node"), t.Reason)
		}
	}
	return ""
}

func (w *worker) isOnline(node string) bool {
	return slices.ContainsFunc(w.Checks.Matching([]string{node}), w.Fleet.Online)
}

// candidates returns the values that delivery would give the secrets which checks use. The caller clears them.
func (w *worker) candidates(t *turn) (candidates secret.Set, err error) {
	var derived []string
	err = w.view(func(tx store.Tx, keys *vault.Keys) error {
		logins, err := w.openTurn(tx, keys, t)
		if err != nil {
			return err
		}
		logins.old.clear()
		candidates = logins.fresh.values(t.Plan)
		dependents, err := vault.AllDependents(tx, t.Plan.changes())
		derived = slices.Collect(maps.Keys(dependents))
		return err
	})
	if err != nil || w.Checks.Using(derived) == nil { // a rehearsal holds up the database's writer
		return candidates, err
	}
	lineage := change.Lineage{}
	err = w.Changes.Rehearse(w.delivery(t), func(c *change.Change) (err error) {
		clear(lineage)
		for _, name := range derived {
			candidates[name].Clear()
			if candidates[name], err = read(c.Tx, c.Keys, name); err != nil {
				return err
			}
			if err := lineage.Trace(c, name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return candidates, err
	}
	return candidates, w.DB.Update(lineage.Store)
}
