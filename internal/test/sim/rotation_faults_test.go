package sim

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/store"
)

// eachMoment has a fault strike before and after each step of a turn has reached the server.
func eachMoment(t *testing.T, fault func(*rotating)) {
	runRotating(t, atOnce, func(w *rotating) {
		for moment := StepTime / 2; moment < 6*StepTime+loginTime; moment += StepTime {
			before := w.inVault()
			w.ask(false)
			w.Pass(moment)
			t.Logf("after %s, in the step %s", moment, w.rotation().Step)
			fault(w)
			w.Pass(2 * longestStep)
			if r := w.rotation(); r.Failure == "" {
				w.expectRotated(before)
			} else { // only a server that is down may fail a turn
				w.expectText(r.Failure, "connection refused")
				w.expectStep(api.StepIdle)
				w.expectOnly(before)
			}
		}
	})
}

func TestRotationSurvivesItsHub(t *testing.T) {
	eachMoment(t, func(w *rotating) { w.RestartHub() })
}

func TestRotationSurvivesALock(t *testing.T) {
	eachMoment(t, func(w *rotating) {
		w.Must(Err(w.Hub.Lock(Root, struct{}{})))
		w.Pass(longestStep)
		w.Unlock()
	})
}

func TestRotationSurvivesItsNode(t *testing.T) {
	eachMoment(t, func(w *rotating) {
		w.db.Stop()
		w.Pass(longestStep)
		w.db.Start()
	})
}

func TestRotationSurvivesItsServer(t *testing.T) {
	eachMoment(t, func(w *rotating) {
		w.Database.Misbehave(Faults{Down: true})
		w.Pass(5 * time.Second)
		w.Database.Misbehave(Faults{})
	})
}

func TestRotationSurvivesEachLostReply(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		for nth := 1; ; nth++ {
			before, lost := w.inVault(), w.LoseAnswer(nth)
			w.ask(false)
			w.Pass(3 * longestStep)
			if w.expectRotated(before); !lost() {
				expect(w.World, "a turn has an answer for each step and target", nth > 6, true)
				return
			}
		}
	})
}

func TestRestoredHubTouchesNeitherServerNorFiles(t *testing.T) {
	for _, c := range []struct {
		name             string
		backupMidway     bool
		turns            int
		oldPasswordWorks bool
	}{
		{name: "before two turns", turns: 2},
		{name: "before one", turns: 1},
		{name: "before one whose old password is still kept", turns: 1, oldPasswordWorks: true},
		{name: "in a turn, before another", backupMidway: true, turns: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			runRotating(t, twoUsers+"keep_old = '1m'", func(w *rotating) {
				if c.backupMidway {
					w.Must(w.rotate())
				}
				backup := w.Backup()
				for range c.turns {
					w.Must(w.rotate())
				}
				if !c.oldPasswordWorks {
					w.Finish()
				}
				inUse, actions := w.inVault(), len(w.Database.Actions())
				w.web1.Disconnect() // the backup says that it has the restored password
				w.web2.Disconnect()
				w.Restore(backup)
				w.ask(true)
				w.Finish()
				w.web1.Reconnect()
				w.web2.Reconnect()
				w.Finish()
				expect(w.World, "steps since the restore", len(w.Database.Actions())-actions, 0)
				expect(w.World, "web1", w.web1.login(), inUse)
				w.expectText(w.alert("overdue"), "store the login from a node's file")
				held := w.Reviews()[0].HeldRef
				w.expectText(Err(w.Hub.Decide(Root, api.Decision{Life: time.Hour, Pushes: []api.HeldRef{held}})), "rotation db")

				w.Must(w.store(api.Care{Verify: true}, "db/USER", inUse.User, "db/PW", inUse.Password))
				w.expectText(w.store(api.Care{}, "db/USER", firstLogin.User, "db/PW", firstLogin.Password), "has retired this value")
				w.Rest()
				w.ApproveAll()
				w.Finish()
				w.expectRotated(inUse)
			})
		})
	}
}

func TestForgedPlanSendsNothing(t *testing.T) {
	runRotating(t, twoUsers+"keep_old = '1m'", func(w *rotating) {
		w.Must(w.rotate(), w.Hub.DB.Update(func(tx store.Tx) error {
			table, key := tx.In(store.Rotations), []byte("db/PW")
			return table.Put(key, bytes.Replace(table.Get(key), []byte(`"admin/PW"`), []byte(`"app/URL"`), 1))
		}))
		w.ConfigureHub("")
		w.Finish()
		w.expectActions("add")
		w.expectText(w.rotation().WaitsFor, "do not decrypt")
		w.Must(Err(w.Hub.AbandonRotation(w.T.Context(), Root, "db")))
	})
}

func TestTheBackupsPasswordIsRetiredOnceTheFleetHasAnother(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		backup := w.Backup()
		w.Must(w.rotate())
		inUse := w.inVault()
		w.Restore(backup)
		w.Must(w.store(api.Care{}, "db/USER", inUse.User, "db/PW", inUse.Password))
		w.Rest()
		w.ApproveAll()
		w.Finish()
		w.expectText(w.store(api.Care{}, "db/USER", firstLogin.User, "db/PW", firstLogin.Password), "has retired this value")
	})
}

func TestRestoredHubGoesOnIfNothingWasRotated(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		backup := w.Backup()
		w.Set("app/OTHER@1")
		w.Restore(backup)
		w.Finish()
		w.ApproveAll()
		w.Must(w.rotate())
		w.expectRotated(firstLogin)
	})
}

// TestRotationWalk mixes commands and faults. The fixture fails it if any file's login ever stops working.
func TestRotationWalk(t *testing.T) {
	seeds := uint64(4)
	if os.Getenv("POSTERN_EXHAUSTIVE") != "" {
		seeds = 300
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			hubConfig := atOnce + []string{"", staged("db") + "soak = '1s'"}[seed%2]
			runRotating(t, hubConfig, func(w *rotating) { w.walk(rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func (w *rotating) walk(random *rand.Rand) {
	ctx, setUp := w.T.Context(), w.Status().Revision
	anyNode := func() *Node { return w.Nodes[random.IntN(len(w.Nodes))] }
	mend := func() {
		w.Database.Misbehave(Faults{})
		for _, n := range w.Nodes {
			n.Reconnect()
			w.breakOn(n, Login{})
		}
	}
	// The hub may refuse any of the commands. What it allows must be safe.
	moves := []func(){
		func() { w.ask(false) }, func() { w.ask(false) }, func() { w.ask(false) },
		mend, mend, w.RestartHub, w.approveHeld,
		func() { anyNode().Disconnect() },
		func() { anyNode().Start() },
		func() { w.LoseAnswer(1 + random.IntN(6)) },
		func() { w.Database.Misbehave(Faults{Down: true}) },
		func() { w.breakOn(w.web2, w.web2.login()) },
		func() { _, _ = w.Hub.AbortRollout(Root, "db") },
		func() { _, _ = w.Hub.ResumeRollout(Root, "db") },
		func() {
			if latest := w.Status().Revision; latest > setUp {
				_, _ = w.Hub.Rollback(ctx, Root, api.RollbackRequest{Revision: latest})
			}
		},
		func() { _, _ = w.Hub.Rollback(ctx, Root, api.RollbackRequest{Ref: api.Ref{Name: "db/PW"}}) },
		func() { _, _ = w.Hub.Rollback(ctx, Root, api.RollbackRequest{Ref: api.Ref{Name: "db/USER"}}) },
		func() { _ = w.store(api.Care{}, "db/OTHER", fmt.Sprint(random.Int())) },
		func() {
			_, _ = w.Hub.SetRequireApproval(Root, api.ApprovalSetting{Node: "web1", Require: random.IntN(2) == 0})
		},
	}
	pauses := []time.Duration{0, StepTime / 2, StepTime, 3 * StepTime, time.Second, 3 * time.Second, longestStep}
	for range 80 {
		move, pause := random.IntN(len(moves)), pauses[random.IntN(len(pauses))]
		w.T.Logf("move %d in the step %s, then %s", move, w.rotation().Step, pause)
		moves[move]()
		w.Pass(pause)
	}

	mend()
	w.LoseAnswer(0)
	for round := 0; w.rotation().Step != api.StepIdle || w.rotation().Asked || round == 0; round++ {
		if round == 20 {
			w.T.Fatalf("the rotation does not end: %+v", w.rotation())
		}
		w.Finish()
		w.approveHeld()
		_, _ = w.Hub.ResumeRollout(Root, "db")
	}
	w.Finish()
	w.approveHeld()
	w.Rest()
	w.expectOnly(w.inVault())
}

func (w *rotating) approveHeld() {
	for _, held := range w.Reviews() {
		_, _ = w.Hub.Decide(Root, api.Decision{Life: time.Hour, Pushes: []api.HeldRef{held.HeldRef}}) // it may be approved already
	}
}
