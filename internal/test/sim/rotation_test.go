package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/localapi"
)

func TestRotationTakesEachStepOnceAndSleepsBetweenNone(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		for _, user := range []string{"app_b", "app_a", "app_b"} {
			before, started := w.inVault(), time.Now()
			w.Must(w.rotate())
			// That is three steps and a login at the simulated server.
			if spent := time.Since(started) - 6*StepTime - loginTime; spent > 10*time.Millisecond {
				t.Errorf("a turn has spent %s in waiting", spent)
			}
			w.expectRotated(before)
			expect(w.World, "the user", w.inVault().User, user)
			w.Rest()
		}
		w.expectActions(strings.TrimSpace(strings.Repeat("add retire prove-retired ", 3)))
		_, refused := w.Database.Count()
		expect(w.World, "refused logins", refused, 0)
	})
}

func TestOneUserKeepsItsName(t *testing.T) {
	oneUser := strings.NewReplacer(`"postgres"`, `"mysql"`, "users = ", "# ").Replace(atOnce)
	runRotating(t, oneUser, func(w *rotating) {
		w.Must(w.rotate())
		w.expectRotated(firstLogin)
		expect(w.World, "the user", w.inVault().User, firstLogin.User)
	})
}

func TestOldPasswordIsKeptAndTheNextTurnWaits(t *testing.T) {
	runRotating(t, twoUsers+"keep_old = '5m'", func(w *rotating) {
		w.Must(w.rotate())
		second := w.inVault()
		w.ask(false)
		w.Pass(4 * time.Minute)
		w.expectStep(api.StepKeepOld)
		w.expectActions("add")
		expect(w.World, "alerts", w.alert("overdue")+w.alert("unretired"), "")
		w.Pass(2 * time.Minute)
		w.expectActions("add retire prove-retired add")
		expect(w.World, "the first login works", w.Database.Accepts(firstLogin), false)
		expect(w.World, "the second login works", w.Database.Accepts(second), true)
	})
}

func TestScheduleKeepsToItsWindowAndRunsMissedTurnsOnce(t *testing.T) {
	// The simulated clock begins on a Saturday, at midnight in UTC.
	runRotating(t, atOnce+"every = '5m'\nwindow = 'Sat 01:10-01:30 Europe/Berlin'", func(w *rotating) {
		expect(w.World, "the next time", w.rotation().Next.Format(time.RFC3339), "2000-01-01T00:10:00Z")
		w.Pass(9 * time.Minute)
		w.expectActions("")
		expect(w.World, "an alert", w.alert("overdue"), "")
		w.Pass(2 * time.Minute)
		w.expectRotated(firstLogin)

		w.StopHub()
		w.Pass(17 * time.Minute)
		w.StartHub()
		w.Pass(10 * time.Minute)
		w.expectActions("add retire prove-retired add retire prove-retired")
		expect(w.World, "the next time", w.rotation().Next.Format(time.RFC3339), "2000-01-08T00:10:00Z")
		expect(w.World, "an alert", w.alert("overdue"), "")
	})
}

func TestOfflineNodeKeepsItsPasswordUntilItReturnsOrIsRevoked(t *testing.T) {
	for _, end := range []string{"returns", "is revoked", "is not waited for"} {
		runRotating(t, atOnce, func(w *rotating) {
			w.web2.Disconnect()
			w.expectText(w.rotate(), "web2/app (offline)")
			w.Pass(time.Minute)
			w.expectActions("add")
			w.expectText(w.alert("unretired"), "web2/app (offline)")
			w.expectText(only(w.World, w.Status().Rotations).WaitsFor, "web2/app")
			switch end {
			case "returns":
				w.web2.Reconnect()
				w.Rest()
				w.expectRotated(firstLogin)
			case "is revoked":
				w.excuse(w.web2)
				w.Must(Err(w.Hub.Revoke(Root, "web2")))
			default:
				w.excuse(w.web2)
				w.Must(w.await(w.ask(true)))
				w.expectText(w.rotation().CutOff, "web2/app (offline)")
			}
			w.Pass(2 * time.Second)
			w.expectStep(api.StepIdle)
			expect(w.World, "the first login works", w.Database.Accepts(firstLogin), false)
			expect(w.World, "the alert", w.alert("unretired"), "")
		})
	}
}

func TestNoTurnBeginsWhileATargetLacksThePresentPassword(t *testing.T) {
	runRotating(t, atOnce+"every = '1m'", func(w *rotating) {
		w.web1.Disconnect()
		byHand := Login{"app_b", "set-by-hand"}
		w.Database.Accept(byHand)
		w.Must(w.store(api.Care{}, "db/USER", byHand.User, "db/PW", byHand.Password))
		w.Pass(4 * time.Minute)
		w.expectActions("")
		w.expectText(w.alert("overdue"), "web1/app (offline)")
		w.web1.Reconnect()
		w.Rest()
		w.Pass(2 * time.Second)
		w.expectRotated(byHand)
		expect(w.World, "the alert", w.alert("overdue"), "")
	})
}

func TestCopyKeepsTheOldPasswordAlive(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		w.Edited(w.Hub.Copy(w.T.Context(), Root, api.CopyRequest{From: "db", To: "jobs"}))
		jobs := w.AddNode("jobs1", Target("app", "jobs/*"))
		w.watchLogins(w.web1, w.web2, jobs)
		forecast, err := w.Hub.TryRotation(w.T.Context(), Root, api.RotationRequest{Name: "db"})
		w.Must(err)
		expect(w.World, "the copies", fmt.Sprint(forecast.Copies, forecast.Nodes, len(forecast.Change.Secrets)), "[jobs/PW] [db1] 3")
		w.expectOnly(firstLogin)

		w.expectText(w.rotate(), "jobs1/app (it takes a copy, jobs/PW")
		jobs.Disconnect()
		for _, key := range []string{"USER", "PW"} {
			w.Edited(w.Hub.Derive(w.T.Context(), Root, api.DeriveRequest{Name: "jobs/" + key, Link: "db/" + key, Overwrite: true}))
		}
		w.Pass(time.Minute)
		w.expectActions("rehearse add")
		jobs.Reconnect()
		w.Rest()
		w.expectRotated(firstLogin)
	})
}

func TestAStoppedValueKeepsTheOldPasswordAlive(t *testing.T) {
	runRotating(t, atOnce+access("ann", "app", "set")+access("ann", "db", "get"), func(w *rotating) {
		request := api.DeriveRequest{Name: "app/URL", Template: Plain(`postgres://{{ secret "db/USER" }}:{{ secret "db/PW" }}@db2/app`)}
		w.Edited(w.Hub.Derive(w.T.Context(), User("ann"), request))
		w.ConfigureHub(atOnce)
		w.Rest()
		w.expectText(w.rotate(), "web2/app (it takes app/URL")
		w.expectActions("add")
		w.expectText(w.alert("stopped"), "app/URL")

		request.Template = Plain(`postgres://{{ secret "db/USER" }}:{{ secret "db/PW" }}@db2/app`)
		w.Edited(w.Hub.Derive(w.T.Context(), Root, request))
		w.Finish()
		w.expectRotated(firstLogin)
	})
}

func TestARotationSaysWhyItsRolloutIsPaused(t *testing.T) {
	runRotating(t, atOnce+staged("db"), func(w *rotating) {
		w.Must(Err(w.Hub.SetRequireApproval(Root, api.ApprovalSetting{Node: "web1", Require: true})))
		w.ask(false)
		w.Pass(time.Minute)
		w.expectText(w.rotation().WaitsFor, "which is paused: web1/app")
	})
}

func TestRolloutCarriesTheNewPassword(t *testing.T) {
	runRotating(t, atOnce+staged("app"), func(w *rotating) {
		w.Edited(w.Hub.Derive(w.T.Context(), Root, api.DeriveRequest{
			Name: "app/URL", Template: Plain(`postgres://{{ secret "db/USER" }}:{{ secret "db/PW" }}@db2/app`),
		}))
		asked := w.ask(false)
		w.Rest()
		w.expectText(w.rotation().WaitsFor, "the rollout of change")
		w.expectActions("")
		w.Must(w.await(asked))
		w.expectRotated(firstLogin)
	})
}

// breakOn has a node's service fail on any login but this one, or with none on none.
func (w *rotating) breakOn(n *Node, good Login) {
	n.services.mu.Lock()
	defer n.services.mu.Unlock()
	n.services.fails = func() bool { return good != Login{} && n.login() != good }
}

func TestHaltedRolloutLeavesTheOldPasswordAndDiscardsTheNew(t *testing.T) {
	runRotating(t, atOnce+"every = '1h'\n"+staged("db"), func(w *rotating) {
		w.breakOn(w.web2, firstLogin)
		w.expectText(w.rotate(), "has halted")
		w.Finish()
		w.expectStep(api.StepIdle)
		w.expectActions("add discard")
		w.expectOnly(firstLogin)
		w.expectText(w.alert("rotation"), "web2")
		w.expectCode(Err(w.Hub.ResumeRollout(Root, "db")), api.CodeNotFound)
		w.expectText(Err(w.Hub.Rollback(w.T.Context(), Root, api.RollbackRequest{Ref: api.Ref{Name: "db/PW", Version: 2}})), "nothing was stored")
		w.expectText(w.store(api.Care{}, "db/USER", "app_b"), "db/USER changes together with db/PW")
		expect(w.World, "it is tried again only at its next time", time.Until(w.rotation().Next) > 50*time.Minute, true)
	})
}

func TestCandidateStaysWhileAnOfflineNodeMayHaveIt(t *testing.T) {
	runRotating(t, atOnce+staged("db")+"waves = [2]", func(w *rotating) {
		w.ask(false)
		w.Pass(2 * time.Second)
		w.web1.Disconnect()
		w.Abort("db")
		w.Finish()
		w.expectActions("add")
		w.web1.Reconnect()
		w.Finish()
		w.expectActions("add discard")
		w.expectOnly(firstLogin)
	})
}

func TestRetirementWaitsForAnApproval(t *testing.T) {
	for _, approves := range []bool{true, false} {
		runRotating(t, atOnce, func(w *rotating) {
			w.Must(Err(w.Hub.SetRequireApproval(Root, api.ApprovalSetting{Node: "web2", Require: true})))
			w.expectText(w.rotate(), "web2/app (held)")
			if approves {
				w.ApproveAll()
				w.expectRotated(firstLogin)
				return
			}
			w.Must(Err(w.Hub.Decide(Root, api.Decision{Deny: true, Pushes: []api.HeldRef{only(w.World, w.Reviews()).HeldRef}})))
			w.Finish()
			w.expectText(w.rotation().WaitsFor, "web2/app (denied)")
			w.Edited(w.Hub.Rollback(w.T.Context(), Root, api.RollbackRequest{Revision: w.Status().Revision}))
			w.Finish()
			w.expectActions("add discard")
			w.expectOnly(firstLogin)
		})
	}
}

const replicaCheck = `
[[check]]
name = "replica"
kind = "postgres"
address = "` + ReplicaAddress + `"
user_secret = "db/USER"
secret = "mirror/PW"
from = ["web1"]
every = "1h"
`

func TestEveryCheckMustPassBeforeDelivery(t *testing.T) {
	for lag, actions := range map[time.Duration]string{10 * time.Second: "add retire prove-retired", time.Hour: "add discard"} {
		runRotating(t, atOnce+replicaCheck, func(w *rotating) {
			w.Edited(w.Hub.Derive(w.T.Context(), Root, api.DeriveRequest{Name: "mirror/PW", Link: "db/PW"}))
			w.Database.Misbehave(Faults{Lag: lag})
			asked := w.ask(false)
			w.Pass(9 * time.Second)
			expect(w.World, "the vault", w.inVault(), firstLogin)
			if err := w.await(asked); lag == time.Hour {
				w.expectText(err, "check replica is rejected")
			}
			w.Rest()
			w.expectActions(actions)
			w.expectOnly(w.inVault())
		})
	}
}

func TestDryRunFindsACheckThatWouldFail(t *testing.T) {
	runRotating(t, atOnce+strings.Replace(replicaCheck, "web1", "gone", 1), func(w *rotating) {
		w.expectText(Err(w.Hub.TryRotation(w.T.Context(), Root, api.RotationRequest{Name: "db"})), "check replica is unmeasured")
		w.expectOnly(firstLogin)
	})
}

func TestFailuresNameTheirCauseAndLockNoAccount(t *testing.T) {
	runRotating(t, atOnce+"every = '1m'", func(w *rotating) {
		w.Must(w.store(api.Care{}, "admin/PW", "wrong"))
		w.Pass(5 * time.Minute)
		w.expectActions("add")
		w.expectText(w.alert("rotation"), "add failed on db1: wrong password for the admin")

		w.Database.Misbehave(Faults{Keeps: true})
		w.ConfigureHub(atOnce)
		w.Must(w.store(api.Care{}, "admin/PW", AdminPassword))
		w.expectText(w.rotate(), "the server still accepts the old password")
		w.Pass(5 * time.Minute)
		w.expectStep(api.StepIdle)
		w.expectText(w.rotation().Failure, "the old password may still work")

		w.db.Stop()
		w.db.Configure()
		w.db.Start()
		w.Rest()
		w.expectText(w.rotate(), "add failed on db1: it has no allow_rotations")
		w.expectStep(api.StepIdle)
	})
}

func TestScheduleSparesAnAccountThatRefusesItsPassword(t *testing.T) {
	runRotating(t, atOnce+"every = '1m'", func(w *rotating) {
		w.excuse(w.web1, w.web2)
		w.Must(w.store(api.Care{}, "db/PW", "mistyped"))
		w.Pass(4 * time.Minute)
		w.expectActions("")
		w.expectText(w.alert("overdue"), "check db to be up")
	})
}

func TestDerivedPasswordIsNotRotated(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		w.Must(w.store(api.Care{}, "shared/PW", firstLogin.Password))
		w.Edited(w.Hub.Derive(w.T.Context(), Root, api.DeriveRequest{Name: "db/PW", Link: "shared/PW", Overwrite: true}))
		w.expectText(Err(w.Hub.RotateSecret(Root, api.RotationRequest{Name: "db"})), "db/PW is derived from shared/PW")
	})
}

func TestChangesByHandNeverDeliverARetiredPassword(t *testing.T) {
	runRotating(t, twoUsers+"keep_old = '1m'", func(w *rotating) {
		ctx := w.T.Context()
		w.Must(w.rotate())
		revision := w.Status().Revision
		const underWay = "rotation db is changing db/PW"
		w.expectText(w.store(api.Care{}, "db/PW", "another"), underWay)
		w.expectText(w.store(api.Care{}, "db/USER", "app_a"), underWay)
		w.expectText(Err(w.Hub.Rollback(ctx, Root, api.RollbackRequest{Ref: api.Ref{Name: "db/PW"}})), underWay)
		w.expectText(Err(w.Hub.Move(ctx, Root, api.CopyRequest{From: "db", To: "old", Force: true})), underWay)
		w.Finish()
		w.expectRotated(firstLogin)

		const retired = "a rotation has retired this value of db/PW"
		w.expectText(Err(w.Hub.Rollback(ctx, Root, api.RollbackRequest{Revision: revision})), retired)
		w.expectText(w.store(api.Care{}, "db/USER", firstLogin.User, "db/PW", firstLogin.Password), retired)
		w.expectText(w.store(api.Care{}, "db/USER", "app_a"), "db/USER changes together with db/PW")
		w.expectCode(Err(w.Hub.Rollback(ctx, Root, api.RollbackRequest{Revision: revision, Care: api.Care{Verify: true}})), api.CodeUnverified)
		w.Database.Accept(firstLogin)
		w.Edited(w.Hub.Rollback(ctx, Root, api.RollbackRequest{Revision: revision, Care: api.Care{Verify: true}}))
		w.Must(w.rotate())
		w.Finish()

		w.excuse(w.web1) // its file loses the password
		w.Edited(w.Hub.Move(ctx, Root, api.CopyRequest{From: "db/PW", To: "moved/PW", Force: true}))
		w.expectText(Err(w.Hub.Rollback(ctx, Root, api.RollbackRequest{Ref: api.Ref{Name: "moved/PW", Version: 1}})), "has retired")
		w.expectText(Err(w.Hub.RotateSecret(Root, api.RotationRequest{Name: "db"})), "db/PW is not set")
	})
}

func TestAbandonAndPurgeLeaveTheServerAlone(t *testing.T) {
	for _, purges := range []bool{false, true} {
		runRotating(t, twoUsers+"keep_old = '1m'", func(w *rotating) {
			w.Must(w.rotate())
			if purges {
				w.excuse(w.web1) // its file loses the password
				w.Edited(w.Hub.Remove(Root, api.RemoveRequest{Names: []string{"db/PW"}, Purge: true, Force: true}))
			} else {
				w.Must(Err(w.Hub.AbandonRotation(w.T.Context(), Root, "db")), w.store(api.Care{}, "db/USER", "app_a", "db/PW", firstLogin.Password))
			}
			w.Finish()
			w.expectActions("add")
			w.expectStep(api.StepIdle)
			w.expectText(w.alert("rotation"), "the server may accept a second password")
		})
	}
}

func TestTurnOutlivesItsConfigAndTheMasterKey(t *testing.T) {
	runRotating(t, twoUsers+"keep_old = '1m'", func(w *rotating) {
		w.Must(w.rotate())
		w.Must(Err(w.Hub.Rotate(Root, api.RotateRequest{Key: api.Passphrase, Phrase: Plain("a passphrase"), NewPassphrase: Plain("another passphrase")})))
		w.ConfigureHub("")
		expect(w.World, "it is shown as removed", w.rotation().Removed, true)
		w.Finish()
		w.expectActions("add retire prove-retired")
		w.expectOnly(w.inVault())
		expect(w.World, "rotations", len(w.rotations()), 0)

		w.ConfigureHub(atOnce)
		before := w.inVault()
		w.ask(false)
		w.Pass(StepTime)
		w.ConfigureHub(databaseCheck)
		w.Finish()
		w.expectActions("add retire prove-retired add discard")
		w.expectOnly(before)
	})
}

func TestWhoMayRotate(t *testing.T) {
	rules := access("reader", "db", "ls") + access("writer", "db", "set") + access("stranger", "app", "ls", "set", "operate")
	runRotating(t, atOnce+rules, func(w *rotating) {
		rotate := func(user string, now bool) error {
			return Err(w.Hub.RotateSecret(User(user), api.RotationRequest{Name: "db", Now: now}))
		}
		w.expectCode(rotate("stranger", false), api.CodeNotFound)
		w.expectCode(rotate("reader", false), api.CodeForbidden)
		w.expectCode(rotate("writer", true), api.CodeForbidden)
		w.web2.Disconnect()
		w.Must(rotate("writer", false))
		w.Rest()
		w.expectCode(Err(w.Hub.AbandonRotation(w.T.Context(), User("writer"), "db")), api.CodeForbidden)
		seen, err := w.Hub.ListRotations(User("reader"), localapi.None{})
		w.expectText(only(w.World, seen).WaitsFor, "1 that you may not see")
		unseen, unseenErr := w.Hub.ListRotations(User("stranger"), localapi.None{})
		history, historyErr := w.Hub.History(Root, "db/PW")
		w.Must(err, unseenErr, historyErr)
		expect(w.World, "what a stranger sees", len(unseen), 0)
		expect(w.World, "the author", history[1].Actor, "writer")
	})
}
