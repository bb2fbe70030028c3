package rotation

import (
	"context"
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

// hurryTime is how long `--now` waits for targets that are online and at it.
const hurryTime = 30 * time.Second

// awaitTargets follows a delivered turn until one of its logins can go. Which one depends only
// on the vault: a rollout that is taken back, or a rollback, puts the old one in force again.
func (w *worker) awaitTargets(ctx context.Context, r *record) (*hold, error) {
	t := r.Turn
	if open, found := w.Rollouts.Holding(t.Plan.changes()); found {
		if !open.TakenBack && !r.isHurried() {
			return holdFor(open), nil
		}
		return nil, w.abort(t, open)
	}
	var takenBack bool
	var basis wire.Digest
	err := w.view(func(tx store.Tx, keys *vault.Keys) (err error) {
		basis = t.Plan.basis(tx)
		takenBack, err = w.isTakenBack(tx, keys, t)
		return err
	})
	if err != nil {
		return nil, err
	}
	if takenBack != t.TakenBack {
		return nil, w.commit(ctx, t, func(tx store.Tx, _ *vault.Keys, r *record) error { return r.turnAround(tx) })
	}
	laggards, err := w.survey(t.Plan, t, false)
	if err != nil {
		return nil, err
	}
	h, hurried := &hold{why: "every target to have the password in force", laggards: laggards}, r.isHurried()
	keptUntil := t.Stepped.Add(time.Duration(*t.Plan.KeepOld))
	switch {
	case hurried:
		h.laggards = slices.DeleteFunc(slices.Clone(laggards), func(l laggard) bool { return !l.underway })
		if h.until = t.Moved.Add(hurryTime); len(h.laggards) > 0 && time.Now().Before(h.until) {
			return h, nil
		}
	case len(laggards) > 0:
		return h, nil
	case *t.Plan.KeepOld == 0:
	case t.Step == api.StepDeliver:
		return nil, w.commit(ctx, t, func(tx store.Tx, _ *vault.Keys, r *record) error {
			r.reach()
			return r.goTo(tx, api.StepKeepOld)
		})
	case time.Now().Before(keptUntil):
		return &hold{until: keptUntil}, nil
	}
	return nil, w.condemn(ctx, t, basis, laggards)
}

// abort ends a rollout for good, since to resume it later would deliver a password that is gone.
func (w *worker) abort(t *turn, open rollout.Unfinished) error {
	why := cause{fmt.Sprintf("the old password stays, since the rollout of change %d has halted", open.Revision), open.Why}
	if !open.Halted {
		why = cause{What: fmt.Sprintf("`--now` has ended the rollout of change %d", open.Revision)}
	}
	act := audit.NewAct(audit.Hub, "abort")
	act.Also = func(tx store.Tx) error {
		return w.amendTurn(tx, t, func(r *record) error { return r.fail(tx, t.Plan, why) })
	}
	_, err := w.Rollouts.Abort(act, open.Chosen)
	if api.CodeOf(err) == api.CodeNotFound {
		return errOvertaken
	}
	return err
}

func (w *worker) isTakenBack(tx store.Tx, keys *vault.Keys, t *turn) (bool, error) {
	logins, err := w.openTurn(tx, keys, t)
	defer logins.clear()
	if err != nil {
		return false, err
	}
	present, err := t.Plan.inForce(tx, keys)
	defer present.clear()
	if err == nil && !present.equal(logins.old) && !present.equal(logins.fresh) {
		err = fmt.Errorf("the vault has neither the old login nor the new one: run `postern rotate %s --abandon`", t.Plan.Name)
	}
	return present.equal(logins.old), err
}

// turnAround notes that the turn's other login is in force now.
func (r *record) turnAround(tx store.Tx) error {
	t := r.Turn
	t.TakenBack, t.Moved, t.Step = !t.TakenBack, time.Now(), api.StepDeliver
	switch hasFailed := r.Failure != nil && r.Failure.Turn == r.Turns; {
	case !t.TakenBack && hasFailed:
		r.Failure = nil
	case t.TakenBack && !hasFailed:
		return r.fail(tx, t.Plan, cause{What: fmt.Sprintf("the old password stays, since change %d was taken back", t.Revision)})
	}
	return nil
}

// reach ends `--wait` well, unless the turn was taken back.
func (r *record) reach() {
	if !r.Turn.TakenBack {
		r.Reached, r.Failure = r.Turns, nil
	}
}

// condemn decides which login goes. From this commit on, no change can put it in force unawares.
func (w *worker) condemn(ctx context.Context, t *turn, surveyed wire.Digest, cutOff []laggard) error {
	return w.commit(ctx, t, func(tx store.Tx, keys *vault.Keys, r *record) error {
		if _, rolling := w.Rollouts.Holding(t.Plan.changes()); rolling || t.Plan.basis(tx) != surveyed {
			return errOvertaken
		}
		r.CutOff = listed(cutOff)
		if err := keys.RetireOthers(tx, w.secret); err != nil {
			return err
		}
		if t.TakenBack {
			r.Skipped = audit.Now()
			return r.goTo(tx, api.StepDiscard)
		}
		r.Last = t.At
		return r.goTo(tx, api.StepRetire)
	})
}

// removeRetries spaces out the tries at a step that must be taken in the end.
var removeRetries = backoff.Policy{First: time.Second, Most: 5 * time.Minute}

// refusalRetries and refusalTries give a replica or a pooler some minutes to forget the old password.
var refusalRetries = backoff.Policy{First: 4 * time.Second, Most: time.Minute}

const refusalTries = 6

var actions = map[api.RotationStep]wire.Action{
	api.StepRetire: wire.Retire, api.StepDiscard: wire.Discard, api.StepProveRetired: wire.ProveRetired,
}

// remove takes one of the steps that end a turn.
func (w *worker) remove(ctx context.Context, r *record) (*hold, error) {
	t := r.Turn
	result, err := w.sendStep(ctx, t, actions[t.Step])
	if err != nil {
		return nil, err
	}
	return nil, w.commit(ctx, t, func(tx store.Tx, _ *vault.Keys, r *record) error {
		switch {
		case result.failed():
			return r.tryAgain(tx, result)
		case t.Step == api.StepRetire:
			r.Pause = pause{}
			return r.goTo(tx, api.StepProveRetired)
		}
		r.reach()
		r.Pause = r.Turn.Retry
		return r.goTo(tx, api.StepIdle)
	})
}

func (r *record) tryAgain(tx store.Tx, result report) error {
	t := r.Turn
	if !t.Now && *t.Plan.KeepOld != 0 { // every target has the password, which is all that `--wait` is then for
		r.reach()
	}
	if t.Step != api.StepProveRetired {
		r.pauseAfter(tx, t.Plan, result.Reason, result.Outcome, removeRetries)
		return nil
	}
	r.pauseAfter(tx, t.Plan, result.Reason, result.Outcome, refusalRetries)
	if r.Pause.Count < refusalTries && result.Penalty == "" && r.Asked == nil {
		return nil
	}
	r.Pause = pause{}
	why := cause{What: "the old password may still work: " + result.Reason}
	return errors.Join(r.fail(tx, t.Plan, why), r.goTo(tx, api.StepIdle))
}
