package rotation

import (
	"cmp"
	"context"
	"errors"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/access"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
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
			err = errors.New("it is abandoned, but a node may still be running its last step")
		}
	}
	return err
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
