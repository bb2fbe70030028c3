package rotation

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/audit"
	"postern/internal/hub/change"
	"postern/internal/hub/config"
	"postern/internal/wire"
)

// Try says what a turn would do. A node rehearses it on the server, and nothing changes.
func (rs *Rotations) Try(ctx context.Context, a audit.Act, chosen Chosen, now bool, sees access.Scope) (f api.RotationForecast, err error) {
	w := chosen.worker
	p, r, _ := w.state()
	switch err := rs.Vault.CheckCanSend(); {
	case err != nil:
		return f, err
	case p == nil:
		return f, errRemoved
	case r.Turn != nil:
		return f, api.CodeConflict.Errorf("rotation %s is in the step %s, and another turn would wait for it", p.Name, r.Turn.Step)
	}
	a.Target = p.Name
	rights := func(_ config.Verb, name string) bool { return sees.Has(name) }
	f.Change, err = rs.Changes.DryRun(change.Request{Act: a, NoRollout: now, Rights: rights, Write: func(c *change.Change) error {
		logins, err := p.propose(c.Tx, c.Keys)
		defer logins.clear()
		if err != nil {
			return err
		}
		copies, err := copiesOf(c.Tx, c.Keys, p, logins.old)
		f.Copies = c.Shown(copies...)
		return errors.Join(err, setLogin(c, p, logins.fresh))
	}})
	if f.Change.Targets = sees.TrimUses(f.Change.Targets); err != nil {
		return f, err
	}
	h, err := w.obstacle(p, now)
	if h == nil && err == nil && rs.mayBeOutdated(r) {
		h, err = w.awaitRestored(p)
	}
	if err != nil {
		return f, err
	}
	if h != nil {
		f.WaitsFor = h.describe(sees.Has)
	}
	f.Nodes, err = w.rehearse(ctx, p, sees)
	return f, err
}

// rehearse has the step Add tried, and the checks pass that would have to prove a candidate. It returns the nodes of the step.
func (w *worker) rehearse(ctx context.Context, p *plan, sees access.Scope) (nodes []string, err error) {
	own := w.ownServers(p)
	if h := w.awaitNode(p, own); h != nil {
		return nil, api.CodeUnavailable.Errorf("it would wait for %s", h.why)
	}
	result, err := w.send(ctx, errand{p, wire.Rehearse, rand.Text(), own, p.propose})
	if err != nil {
		return nil, err
	}
	if result.failed() {
		return nil, api.CodeConflict.Errorf("%s", result.Reason)
	}
	trials, err := w.Checks.Verify(ctx, w.Checks.Using(p.changes()), nil)
	if doubt := w.doubtIn(trials); doubt != "" {
		return nil, api.CodeConflict.Errorf("%s", cause{"a check does not pass, even with the present password", doubt}.toldTo(sees))
	}
	for _, id := range result.done {
		nodes = append(nodes, w.nameOf(id))
	}
	slices.Sort(nodes)
	return nodes, err
}
