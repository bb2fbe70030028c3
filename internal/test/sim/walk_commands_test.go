package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"postern/internal/api"
)

// command is one operator's. It is chosen first, then run, perhaps beside others, and then taken into the model.
type command struct {
	text string
	run  func() (api.Edited, error)
	// take is called if it succeeded, and refused, if set, if it failed with no other command beside it.
	take    func(e api.Edited, alone bool)
	refused func(error)
	// rank orders commands that ran at once and have the same revision, or none.
	rank int

	result api.Edited
	err    error
}

func (w *walk) step() {
	switch roll := w.random.IntN(100); {
	case roll < 52:
		w.perform(w.chooseCommand(true))
	case roll < 54:
		w.perform(w.verify("db/USER"), w.verify("db/PW"))
	case roll < 63:
		w.perform(w.chooseCommand(false), w.chooseCommand(false), w.chooseCommand(false))
	case roll < 80:
		d := pick(w, []time.Duration{time.Second, soak, soak, 3 * soak, 4 * soak})
		if w.chance(5) {
			d = 70 * time.Second // past a node's back-off, and the hub's patience
		}
		w.note("%s pass", d)
		w.Pass(d)
		return
	default:
		w.tend()
		return
	}
	// A fault may come while the change is on its way.
	if w.chance(8) {
		if w.chance(50) {
			time.Sleep(time.Duration(w.random.IntN(600)) * time.Millisecond)
		}
		w.fault()
	}
}

func (w *walk) perform(commands ...*command) {
	w.performApart(pick(w, []time.Duration{0, time.Millisecond}), commands...)
}

// performApart starts the commands a pause apart. The clock stands still until all
// else is at rest, so any pause lets the nodes act between two of them.
func (w *walk) performApart(pause time.Duration, commands ...*command) {
	var running sync.WaitGroup
	for i, c := range commands {
		running.Go(func() {
			time.Sleep(time.Duration(i) * pause)
			c.result, c.err = c.run()
		})
	}
	running.Wait()
	slices.SortStableFunc(commands, func(a, b *command) int {
		return cmp.Or(cmp.Compare(a.result.Revision, b.result.Revision), a.rank-b.rank)
	})
	alone := len(commands) == 1
	for _, c := range commands {
		text := c.text
		if !alone {
			text = "at once: " + text
		}
		if c.err == nil {
			w.takeFollowed(c.result.Revision) // a command may have let the hub go on with the file
			w.note("%s: revision %d, queued %t, takes over %v", text, c.result.Revision, c.result.Queued, c.result.TakenOver)
			c.take(c.result, alone)
			continue
		}
		w.note("%s: %v", text, c.err)
		w.require(api.CodeOf(c.err) != "", "the error has no code: %v", c.err)
		if alone && c.refused != nil {
			c.refused(c.err)
		}
	}
}

func (w *walk) chooseCommand(alone bool) *command {
	switch roll := w.random.IntN(100); {
	case roll < 24 && len(w.reviews) > 0:
		return w.decide()
	case roll >= 24 && roll < 34 && len(w.open) > 0:
		return w.abort(pick(w, w.open))
	case roll >= 34 && roll < 42 && len(w.open) > 0:
		return w.resume(pick(w, w.open))
	case roll >= 42 && roll < 48:
		return w.remove(alone)
	case roll >= 48 && roll < 56:
		return w.rollBack(alone)
	}
	return w.set(alone)
}

func (w *walk) abort(r rollout) *command {
	caller, waits := w.chooseCaller(), w.chance(50)
	run := func() (api.Edited, error) { return w.Hub.AbortRollout(caller, strconv.FormatUint(r.revision, 10)) }
	take := func(e api.Edited, alone bool) {
		w.require(caller.Name != deputy, "%s may not abort", deputy)
		w.ran[r.revision] = w.ran[r.revision] || !alone
		w.drop(r.revision)
		r.takenBack = true
		w.aborted = append(w.aborted, r)
		w.remember()
		if waits && alone {
			w.beginWait(e)
		}
	}
	refused := func(error) { w.require(caller.Name == deputy, "an open rollout cannot be aborted") }
	return &command{text: fmt.Sprint(caller.Name, ": abort ", r.revision), run: run, take: take, refused: refused, rank: 1}
}

func (w *walk) resume(r rollout) *command {
	caller := w.chooseCaller()
	run := func() (api.Edited, error) {
		return api.Edited{}, Err(w.Hub.ResumeRollout(caller, strconv.FormatUint(r.revision, 10)))
	}
	take := func(_ api.Edited, alone bool) {
		w.require(caller.Name != deputy, "%s may not resume", deputy)
		w.ran[r.revision] = w.ran[r.revision] || !alone
		if resumed := w.find(r.revision); resumed != nil {
			resumed.state, resumed.takenBack = api.RolloutQueued, false
		}
		// After a revert it begins again. Otherwise it goes on, with nodes that already have it.
		held := slices.ContainsFunc(w.files, func(f *file) bool { return r.leftTraceIn(f.now) })
		w.spreads[r.revision] = &spread{began: time.Now(), disturbed: held || !r.takenBack || !alone}
		w.remember()
	}
	refused := func(error) {
		w.require(caller.Name == deputy || r.state != api.RolloutHalted, "a halted rollout cannot be resumed")
	}
	return &command{text: fmt.Sprint(caller.Name, ": resume ", r.revision), run: run, take: take, refused: refused}
}

func (w *walk) decide() *command {
	r, caller := pick(w, w.reviews), w.chooseCaller()
	fresh := w.stale == nil || w.chance(85)
	if !fresh {
		r = *w.stale
	}
	if w.chance(40) {
		w.stale = &r
	}
	d := api.Decision{Pushes: []api.HeldRef{r.HeldRef}, Deny: w.chance(20), Life: time.Hour}
	complete := true
	for _, s := range slices.Concat(r.Secrets, r.Removed) {
		switch {
		case s.DeniedBy == "" || d.Deny:
		case w.chance(70):
			d.Denied = append(d.Denied, s.Ref)
		default:
			complete = false
		}
	}
	run := func() (api.Edited, error) { return api.Edited{}, Err(w.Hub.Decide(caller, d)) }
	take := func(api.Edited, bool) { w.takeDecision(r, d, caller.Name == deputy) }
	refused := func(error) {
		w.require(!fresh || !complete || caller.Name == deputy || r.State == api.Approved, "there was no reason to refuse")
	}
	text := fmt.Sprintf("%s: decide %s [%s], deny %t, naming %v", caller.Name, r.file, r.gets, d.Deny, d.Denied)
	c := &command{text: text, run: run, take: take, refused: refused}
	if d.Deny {
		c.rank = 1 // an approval of the same version can only have come before
	}
	return c
}
