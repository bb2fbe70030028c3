package rotation

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/access"
	"postern/internal/hub/audit"
	"postern/internal/hub/change"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// Chosen is a rotation that an operator has named.
type Chosen struct {
	// Secrets are those that it changes.
	Secrets []string
	worker  *worker
}

// Choose finds a rotation by its name, or else by its secret, among those that are visible.
func (rs *Rotations) Choose(word string, sees access.Scope) (Chosen, error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if w := cmp.Or(rs.byName[word], rs.workers[word]); w != nil && sees.Has(w.secret) && w.plans() != nil {
		return Chosen{w.plans()[0].changes(), w}, nil
	}
	var known []string
	for name, w := range rs.byName {
		if sees.Has(w.secret) && w.plans() != nil {
			known = append(known, name)
		}
	}
	return Chosen{}, names.Suggest(api.CodeNotFound.Errorf("there is no rotation %q: see `postern rotations`", word), word, known)
}

var errRemoved = api.CodeConflict.Errorf("the config no longer has this rotation")

// Ask has a turn begin as soon as it can, and returns its number. One that has yet to deliver will do.
func (rs *Rotations) Ask(a audit.Act, chosen Chosen, now bool) (number uint64, err error) {
	if err := rs.Vault.CheckCanSend(); err != nil {
		return 0, err
	}
	w := chosen.worker
	err = rs.Vault.With(func(keys *vault.Keys) error {
		return rs.DB.Update(func(tx store.Tx) error {
			p, _, _ := w.state()
			if p == nil {
				return errRemoved
			}
			logins, err := p.propose(tx, keys)
			if logins.clear(); err != nil {
				return err
			}
			if a.Target = p.Name; now {
				a.Detail = "now"
			}
			return errors.Join(a.Record(tx), w.amend(tx, func(r *record) error {
				number = r.ask(request{By: a.Actor, At: audit.Now(), Now: now, Epoch: rs.Vault.Epoch()})
				return nil
			}))
		})
	})
	return number, err
}

func (r *record) ask(asked request) (number uint64) {
	r.Pause.Until = time.Time{}
	switch t := r.Turn; {
	case t != nil && t.isUndelivered() && !t.Removed:
		t.Now = t.Now || asked.Now
		return r.Turns
	case r.Asked == nil:
		r.Asked = &asked
	default:
		r.Asked.Now = r.Asked.Now || asked.Now
	}
	return r.Turns + 1
}

// Abandon drops the turn under way and the one that was asked for, and leaves server and vault as they are.
// It returns when no node can still be at a step, so that a password set by hand then stays.
func (rs *Rotations) Abandon(ctx context.Context, a audit.Act, chosen Chosen) error {
	w := chosen.worker
	err := rs.DB.Update(func(tx store.Tx) error {
		return w.amend(tx, func(r *record) (err error) {
			switch {
			case r.Turn != nil:
				a.Target = r.Turn.Plan.Name
				err = r.drop(tx, a.Actor, a.Actor+" abandoned it")
				if r.Asked != nil { // whoever waits for that turn is told the same
					r.dropRequest(r.Failure.What)
				}
			case r.Asked != nil:
				r.dropRequest(a.Actor + " abandoned it before it began")
			default:
				return api.CodeConflict.Errorf("no turn of this rotation is under way or asked for")
			}
			return errors.Join(err, a.Record(tx))
		})
	})
	for err == nil && (w.sending.Load() || time.Now().Before(w.quiet)) {
		if !backoff.Sleep(ctx, 50*time.Millisecond, nil) {
			err = errors.New("it is abandoned, but a node may still be at its last step")
		}
	}
	return err
}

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
	if h := rs.awaitNode(p, rs.ownServers(p)); h != nil {
		return f, api.CodeUnavailable.Errorf("it would wait for %s", h.why)
	}
	result, err := rs.send(ctx, errand{p, wire.Rehearse, rand.Text(), rs.ownServers(p), p.propose})
	if err == nil && result.failed() {
		err = api.CodeConflict.Errorf("%s", result.Reason)
	}
	for _, id := range result.done {
		f.Nodes = append(f.Nodes, rs.nameOf(id))
	}
	slices.Sort(f.Nodes)
	return f, err
}

// Await emits how a rotation stands as that changes, until every target has a turn's password.
// Where the old one goes at once, it waits for that too.
func (rs *Rotations) Await(ctx context.Context, chosen Chosen, wait api.RotationWait, sees access.Scope, emit func(api.Rotation) error) error {
	limit := time.NewTimer(wait.Timeout)
	defer limit.Stop()
	for said := ""; ; {
		s := chosen.worker.standing()
		view, r := rs.describe(s, sees), s.record
		over, err := true, error(nil)
		switch {
		case r.Reached >= wait.Turn:
		case r.Failure != nil && r.Failure.Turn >= wait.Turn:
			err = api.CodeConflict.Errorf("rotation %s has failed: %s", wait.Name, view.Failure)
		case r.Turn == nil && r.Asked == nil:
			err = api.CodeNotFound.Errorf("rotation %s has no such turn under way", wait.Name)
		case s.hold.halted:
			err = api.CodeConflict.Errorf("rotation %s waits for %s", wait.Name, view.WaitsFor)
		default:
			over = false
		}
		if says := string(view.Step) + view.WaitsFor; says != said || over {
			said, err = says, errors.Join(err, emit(view))
		}
		if over || err != nil {
			return err
		}
		select {
		case <-s.news:
		case <-limit.C:
			return api.CodeUnavailable.Errorf("rotation %s goes on, in the step %s: it waits for %s", wait.Name, view.Step, cmp.Or(view.WaitsFor, "a node"))
		case <-ctx.Done():
			return errors.New("the rotation goes on, but the hub stopped before it had ended")
		}
	}
}
