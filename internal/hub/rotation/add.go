package rotation

import (
	"context"
	"errors"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// addTries is how often a step is sent that may have been done in part.
const addTries = 3

// add puts the candidate on the server.
func (w *worker) add(ctx context.Context, t *turn) (*hold, error) {
	var result report
	for range addTries {
		var err error
		if result, err = w.sendStep(ctx, t, wire.Add); err != nil {
			return nil, err
		}
		w.noteTouched(t, result.touched)
		if !result.failed() {
			return nil, w.added(ctx, t, result)
		}
		if err := w.Vault.CheckCanSend(); err != nil {
			return nil, vault.ErrLocked
		}
		if h := w.awaitNode(t.Plan, t.Nodes); h != nil {
			return h, nil
		}
		if result.touched == nil || result.Penalty != "" {
			break
		}
	}
	return nil, w.giveUp(ctx, t, w.touchedBy(t), cause{What: result.Reason}, result.Outcome)
}

func (w *worker) added(ctx context.Context, t *turn, result report) error {
	defer result.made.Clear()
	return w.commit(ctx, t, func(tx store.Tx, keys *vault.Keys, r *record) error {
		if result.made.Len() > 0 {
			logins, err := r.Turn.open(keys)
			if err != nil {
				return err
			}
			defer logins.clear()
			r.Turn.seal(keys, pair{logins.old, login{logins.fresh.user, result.made}})
		}
		return r.goTo(tx, api.StepProve)
	})
}

// touches is where a turn's candidate may be.
type touches struct {
	turnID string
	// anywhere says that the hub cannot tell, as after it has started anew.
	anywhere bool
	nodes    map[wire.NodeID]bool
}

var mayBeAdded = touches{anywhere: true}

func (w *worker) touchedBy(t *turn) touches {
	if w.touched.turnID != t.ID {
		w.touched = touches{t.ID, true, map[wire.NodeID]bool{}}
	}
	return w.touched
}

func (w *worker) noteTouched(t *turn, nodes []wire.NodeID) {
	touched := w.touchedBy(t)
	for _, id := range nodes {
		touched.nodes[id] = true
	}
}

// giveUp fails a turn that has delivered nothing. Its candidate is discarded wherever it may be.
func (w *worker) giveUp(ctx context.Context, t *turn, touched touches, why cause, outcome wire.Outcome) error {
	return w.commit(ctx, t, func(tx store.Tx, _ *vault.Keys, r *record) error {
		r.pauseAfter(tx, t.Plan, why.What, outcome, turnRetries)
		err := r.fail(tx, t.Plan, why)
		if !touched.anywhere && len(touched.nodes) == 0 {
			return errors.Join(err, r.goTo(tx, api.StepIdle))
		}
		if !touched.anywhere {
			r.Turn.Nodes = slices.DeleteFunc(r.Turn.Nodes, func(id wire.NodeID) bool { return !touched.nodes[id] })
		}
		r.Turn.TakenBack, r.Turn.Retry, r.Pause = true, r.Pause, pause{}
		return errors.Join(err, r.goTo(tx, api.StepDiscard))
	})
}
