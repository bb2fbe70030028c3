package rotation

import (
	"context"
	"crypto/rand"
	"encoding/json"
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
		return nil, w.commit(ctx, nil, w.settleRestored)
	}
	basis := w.basisOf(p)
	if h, err := w.obstacle(p, r.isHurried()); h != nil || err != nil {
		return h, err
	}
	if r.Asked == nil && w.isRefused(p) {
		return &hold{why: "check " + p.Check + " to be up, since another wrong password might lock the account"}, nil
	}
	return nil, w.start(ctx, p, r, basis)
}

func (rs *Rotations) isRefused(p *plan) bool {
	check, _ := rs.Checks.Show(p.Check) // one that is gone has no results
	return slices.ContainsFunc(check.Series, func(s api.CheckSeries) bool { return s.Verdict == wire.Rejected })
}

// start stores a turn with its candidate, unless anything has changed since the look at the targets.
func (w *worker) start(ctx context.Context, p *plan, seen *record, basis wire.Digest) error {
	began, err := json.Marshal(p)
	if err != nil {
		return err
	}
	id, own := rand.Text(), w.ownServers(p)
	w.touched = touches{turnID: id, nodes: map[wire.NodeID]bool{}}
	return w.commit(ctx, nil, func(tx store.Tx, keys *vault.Keys, r *record) error {
		if present, _, _ := w.state(); present != p || p.basis(tx) != basis || r.Turns != seen.Turns {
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
			return r.fail(tx, p, cause{What: err.Error()})
		}
		r.Pause.Until = time.Time{}
		r.Turn = &turn{request: asked, ID: id, Began: began, Plan: p, Nodes: own}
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

func holdFor(open rollout.Unfinished) *hold {
	h := &hold{why: fmt.Sprint("the rollout of change ", open.Revision), rollout: true, halted: open.Halted, revision: open.Revision}
	if open.Halted {
		h.why += ", which has halted: resume or abort it"
	}
	return h
}
