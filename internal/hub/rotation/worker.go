package rotation

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// worker takes one rotation's steps, one at a time.
type worker struct {
	*Rotations
	secret string
	wake   backoff.Signal
	// running is Run's own, and quiet is set before that: until then a step of an earlier hub may be running.
	running bool
	quiet   time.Time
	// touched is the worker's own.
	touched touches
	// sending says that a node may be at one of its steps.
	sending atomic.Bool

	// Rotations.mu guards these. plan is nil if the config has none.
	plan   *plan
	record *record
	hold   hold
	// news is closed when any of those changes.
	news chan struct{}
}

// hold is what a worker waits for.
type hold struct {
	// why is empty if that is only its time.
	why      string
	laggards []laggard
	// until, if set, is when to look again.
	until time.Time
	// node is one whose news it needs.
	node wire.NodeID
	// rollout says that it waits for one, and halted that that needs an operator.
	rollout, halted bool
	// revision is that rollout's, if it is known.
	revision uint64
	// restored says that the hub cannot tell which password the fleet has.
	restored bool
}

// looks spaces out those of a worker that waits. They only refresh what it says, since it is woken when it can go on.
var looks = backoff.Policy{First: 200 * time.Millisecond, Most: 20 * time.Second}

// errOvertaken is a step of a turn that has been dropped meanwhile.
var errOvertaken = errors.New("the turn is over")

func (w *worker) run(ctx context.Context) {
	defer w.setHold(hold{})
	for waits := 0; ctx.Err() == nil; {
		w.wake.Lower()
		p, r, listed := w.state()
		if !listed {
			return
		}
		h, err := w.advance(ctx, p, r)
		switch {
		case ctx.Err() != nil, errors.Is(err, errOvertaken):
			continue
		case errors.Is(err, vault.ErrLocked) && errors.Is(w.Vault.CheckCanSend(), vault.ErrUnconfirmed):
			h = &hold{why: "`postern confirm`"}
		case errors.Is(err, vault.ErrLocked):
			h = &hold{why: "the hub to be unlocked"}
		case err != nil:
			w.Log.Error("cannot take a rotation's step", "secret", w.secret, "error", err)
			h = &hold{why: "another try, after: " + wire.Printable(err.Error())}
		case h == nil:
			waits = 0
			w.setHold(hold{})
			continue
		}
		if w.setHold(*h) { // the news may have come before it was asked for
			continue
		}
		waits++
		delay := time.Hour // a timer does not count the time for which a machine sleeps
		if h.why != "" {
			delay = looks.After(waits)
		}
		if !h.until.IsZero() {
			delay = min(delay, time.Until(h.until))
		}
		backoff.Sleep(ctx, delay, w.wake)
	}
}

// advance takes one step, or says what that waits for.
func (w *worker) advance(ctx context.Context, p *plan, r *record) (*hold, error) {
	t := r.Turn
	switch {
	case t == nil && p == nil:
		return &hold{}, nil
	case t == nil:
		return w.begin(ctx, p, r)
	case w.Vault.CheckCanSend() != nil:
		return nil, vault.ErrLocked
	case t.isDelivering():
		return w.awaitTargets(ctx, r)
	case t.Removed && t.isUndelivered():
		return nil, w.giveUp(ctx, t, mayBeAdded, cause{What: "it was removed from the config, or given another login"}, wire.Outcome{})
	}
	if h := w.awaitNodes(r); h != nil {
		return h, nil
	}
	switch t.Step {
	case api.StepAdd:
		return w.add(ctx, t)
	case api.StepProve:
		return w.prove(ctx, r)
	default:
		return w.remove(ctx, r)
	}
}

func (w *worker) state() (p *plan, r *record, listed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.plan, w.record, w.workers[w.secret] == w
}

// plans lists that of the turn and that of the config, as far as there are any. It needs mu.
func (w *worker) plans() (plans []*plan) {
	if w.record.Turn != nil {
		plans = append(plans, w.record.Turn.Plan)
	}
	if w.plan != nil {
		plans = append(plans, w.plan)
	}
	return plans
}

// take installs a record that has been committed. It needs mu.
func (w *worker) take(r *record) {
	w.record = r
	w.announce()
	w.wake.Raise()
}

func (w *worker) announce() {
	close(w.news)
	w.news = make(chan struct{})
}

func (h *hold) watches() bool { return h.node != "" || h.rollout }

// setHold reports whether the worker now waits for other news than before.
func (w *worker) setHold(h hold) (isNew bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.hold
	// All the laggards must catch up, so it is enough to watch one. A random one is seldom the next to.
	for i, l := range h.laggards {
		if l.node == before.node {
			h.node = l.node
			break
		}
		if rand.N(i+1) == 0 {
			h.node = l.node
		}
	}
	if delete(w.waiting[before.node], w); len(w.waiting[before.node]) == 0 {
		delete(w.waiting, before.node)
	}
	if h.watches() {
		if w.waiting[h.node] == nil {
			w.waiting[h.node] = map[*worker]bool{}
		}
		w.waiting[h.node][w] = true
	}
	w.hold = h
	w.announce()
	return h.watches() && (!before.watches() || before.node != h.node)
}

// amend changes the record within tx.
func (w *worker) amend(tx store.Tx, change func(*record) error) error {
	r, err := w.getRecord(tx)
	if err == nil {
		err = change(r)
	}
	if err != nil {
		return err
	}
	tx.OnCommit(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.take(r)
	})
	return r.put(tx, w.secret)
}

// amendTurn is amend for a record whose turn is still t, which may be nil, and at the same step.
func (w *worker) amendTurn(tx store.Tx, t *turn, change func(*record) error) error {
	return w.amend(tx, func(r *record) error {
		if (t == nil) != (r.Turn == nil) || t != nil && (t.ID != r.Turn.ID || t.Step != r.Turn.Step) {
			return errOvertaken
		}
		return change(r)
	})
}

// commit is amendTurn in a transaction of its own.
func (w *worker) commit(ctx context.Context, t *turn, change func(store.Tx, *vault.Keys, *record) error) error {
	if err := w.writers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.writers.Release(1)
	return w.Vault.With(func(keys *vault.Keys) error {
		return w.DB.Update(func(tx store.Tx) error {
			return w.amendTurn(tx, t, func(r *record) error { return change(tx, keys, r) })
		})
	})
}

// view reads the vault.
func (rs *Rotations) view(look func(store.Tx, *vault.Keys) error) error {
	return rs.Vault.With(func(keys *vault.Keys) error {
		return rs.DB.View(func(tx store.Tx) error { return look(tx, keys) })
	})
}

// openTurn returns the logins of t as they are stored, since the master key may have changed. The caller clears them.
func (w *worker) openTurn(tx store.Tx, keys *vault.Keys, t *turn) (pair, error) {
	r, err := w.getRecord(tx)
	switch {
	case err != nil:
		return pair{}, err
	case r.Turn == nil || r.Turn.ID != t.ID:
		return pair{}, errOvertaken
	}
	return r.Turn.open(keys)
}
