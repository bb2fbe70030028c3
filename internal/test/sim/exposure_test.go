package sim

import (
	"errors"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/localapi"
)

func (w *World) search(caller localapi.Caller, request api.SearchRequest) string {
	w.T.Helper()
	found, err := w.Hub.Search(caller, request)
	w.Must(err)
	var listed []string
	for _, l := range found.Secrets {
		listed = append(listed, l.Name)
	}
	return strings.Join(listed, " ")
}

func (w *World) expectExposed(node, want string) {
	w.T.Helper()
	expect(w, "exposed to "+node, w.search(Root, api.SearchRequest{ExposedTo: []string{node}}), want)
}

func (w *World) expectRead(user, want string) {
	w.T.Helper()
	expect(w, "read by "+user, w.search(Root, api.SearchRequest{ReadBy: []string{user}}), want)
}

// setTo stores a value that need not name its own secret.
func (w *World) setTo(caller localapi.Caller, name, value string) {
	w.T.Helper()
	w.Edited(w.Hub.Set(w.T.Context(), caller, api.SetRequest{Values: api.Values{name: Plain(value)}}))
}

func (w *World) expectReminder(nodes string, secrets int) {
	w.T.Helper()
	exposed := w.Status().Overdue.Exposed
	expect(w, "status reminds of", strings.Join(exposed.Nodes, " "), nodes)
	expect(w, "the secrets that they know", exposed.Secrets, secrets)
}

func TestExposureOutlastsTheNodeAndShrinksAsValuesChange(t *testing.T) {
	t.Parallel()
	Run(t, "keep_versions = 2\n", func(w *World) {
		w.Set("app/A@1", "app/B@1", "other/C@1")
		n := w.AddNode("old", Target("env", "app/*"))
		w.Must(Err(w.Hub.Grant(Root, api.Amendment{Node: "old", Words: []string{"app"}, Remove: true})))
		n.Stop()
		w.Must(Err(w.Hub.RenameNode(Root, api.RenameRequest{Node: "old", Name: "web"})))
		w.expectReminder("", 0)
		w.Must(Err(w.Hub.Revoke(Root, "web")))
		w.expectReminder("web", 2)
		w.Must(Err(w.Hub.RemoveNodes(w.T.Context(), Root, api.NodesRequest{Nodes: []string{"web"}})))
		w.Pass(2 * time.Minute) // the lists are swept
		w.RestartHub()
		w.expectExposed("web", "app/A app/B")
		w.expectExposed("old", "app/A app/B")
		w.expectCode(Err(w.Hub.Search(Root, api.SearchRequest{ExposedTo: []string{"wbe"}})), api.CodeNotFound)

		w.Set("app/A@2", "app/B@2")
		w.expectExposed("web", "")
		w.expectReminder("", 0)
		w.Edited(w.Hub.Rollback(w.T.Context(), Root, api.RollbackRequest{Ref: api.Ref{Name: "app/A"}}))
		w.expectReminder("web", 1)

		// No version that it was sent is kept, and the master key is another.
		w.Edited(w.Hub.Remove(Root, api.RemoveRequest{Names: []string{"app/A", "app/B"}, Purge: true}))
		expect(w, "removed", w.search(Root, api.SearchRequest{ExposedTo: []string{"web"}, Removed: true}), "app/A")
		rekey := api.RotateRequest{Key: api.Passphrase, Phrase: api.Plain{Value: recoveryKey()}, NewPassphrase: Plain("a new and long passphrase")}
		w.Must(Err(w.Hub.Rotate(Root, rekey)))
		w.setTo(Root, "other/AGAIN", "app/B@1")
		w.expectExposed("web", "other/AGAIN")

		w.Must(Err(w.Hub.Dismiss(Root, api.DismissRequest{Nodes: []string{"web"}})))
		w.expectReminder("", 0)
		w.expectExposed("web", "other/AGAIN")
		page, err := w.Hub.AuditPage(Root, api.AuditRequest{Limit: 1, Node: "web"})
		w.Must(err)
		expect(w, "the last row", only(w, page.Rows).Action, "dismiss")
	})
}

func TestChecksCandidatesAndUploadsExposeValues(t *testing.T) {
	t.Parallel()
	Run(t, Checks+follows, func(w *World) {
		w.Set("db/USER@1", "db/PW@1", "db/PART@1")
		w.addSource("web", "app/CERT@1")
		w.expectExposed("web", "app/CERT db/PW db/USER")
		w.expectCode(w.trySet(Root, api.Care{Verify: true}, "db/PW@2"+Wrong), api.CodeUnverified)
		template := api.DeriveRequest{Name: "db/PW", Template: Plain(`{{ secret "db/PART" }}` + Wrong), Care: api.Care{Verify: true}}
		w.expectCode(Err(w.Hub.Derive(w.T.Context(), Root, template)), api.CodeUnverified)
		w.Must(Err(w.Hub.Revoke(Root, "web")))
		w.Set("db/USER@2", "db/PW@2"+Wrong, "app/CERT@2")
		w.expectExposed("web", "db/PART db/PW")
	})
}

func TestAChangeThatIsTakenBackIsExposedOnlyWhereItWent(t *testing.T) {
	t.Parallel()
	Run(t, staged("app"), func(w *World) {
		w.Force("app/PW@1")
		nodes := w.AddNodes(3, Target("env", "app/*"))
		w.Set("app/PW@2" + Bad)
		w.Finish()
		w.setTo(Root, "other/PW", "app/PW@2"+Bad)
		reached := 0
		for _, n := range nodes {
			if exposed := w.search(Root, api.SearchRequest{ExposedTo: []string{n.Name}}); exposed != "app/PW" {
				expect(w, "exposed", exposed, "app/PW other/PW")
				reached++
			}
		}
		expect(w, "nodes that had the change", reached, 1)
	})
}

func TestAReplacedMachineHasAListOfItsOwn(t *testing.T) {
	t.Parallel()
	Run(t, "", func(w *World) {
		w.Set("app/PW@1")
		n := w.AddNode("web", Target("env", "app/*"))
		old := string(w.Hub.Registry.Named("web").ID)
		n.Enrol()
		w.Rest()
		w.expectReminder(old, 1)
		w.Set("app/PW@2")
		w.expectReminder("", 0)
		w.expectExposed(old, "")
		w.expectExposed("web", "app/PW")

		w.Must(Err(w.Hub.Revoke(Root, "web")))
		w.Must(Err(w.Hub.Lock(Root, localapi.None{})))
		w.expectCode(Err(w.Hub.Search(Root, api.SearchRequest{ExposedTo: []string{"web"}})), api.CodeLocked)
		expect(w, "a locked hub reminds", w.Status().Overdue.Exposed.Uncounted, true)
	})
}

func TestARestoredHubAssumesWhatItMayHaveSent(t *testing.T) {
	t.Parallel()
	Run(t, "", func(w *World) {
		w.Set("app/PW@1", "late/PW@1", "other/PW@1")
		gone, back := w.AddNode("gone", Target("env", "app/*")), w.AddNode("back", Target("env", "app/PW"))
		gone.Stop()
		w.Set("app/NEW@1")
		w.expectExposed("gone", "app/PW")
		backup := w.Backup()
		back.Stop()
		back.Configure(Target("env", "late/PW"))
		w.Must(Err(w.Hub.Grant(Root, api.Amendment{Node: "back", Words: []string{"late"}})))
		back.Start()
		w.Rest()
		w.Restore(backup)
		w.Finish()
		w.expectExposed("gone", "app/NEW app/PW")
		w.expectExposed("back", "app/NEW app/PW late/PW")
	})
}

func TestValuesThatAreStoredAgainAfterARestoreStayExposed(t *testing.T) {
	t.Parallel()
	Run(t, "", func(w *World) {
		w.Set("app/PW@1", "app/KEY@1", "late/PW@1", "other/PW@1", "parts/PW@1")
		w.Edited(w.Hub.Derive(t.Context(), Root, api.DeriveRequest{Name: "app/URL", Template: Plain(`db:{{ secret "parts/PW" }}`)}))
		stolen, back := w.AddNode("stolen", Target("env", "app/*")), w.AddNode("back", Target("env", "app/*"))
		backup := w.Backup()
		back.Stop()
		back.Configure(Target("env", "app/*") + Target("late", "late/*"))
		w.Must(Err(w.Hub.Grant(Root, api.Amendment{Node: "back", Words: []string{"late"}})))
		back.Start()
		lost := []string{"app/PW@2", "app/NEW@1", "late/PW@2", "other/PW@2", "parts/PW@2"}
		w.Set(lost...)
		w.Rest()
		stolen.Stop()
		w.Restore(backup)
		w.Must(Err(w.Hub.Revoke(Root, "stolen")))
		w.Finish()

		w.Set(lost...)
		w.expectExposed("back", "app/KEY app/NEW app/PW app/URL late/PW parts/PW")
		w.Edited(w.Hub.Set(t.Context(), Root, api.SetRequest{Values: api.Values{"app/KEY": Plain("app/KEY@2")}, Generated: true}))
		w.expectExposed("stolen", "app/NEW app/PW app/URL parts/PW")

		// Once the files are in step again, a value is new.
		w.Rest()
		w.ApproveAll()
		w.Rest()
		w.Set("app/PW@3", "app/NEW@2", "parts/PW@3")
		w.expectExposed("stolen", "")
	})
}

func TestSeveralNodesAndUsersAddUp(t *testing.T) {
	t.Parallel()
	Run(t, access("alice", "c", "get"), func(w *World) {
		w.Set("a/PW@1", "b/PW@1", "c/PW@1", "d/PW@1")
		w.AddNode("one", Target("env", "a/*"))
		w.AddNode("two", Target("env", "b/*"))
		w.Must(Err(w.Hub.Get(User("alice"), api.Ref{Name: "c/PW"})))
		all := api.SearchRequest{ExposedTo: []string{"one", "two"}, ReadBy: []string{"alice"}}
		expect(w, "they have had", w.search(Root, all), "a/PW b/PW c/PW")
		w.expectCode(Err(w.Hub.Search(Root, api.SearchRequest{ExposedTo: []string{"eno", "two"}})), api.CodeNotFound)
	})
}

func TestAnUpgradedHubAssumesWhatTheReleaseSentAndShowed(t *testing.T) {
	t.Parallel()
	Run(t, follows+access("alice", "other", "get"), func(w *World) {
		w.Set("app/A@1", "app/B@1", "other/C@1", "other/D@1")
		w.AddNode("web", Target("env", "app/A", "app/B"))
		w.addSource("acme", "app/CERT@1")
		w.Must(Err(w.Hub.Get(User("alice"), api.Ref{Name: "other/C"})), Err(w.Hub.Revoke(Root, "web")))
		w.Pass(time.Hour)
		w.Set("app/B@2")
		w.Must(w.Hub.DB.Update(func(tx store.Tx) error {
			all := func(string) bool { return true }
			return errors.Join(tx.DeleteWhere(store.Exposures, "", all), tx.DeleteWhere(store.Holders, "", all), tx.DeleteWhere(store.Meta, "exposure-", all))
		}))
		w.RestartHub()
		w.expectExposed("web", "app/A")
		w.expectExposed("acme", "app/CERT")
		w.expectRead("alice", "other/C")
		w.expectReminder("web", 1)
	})
}

func TestEveryWayOfSeeingAValueCountsAsARead(t *testing.T) {
	t.Parallel()
	Run(t, access("alice", "app", "get", "set", "approve"), func(w *World) {
		alice := User("alice")
		w.Set("app/GET@1", "app/MANY@1", "app/run/A@1", "app/export/A@1", "app/DIFF@1", "app/HELD@1", "app/SAME@1", "app/GUESS@1", "app/NOT@1")
		w.Set("app/DIFF@2")
		w.AddNode("web", Target("env", "app/HELD")+guarded)
		w.expectCode(Err(w.Hub.Search(Root, api.SearchRequest{ReadBy: []string{"alice"}})), api.CodeNotFound)
		w.Must(
			Err(w.Hub.Get(alice, api.Ref{Name: "app/GET"})), Err(w.Hub.GetMany(alice, []string{"app/MANY"})),
			Err(w.Hub.Environment(alice, []string{"app/run"})), Err(w.Hub.Export(alice, "app/export")),
			Err(w.Hub.Diff(alice, api.DiffRequest{A: api.Ref{Name: "app/DIFF", Version: 1}, B: api.Ref{Name: "app/DIFF", Version: 2}, Values: true})),
			Err(w.Hub.Diff(alice, api.DiffRequest{A: api.Ref{Name: "app/NOT", Version: 1}, B: api.Ref{Name: "app/DIFF", Version: 2}})),
			Err(w.Hub.HeldValues(alice, []api.HeldRef{only(w, w.Reviews()).HeldRef})),
			w.trySet(alice, api.Care{}, "app/SET@1", "app/SAME@1"), w.trySet(alice, api.Care{DryRun: true}, "app/GUESS@1", "app/NOT@2"),
		)
		w.Set("app/NOT@3")
		w.expectRead("alice", "app/DIFF app/GET app/GUESS app/HELD app/MANY app/SAME app/SET app/export/A app/run/A")
		w.Set("app/DIFF@3", "app/GUESS@2", "app/HELD@2", "app/MANY@2", "app/SAME@2", "app/SET@2", "app/export/A@2", "app/run/A@2")
		w.expectRead("alice", "app/GET")
	})
}

func TestExposureTellsAScopedCallerNothingOfOtherValues(t *testing.T) {
	t.Parallel()
	Run(t, access("alice", "team", "ls", "get", "set"), func(w *World) {
		alice, ofWeb := User("alice"), api.SearchRequest{ExposedTo: []string{"web"}}
		w.Set("app/PW@1", "team/OWN@1")
		w.AddNode("web", Target("env", "app/PW", "team/OWN"))
		w.Edited(w.Hub.Copy(w.T.Context(), Root, api.CopyRequest{From: "app/PW", To: "team/COPY"}))
		w.setTo(alice, "team/AGAIN", "team/OWN@1")
		expect(w, "her list", w.search(alice, ofWeb), "team/AGAIN team/COPY team/OWN")
		w.Edited(w.Hub.Remove(Root, api.RemoveRequest{Names: []string{"team/COPY"}}))
		w.Set("app/PW@2")
		w.setTo(alice, "team/GUESS", "app/PW@2")
		expect(w, "after a right guess", w.search(alice, ofWeb), "team/AGAIN team/OWN")
		w.expectExposed("web", "app/PW team/AGAIN team/GUESS team/OWN")
		w.expectCode(Err(w.Hub.Search(alice, api.SearchRequest{ReadBy: []string{Root.Name}})), api.CodeForbidden)
		w.expectCode(Err(w.Hub.Dismiss(alice, api.DismissRequest{All: true})), api.CodeForbidden)
	})
}

func TestARotationsStepsExposeItsCandidateAndItsAdmin(t *testing.T) {
	t.Parallel()
	// With another node for the check, only the steps go to db1.
	apart := strings.Replace(twoUsers, `from = ["db1"]`, `from = ["web1"]`, 1) + "from = ['db1']\n"
	runRotating(t, apart, func(w *rotating) {
		w.expectExposed("db1", "")
		w.Must(Err(w.Hub.Revoke(Root, "web2")))
		w.excuse(w.web2)
		w.expectExposed("web2", "app/URL db/PW")
		w.Must(w.rotate()) // the old password is kept, so no step follows the delivery
		w.expectExposed("db1", "admin/PW app/URL db/PW")
		w.expectExposed("web2", "")
		w.expectRead(Root.Name, "admin/PW")
		expect(w.World, "unused", w.search(Root, api.SearchRequest{Unused: true}), "app/URL")
	})
}
