package rotation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/exposure"
	"postern/internal/hub/steps"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/wire"
)

// mostNodes is how many nodes are asked in turn for one step, or at once if each has its own server.
const mostNodes = 8

// errand is a step, before a node is chosen.
type errand struct {
	plan   *plan
	action wire.Action
	turnID string
	// nodes must each take it. With none, any one node does.
	nodes  []wire.NodeID
	logins func(store.Tx, *vault.Keys) (pair, error)
}

// report is how an errand went. The reason of a failure names its node.
type report struct {
	wire.Outcome
	// touched is the nodes that may have changed a server, and done those that have taken the step.
	touched, done []wire.NodeID
	// made is the value that a node's command has made, if any.
	made secret.Value
}

func (r report) failed() bool { return r.Verdict != wire.Up }

// sendStep has a step of t taken.
func (w *worker) sendStep(ctx context.Context, t *turn, action wire.Action) (report, error) {
	w.sending.Store(true)
	defer w.sending.Store(false)
	logins := func(tx store.Tx, keys *vault.Keys) (pair, error) { return w.openTurn(tx, keys, t) }
	return w.send(ctx, errand{t.Plan, action, t.ID, t.Nodes, logins})
}

// online lists the nodes that could take a plan's steps now, if their configs allow it.
func (rs *Rotations) online(p *plan) []wire.NodeID {
	return slices.DeleteFunc(rs.Checks.Matching(p.nodeWords()), func(id wire.NodeID) bool { return !rs.Fleet.Online(id) })
}

// awaitNode holds a plan back while a node that it needs is offline. own is those with a server of their own.
func (rs *Rotations) awaitNode(p *plan, own []wire.NodeID) *hold {
	if p.LacksCA {
		return &hold{why: "the ca_file of check " + p.Check + ", which the hub cannot use"}
	}
	for _, id := range own {
		if node := rs.Registry.Node(id); node.Active() && !rs.Fleet.Online(id) {
			return &hold{why: node.Name + ", which has a server of its own, to come online", node: id}
		}
	}
	matching := rs.Checks.Matching(p.nodeWords())
	if own != nil || slices.ContainsFunc(matching, rs.mayRotate) {
		return nil
	}
	offline := slices.DeleteFunc(slices.Clone(matching), rs.Fleet.Online)
	// Where all are heard and none may, the step fails and says so.
	if len(offline) == 0 && len(matching) > 0 {
		return nil
	}
	h := &hold{why: "a node of " + strings.Join(p.nodeWords(), " or ") + " to come online that allows rotations"}
	if len(offline) > 0 {
		h.node = offline[0]
	}
	return h
}

func (rs *Rotations) mayRotate(id wire.NodeID) bool {
	link, _ := rs.Fleet.Last(id)
	return link.MayRotate && link.Online(time.Now())
}

// awaitNodes holds a turn back until a step can safely be sent.
func (w *worker) awaitNodes(r *record) *hold {
	for _, quiet := range []time.Time{w.quiet, r.Quiet} {
		if time.Now().Before(quiet) {
			return &hold{why: "the end of a step that may still be running on a node", until: quiet}
		}
	}
	if until := w.pausedUntil(r.Turn.Plan, r); time.Now().Before(until) {
		return &hold{why: "another try, after: " + r.Pause.Why, until: until}
	}
	return w.awaitNode(r.Turn.Plan, r.Turn.Nodes)
}

// pausedUntil is zero if the config or a secret has changed since the last failure.
func (rs *Rotations) pausedUntil(p *plan, r *record) time.Time {
	if r.Pause.Until.IsZero() || rs.basisOf(p) != r.Pause.Basis {
		return time.Time{}
	}
	return r.Pause.Until
}

func (rs *Rotations) basisOf(p *plan) (basis wire.Digest) {
	_ = rs.DB.View(func(tx store.Tx) error { // the step will meet the same fault
		basis = p.basis(tx)
		return nil
	})
	return basis
}

// pauseAfter counts a failure. A refused login waits as a check's does, since accounts lock.
func (r *record) pauseAfter(tx store.Tx, p *plan, why string, outcome wire.Outcome, policy backoff.Policy) {
	count, basis := r.Pause.Count+1, p.basis(tx)
	if basis != r.Pause.Basis {
		count = 1
	}
	wait := policy.After(count)
	if outcome.Penalty != "" {
		wait = max(wait, p.Rule.WaitAfter(outcome.Penalty, count))
	}
	r.Pause = pause{why, count, audit.Now().Add(wait), basis}
}

// send has a step taken. When it returns without an error, no node is still at it.
func (rs *Rotations) send(ctx context.Context, e errand) (report, error) {
	leave, err := rs.atServer(ctx, e.plan)
	if err != nil {
		return report{}, err
	}
	defer leave()
	if e.nodes != nil {
		return rs.sendToEach(ctx, e), ctx.Err()
	}
	online := rs.online(e.plan)
	able := slices.DeleteFunc(slices.Clone(online), func(id wire.NodeID) bool { return !rs.mayRotate(id) })
	if len(able) == 0 {
		able = online[:min(len(online), 1)] // for a reason that names one
	}
	first := report{Outcome: steps.NotSent("no node is online").Outcome}
	for i := range min(len(able), mostNodes) {
		// After a node that has gone silent, the next try begins with another.
		r := rs.sendTo(ctx, e, able[(e.plan.Rule.Scatter()+rs.silences.Load()+uint64(i))%uint64(len(able))])
		if !r.failed() || r.touched != nil || r.Penalty != "" || ctx.Err() != nil {
			if r.Verdict == wire.Unmeasured {
				rs.silences.Add(1)
			}
			return r, ctx.Err()
		}
		if i == 0 {
			first = r
		}
	}
	return first, nil
}

func (rs *Rotations) sendToEach(ctx context.Context, e errand) report {
	reports := make([]report, len(e.nodes))
	var running errgroup.Group
	running.SetLimit(mostNodes)
	for i, id := range e.nodes {
		running.Go(func() error {
			if reports[i].Verdict = wire.Up; rs.Registry.Node(id).Active() { // the server of one that is revoked is out of reach
				reports[i] = rs.sendTo(ctx, e, id)
			}
			return nil
		})
	}
	_ = running.Wait() // none fails
	all := report{Outcome: wire.Outcome{Verdict: wire.Up}}
	for _, r := range reports {
		all.touched, all.done = append(all.touched, r.touched...), append(all.done, r.done...)
		if r.failed() && (!all.failed() || all.Penalty == "" && r.Penalty != "") {
			all.Outcome = r.Outcome
		}
	}
	return all
}

func (rs *Rotations) sendTo(ctx context.Context, e errand, id wire.NodeID) (r report) {
	p, step := e.plan, e.plan.Step(e.action, e.turnID)
	order := &steps.Order{
		Attempt: wire.Attempt{Rule: p.Name, Revision: p.Rule.Revision, Probe: p.Rule.Probe, Step: &step}, Node: id, From: p.nodeWords(),
		Logins: func(tx store.Tx, keys *vault.Keys) (seal.Logins, []audit.Secret, error) {
			logins, err := e.logins(tx, keys)
			if err != nil {
				return seal.Logins{}, nil, err
			}
			return p.lend(tx, keys, logins)
		},
	}
	answers, err := seal.NewIdentity()
	result := steps.NotSent("it has no allow_rotations or rotation commands in its config, or is too old to know them")
	switch link, _ := rs.Fleet.Last(id); {
	case err != nil:
		result = steps.NotSent(err.Error())
	case link.MayRotate:
		step.AnswerKey = answers.Recipient()
		result = rs.Desk.Do(ctx, order)
	}
	if result.Verdict == wire.Up && result.Envelope != nil && p.Commands != "" && e.action == wire.Add {
		if r.made, err = answers.OpenMade(&order.Attempt, result.Envelope); err == nil {
			err = rs.noteMaker(id, p.Rule.Secret, r.made)
		}
		if err != nil {
			result.Outcome = wire.Outcome{Verdict: wire.Unmeasured, Reason: err.Error()}
		}
	}
	r.Outcome = result.Outcome
	if !result.Untouched || !r.failed() {
		r.touched = []wire.NodeID{id}
	}
	if !r.failed() {
		r.done = r.touched
		return r
	}
	r.Reason = fmt.Sprintf("%s failed on %s: %s", e.action, rs.nameOf(id), cmp.Or(r.Reason, string(r.Verdict)))
	return r
}

// noteMaker records that a node knows the value which its command has made.
func (rs *Rotations) noteMaker(id wire.NodeID, name string, made secret.Value) error {
	return rs.Vault.With(func(keys *vault.Keys) error {
		return rs.DB.Update(func(tx store.Tx) error {
			ref, err := keys.RefOf(tx, name, made)
			if err != nil {
				return err
			}
			var exposed exposure.Record
			exposed.Give([]vault.ValueRef{ref}, exposure.Node(id))
			return exposed.Store(tx)
		})
	})
}

func (rs *Rotations) nameOf(id wire.NodeID) string {
	if node := rs.Registry.Node(id); node != nil {
		return node.Name
	}
	return "a node that has been removed"
}
