package sim

import (
	"strings"
	"time"

	"postern/internal/api"
	"postern/internal/wire"
)

// spread is what the files have shown of one rollout since it last began.
type spread struct {
	began time.Time
	// first is when it reached a node, and haltBy when the hub must know that a service has failed on it.
	first, haltBy time.Time
	// sickened is when a service last read a value of its that only a check finds fault with.
	sickened time.Time
	// disturbed says that a fault has come between, after which a wave may take other nodes.
	disturbed bool
}

// noticeTime is how long a node may take to see that a unit has failed.
const noticeTime = 2*time.Second + SlowTime

// trace notes when each rollout has reached a service.
func (w *walk) trace(f *file, reads []read) {
	for _, r := range reads {
		for _, value := range r.Content {
			s := w.spreads[w.madeAt[value]]
			if s == nil || w.copied[value] {
				continue
			}
			isNews := f.now[NameOf(value)] != value
			if isNews && (s.first.IsZero() || r.at.Before(s.first)) {
				s.first = r.at
			}
			switch {
			case isNews && strings.HasSuffix(value, Bad) && (s.haltBy.IsZero() || r.at.Before(s.haltBy)):
				s.haltBy = r.at
			case strings.HasSuffix(value, Slow) && (isNews || !s.haltBy.IsZero()): // each reload gives it a new life
				s.haltBy = r.at.Add(noticeTime)
			case isNews && strings.HasSuffix(value, Sick):
				s.sickened = r.at
			}
		}
	}
}

// checkSpread is that a rollout goes wave by wave, and no further than the first service that it harms.
func (w *walk) checkSpread(r rollout, now api.Rollout) {
	revision, s := r.revision, w.spreads[r.revision]
	if s == nil || s.disturbed {
		return
	}
	if node, why, offline := strings.Cut(now.Reason, " is offline: "); offline {
		// A node that goes without a word counts as online for a while, and may get into a wave meanwhile.
		unnoticed := strings.Contains(why, "has stopped reporting") && s.began.Sub(w.wentDown[node]) < wire.MaxSilence
		w.require(unnoticed, "rollout %d has put a node in a wave that was offline: %s", revision, now.Reason)
	}
	if s.first.IsZero() {
		return
	}
	harmed := func(by time.Time) bool { return !s.haltBy.IsZero() && s.haltBy.Before(by) }
	switch {
	case now.State == api.RolloutRunning:
		w.require(!harmed(time.Now()), "rollout %d runs on, though a service has failed on it", revision)
	// What a node read before the last look, it read before the rollout ended.
	case now.State == api.RolloutDone && s.first.Before(w.looked):
		w.require(time.Since(s.first) >= soak, "rollout %d is done without a soak", revision)
		w.require(!harmed(s.first.Add(soak)), "rollout %d is done, though a service has failed on it", revision)
		w.require(s.sickened.IsZero() || !s.sickened.Before(w.looked), "rollout %d is done, though its check is down", revision)
	}
	// A wave also takes the nodes to which a takeover brings nothing new, which another change can undo.
	if r.forms == nil || revision == w.latest {
		w.checkWaveSize(revision, now)
	}
}

func (w *walk) checkWaveSize(revision uint64, now api.Rollout) {
	reached := map[*Node]bool{}
	for _, f := range w.files {
		for _, value := range f.node.Holds(f.Name) {
			if w.madeAt[value] == revision && !w.copied[value] {
				reached[f.node] = true
			}
		}
	}
	w.require(now.Wave == now.Waves || len(reached) <= now.Wave || !now.State.Open(),
		"rollout %d is in wave %d, and has reached %d nodes", revision, now.Wave, len(reached))
}
