package sim

import (
	"bytes"
	"testing"
	"time"

	"postern/internal/api"
)

func TestStepIsNotLostWhenALaterReplyIsQuicker(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		w.Must(w.store(api.Care{}, "other/A", "1"))
		w.Must(Err(w.Hub.Grant(Root, api.Amendment{Node: "db1", Words: []string{"other"}})))
		w.db.Stop()
		w.db.Configure(mayRotate, Target("other", "other/*"))
		w.db.Start()
		w.Rest()
		w.delay.Store(new(func(answer []byte) {
			if bytes.Contains(answer, []byte(`"add"`)) {
				time.Sleep(time.Second)
			}
		}))
		before := w.inVault()
		w.ask(false)
		w.Pass(100 * time.Millisecond)
		w.db.BeatNow()
		w.Must(w.store(api.Care{}, "other/A", "2"))
		w.Pass(5 * time.Second)
		w.expectRotated(before)
	})
}

func TestWaitOutlastsAFailedRetirementIfTheOldPasswordGoesAtOnce(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		w.web1.Disconnect()
		before, asked := w.inVault(), w.ask(false)
		w.Pass(5 * time.Second)
		w.expectStep(api.StepDeliver)
		w.Database.Misbehave(Faults{Down: true})
		w.web1.Reconnect()
		w.expectText(w.await(asked), "retire failed on db1")
		behind := w.ask(true)
		w.expectText(behind.WaitsFor, "retire failed on db1")
		w.expectText(w.await(behind), "retire failed on db1")
		w.Database.Misbehave(Faults{})
		w.Must(w.await(w.ask(false)))
		w.expectRotated(before)
	})
}

func TestAdminSecretIsInUseByItsRotation(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		who, err := w.Hub.Who(Root, "admin/PW")
		w.Must(err)
		w.expectText(who.AdminOf, "[db]")
		w.expectText(Err(w.Hub.Remove(Root, api.RemoveRequest{Names: []string{"admin/PW"}})), "in use by rotation db")
	})
}

func TestUsersThatTakeTurnsAreNotExposed(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		exposed := func() (names []string) {
			found, err := w.Hub.Search(Root, api.SearchRequest{ExposedTo: []string{"web2"}})
			w.Must(err)
			for _, l := range found.Secrets {
				names = append(names, l.Name)
			}
			return names
		}
		w.Must(w.rotate())
		w.excuse(w.web2)
		w.Must(Err(w.Hub.Revoke(Root, "web2")))
		w.expectText(exposed(), "[app/URL db/PW]")
		w.Must(w.rotate())
		w.expectText(exposed(), "[]")
	})
}

func TestRestoredRotationAsksForConfirmation(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		w.restoreUnconfirmed(w.Backup())
		w.Pass(5 * time.Second)
		w.expectText(w.rotation().WaitsFor, "`postern confirm`")
	})
}
