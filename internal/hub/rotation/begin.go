package rotation

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/rollout"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// turnRetries spaces out the schedule's turns after one that has failed before delivery.
var turnRetries = backoff.Policy{First: 10 * time.Minute, Most: 6 * time.Hour}

// due is when the schedule wants a turn, or zero for never. However many were missed, that is one.
func (r *record) due(p *plan) time.Time {
	if p == nil || p.Every == 0 {
		return time.Time{}
	}
	return latest(r.Scheduled, r.Last, r.Skipped).Add(time.Duration(p.Every))
}

func latest(times ...time.Time) (last time.Time) {
	for _, t := range times {
		if t.After(last) {
			last = t
		}
	}
	return last
}

// next is when the schedule may begin a turn, from now on.
func (rs *Rotations) next(p *plan, r *record, now time.Time) time.Time {
	due := r.due(p)
	if due.IsZero() {
		return due
	}
	return p.Window.Next(latest(due, rs.pausedUntil(p, r), now))
}

// begin starts a turn that is due or asked for, once nothing stands in its way.
func (w *worker) begin(ctx context.Context, p *plan, r *record) (*hold, error) {
	now := time.Now()
	next := w.next(p, r, now)
	if r.Asked == nil && (next.IsZero() || next.After(now)) && !w.mayBeOutdated(r) {
		return &hold{until: next}, nil
	}
	if w.Vault.CheckCanSend() != nil {
		return nil, vault.ErrLocked
	}
	if w.mayBeOutdated(r) {
		if h, err := w.awaitRestored(p); h != nil || err != nil {
			return h, err
		}
		return nil, w.commit(ctx, nil, func(_ store.Tx, _ *vault.Keys, r *record) error {
			r.Epoch = w.Vault.Epoch()
			return nil
		})
	}
	basis := w.basisOf(p)
	if h, err := w.obstacle(p, r.isHurried()); h != nil || err != nil {
		return h, err
	}
	own := w.ownServers(p)
	return nil, w.commit(ctx, nil, func(tx store.Tx, keys *vault.Keys, r *record) error {
		// A change may have come since the look at the targets.
		if present, _, _ := w.state(); present != p || p.basis(tx) != basis {
			return errOvertaken
		}
		asked := request{By: audit.Hub}
		if r.Asked != nil {
			asked = *r.Asked
		}
		asked.At, asked.Epoch = audit.Now(), w.Vault.Epoch()
		r.Asked, r.Turns = nil, r.Turns+1
		logins, err := p.propose(tx, keys)
		defer logins.clear()
		if err != nil {
			r.pauseAfter(tx, p, err.Error(), wire.Outcome{}, turnRetries)
			return r.fail(tx, p, err.Error())
		}
		r.Pause.Until = time.Time{}
		r.Turn = &turn{request: asked, ID: rand.Text(), Plan: p, Nodes: own}
		r.Turn.seal(keys, logins)
		return r.goTo(tx, api.StepAdd)
	})
}

func (rs *Rotations) ownServers(p *plan) []wire.NodeID {
	if !p.onEachNode() {
		return nil
	}
	return rs.Checks.Matching(p.nodeWords())
}

// obstacle is what a turn must wait for before it touches the server.
func (w *worker) obstacle(p *plan, hurried bool) (*hold, error) {
	if h, err := w.awaitRollout(p); h != nil || err != nil {
		return h, err
	}
	// With two users, a target that lags may still have the one whose password is about to be replaced.
	laggards, err := w.survey(p, nil, false)
	if len(laggards) > 0 && !hurried || err != nil {
		return &hold{why: "every target to have the present password", laggards: laggards}, err
	}
	return w.awaitNode(p, w.ownServers(p)), nil
}

// awaitRollout waits for one that has the password or a value derived from it, since a turn takes none over.
func (w *worker) awaitRollout(p *plan) (*hold, error) {
	secrets := p.changes()
	err := w.DB.View(func(tx store.Tx) error {
		dependents, err := vault.AllDependents(tx, secrets)
		for name := range dependents {
			secrets = append(secrets, name)
		}
		return err
	})
	open, found := w.Rollouts.Holding(secrets)
	if !found {
		return nil, err
	}
	return holdFor(open), err
}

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
	return nil, w.giveUp(ctx, t, w.touchedBy(t), result.Reason, result.Outcome)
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
		w.touched = touches{t.ID, !t.At.After(w.started), map[wire.NodeID]bool{}}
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
func (w *worker) giveUp(ctx context.Context, t *turn, touched touches, why string, outcome wire.Outcome) error {
	return w.commit(ctx, t, func(tx store.Tx, _ *vault.Keys, r *record) error {
		r.pauseAfter(tx, t.Plan, why, outcome, turnRetries)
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

func holdFor(open rollout.Unfinished) *hold {
	h := &hold{why: fmt.Sprint("the rollout of change ", open.Revision), rollout: true, halted: open.Halted}
	if open.Halted {
		h.why += ", which has halted: resume or abort it"
	}
	return h
}
