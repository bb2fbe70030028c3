package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"postern/internal/node/ledger"
	"postern/internal/wire"
)

// tidy is Run's work between passes. It finishes or undoes what the journal
// holds, and has the ledger follow the config and the hub's withdrawals.
func (e *Engine) tidy() {
	e.mu.Lock()
	cfg, reconfigured, withdrawals := e.config, e.reconfigured, e.withdrawals
	if e.leftoverGone {
		e.surveyDue = time.Now()
	}
	e.reconfigured, e.withdrawals, e.leftoverGone = false, nil, false
	e.mu.Unlock()

	undone, err := e.ledger.Finish()
	for _, name := range undone {
		e.Log.Warn("undid an apply that was cut short", "target", name)
	}
	if reconfigured {
		err = errors.Join(err, e.ledger.Follow(cfg))
	}
	if e.withdrawalFailed && !e.surveyDue.After(time.Now()) {
		e.withdrawalFailed = false
		e.update(func() { e.forgot = wire.Digest{} }) // so that the hub sends what is withdrawn by now
		e.News.Raise()
	}
	if withdrawals != nil {
		for _, t := range e.trials {
			t.withdrawn = append(t.withdrawn, withdrawals...)
		}
		e.noteWithdrawal(e.ledger.Withdraw(withdrawals))
	}
	err = errors.Join(err, e.recordTakenBack())
	var request func(ledger.Survey)
	select {
	case request = <-e.requests:
	default:
	}
	if undone != nil || reconfigured || withdrawals != nil || request != nil || !e.surveyDue.After(time.Now()) {
		err = errors.Join(err, e.survey(request))
	}
	if len(e.trials) == 0 {
		e.mu.Lock()
		e.recentWithdrawals = slices.Clone(e.withdrawals)
		e.mu.Unlock()
	}
	if err := errors.Join(err, e.sweep()); err != nil {
		e.Log.Error("cannot tidy up after an apply, and will try again", "error", err)
	}
}

// recordTakenBack stores which targets hold values that the hub has taken back, so that a restart does not forget it.
func (e *Engine) recordTakenBack() (err error) {
	var unrecorded []string
	e.mu.Lock()
	for _, t := range e.targets {
		if t.takenBack && !t.onTrial && t.record.Values != nil && !t.record.TakenBack {
			unrecorded = append(unrecorded, t.name)
		}
	}
	e.mu.Unlock()
	for _, name := range unrecorded {
		err = errors.Join(err, e.ledger.MarkTakenBack(name))
		e.surveyDue = time.Now()
	}
	return err
}

func (e *Engine) noteWithdrawal(err error) {
	if err != nil {
		e.withdrawalFailed = true
		e.Log.Error("cannot forget a withdrawn value, and will try again", "error", err)
	}
}

// survey brings the targets' records and the list of leftovers up to date.
func (e *Engine) survey(request func(ledger.Survey)) error {
	e.refreshRecords(nil)
	s, err := e.surveyLeftovers()
	if request != nil {
		request(s)
		s, err = e.surveyLeftovers()
	}
	_, finishErr := e.ledger.Finish()
	e.watcher.followLeftovers(s.Leftovers)
	e.refreshRecords(&s)
	e.surveyDue = time.Now().Add(checkEvery)
	return errors.Join(err, finishErr)
}

func (e *Engine) surveyLeftovers() (ledger.Survey, error) {
	e.mu.Lock()
	targets, busy := e.config.Targets, map[string]bool{}
	for _, t := range e.targets {
		busy[t.name] = e.partial || t.onTrial || t.next != nil && t.change.failure == nil && t.awaits == ""
	}
	e.mu.Unlock()
	return e.ledger.Survey(ledger.SurveyOptions{Targets: targets, Busy: busy, Deletes: true})
}

func (e *Engine) refreshRecords(s *ledger.Survey) {
	keeps := e.ledger.Keeps()
	e.update(func() {
		for _, t := range e.targets {
			t.setRecord(e.ledger.Record(t.name))
			if s != nil {
				t.inherited = s.Inherited[t.name]
			}
		}
		e.keeps = keeps
		if s != nil {
			e.leftovers = s.Leftovers
		}
	})
}

// sweep deletes the envelopes that no target has a use for.
func (e *Engine) sweep() error {
	e.stowing.Lock()
	defer e.stowing.Unlock()
	var inUse []*ledger.Values
	e.mu.Lock()
	for _, t := range e.targets {
		inUse = append(inUse, t.next)
	}
	e.mu.Unlock()
	for _, t := range e.trials {
		for _, j := range t.jobs {
			inUse = append(inUse, j.planned.Values)
		}
	}
	return e.ledger.Sweep(inUse)
}

// Prune deletes or releases leftover files, between two passes.
func (e *Engine) Prune(ctx context.Context, request ledger.PruneRequest) (ledger.Pruned, error) {
	return betweenPasses(ctx, e, func(s ledger.Survey) (ledger.Pruned, error) {
		return e.ledger.Prune(s.Leftovers, request)
	})
}

// betweenPasses makes Run do some work, and waits for the result.
func betweenPasses[Result any](
	ctx context.Context, e *Engine, work func(ledger.Survey) (Result, error),
) (Result, error) {
	var result, none Result
	done := make(chan error, 1)
	request := func(s ledger.Survey) {
		var err error
		result, err = work(s)
		done <- err
	}
	select {
	case e.requests <- request:
		e.updateAndWake(func() {})
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
