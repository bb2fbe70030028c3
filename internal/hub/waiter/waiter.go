// Package waiter follows one change to the targets that use it, as `--wait` does.
package waiter

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/fleet"
	"postern/internal/hub/lists"
	"postern/internal/hub/rollout"
	"postern/internal/names"
	"postern/internal/wire"
)

// discovery is how long Wait gives a node whose targets the hub may not know yet.
const discovery = 2 * time.Second

// lookEvery is how often Wait looks for ephemeral nodes that have fallen silent, which raises no signal.
const lookEvery = time.Second

// progress is how far a change has come.
type progress struct {
	fleet  *fleet.Fleet
	wanted *lists.Wanted
	// pending are the nodes with a target that has no outcome yet, and
	// unknown those whose targets may be news.
	pending, unknown map[wire.NodeID]bool
	settled          map[[2]string]bool // by node id and target
	// inSomeFile is whether any of those would have the change in its file.
	inSomeFile bool
}

// Wait emits each target's outcome as it comes. At the time limit it emits the rest as they stand.
// It fails if no target uses the names. fate asks how the change's rollout stands.
func Wait(ctx context.Context, f *fleet.Fleet, request api.WaitRequest, fate func() rollout.Fate, emit func([]api.Use) error) error {
	follower := f.Follow()
	defer follower.Close()
	w := &progress{
		fleet: f, wanted: lists.Want(request.Revision, request.Versions),
		pending: map[wire.NodeID]bool{}, unknown: map[wire.NodeID]bool{}, settled: map[[2]string]bool{},
	}
	changed, unknown := f.Concerned(w.wanted)
	for _, id := range unknown {
		w.unknown[id] = true
		f.Wake(id)
	}
	looked := time.Now()
	for started := looked; ; changed = follower.Take() {
		w.wanted.Abandoned = fate().Abandoned
		elapsed := time.Since(started)
		if time.Since(looked) >= lookEvery {
			changed, looked = slices.AppendSeq(changed, maps.Keys(w.pending)), time.Now()
		}
		if outcomes := w.collect(changed, elapsed >= request.Timeout); outcomes != nil {
			if err := emit(outcomes); err != nil {
				return err
			}
		}
		// Asked again, since a halt that the outcomes show may be newer than the first answer.
		now := fate()
		var wait time.Duration
		switch {
		case len(w.pending) > 0 || now.Rolling:
			wait = request.Timeout - elapsed
		case len(w.unknown) > 0:
			wait = min(discovery, request.Timeout) - elapsed
		}
		if wait <= 0 {
			return errors.Join(now.Unfinished, w.checkUsed())
		}
		if !backoff.Sleep(ctx, min(wait, lookEvery), follower.Signal) {
			return errors.New("the change is stored, but the hub stopped before every node had answered")
		}
	}
}

// collect returns the new outcomes on the changed nodes. When it is late, all are outcomes.
func (w *progress) collect(changed []wire.NodeID, late bool) (outcomes []api.Use) {
	if late {
		changed = slices.AppendSeq(changed, maps.Keys(w.pending))
	}
	for _, id := range changed {
		delete(w.pending, id)
		for _, o := range w.fleet.Outcomes(id, w.wanted) {
			delete(w.unknown, id)
			switch key := [2]string{string(id), o.Name}; {
			case w.settled[key]:
			case o.Final || late:
				w.settled[key], w.inSomeFile = true, w.inSomeFile || o.OverriddenBy == ""
				outcomes = append(outcomes, o.Use)
			default:
				w.pending[id] = true
			}
		}
	}
	return outcomes
}

func (w *progress) checkUsed() error {
	secrets := slices.Sorted(maps.Keys(w.wanted.Versions))
	switch {
	case len(w.settled) == 0 && len(secrets) == 0:
		return api.CodeNotFound.Errorf("there is no name to wait for")
	case len(w.settled) == 0:
		return api.CodeNotFound.Errorf("the change is stored, but no target uses %s", names.Summarise(secrets))
	case !w.inSomeFile:
		return api.CodeNotFound.Errorf("the change is stored, but a later selector overrides %s in every target", names.Summarise(secrets))
	}
	return nil
}
