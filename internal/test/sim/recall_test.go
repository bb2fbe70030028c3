package sim

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
)

// withdrawAfterABackup takes something from each node but "kept". They are cut off, so they keep their keys.
func (w *World) withdrawAfterABackup() (backup []byte) {
	w.Set("app/PW@1")
	for _, name := range []string{"kept", "revoked", "removed", "narrowed", "guarded"} {
		w.AddNode(name, Target("env", "app/*")).Disconnect()
	}
	backup = w.Backup()
	expect(w, "a new backup lacks a revocation", w.Status().Backup.LacksRevocation, false)
	w.Must(
		Err(w.Hub.Revoke(Root, "revoked")),
		Err(w.Hub.RemoveNodes(w.T.Context(), Root, api.NodesRequest{Nodes: []string{"removed"}})),
		Err(w.Hub.Grant(Root, api.Amendment{Node: "narrowed", Words: []string{"app"}, Remove: true})),
		Err(w.Hub.Label(Root, api.Amendment{Node: "narrowed", Words: []string{"role"}, Remove: true})),
		Err(w.Hub.SetRequireApproval(Root, api.ApprovalSetting{Node: "guarded", Require: true})),
		Err(w.Hub.Grant(Root, api.Amendment{Node: "kept", Words: []string{"more"}})),
	)
	w.StopHub()
	return backup
}

func (w *World) expectOnlyTheKeptNodeServed() {
	w.T.Helper()
	w.confirm()
	w.Set("app/PW@2")
	for _, n := range w.Nodes {
		n.Reconnect()
	}
	w.Pass(time.Minute)
	for _, n := range w.Nodes {
		expect(w, n.Name+" has the new value", n.Holds("env").String() == "app/PW@2", n.Name == "kept")
	}
	expect(w, "the labels that it lost", len(w.Hub.Registry.Named("narrowed").Labels), 0)
	expect(w, "the grants, which the file cannot add to", strings.Join(w.Hub.Registry.Named("kept").Grants, " "), "app")
}

func TestARestoreRepeatsTheWithdrawalsThatItsStateDirectoryKnows(t *testing.T) {
	t.Parallel()
	for _, restores := range []int{1, 2} {
		Run(t, "", func(w *World) {
			backup := w.withdrawAfterABackup()
			for range restores {
				w.StopHub()
				w.Must(os.Remove(filepath.Join(w.hubState(), store.File)))
				w.restoreInPlace(backup)
			}
			w.expectOnlyTheKeptNodeServed()
		})
	}
}

func TestARestoredHubTakesWithdrawalsFromTheOldHubsFile(t *testing.T) {
	t.Parallel()
	Run(t, "", func(w *World) {
		backup := w.withdrawAfterABackup()
		file, err := os.ReadFile(filepath.Join(w.hubState(), registry.File))
		w.Must(err)
		w.restoreUnconfirmed(backup)
		for content, fault := range map[string]string{
			"{":              "damaged",
			`{"version": 1}`: "no list of nodes",
			`{"version": 2, "history": "other", "generation": 999, "nodes": [null]}`: "another fleet",
		} {
			w.expectText(Err(w.Hub.Recall(Root, api.RecallRequest{NodesFile: []byte(content)})), fault)
		}
		recalled, err := w.Hub.Recall(Root, api.RecallRequest{NodesFile: file})
		w.Must(err)
		expect(w, "revoked", strings.Join(recalled.Revoked, " "), "removed revoked")
		expect(w, "narrowed", strings.Join(recalled.Narrowed, " "), "guarded narrowed")
		w.expectOnlyTheKeptNodeServed()
		w.expectText(Err(w.Hub.Recall(Root, api.RecallRequest{NodesFile: file})), "nothing to confirm")
	})
}

func TestAnOlderListOfNodesTakesNothingAway(t *testing.T) {
	t.Parallel()
	Run(t, "", func(w *World) {
		w.AddNode("first")
		older, err := os.ReadFile(filepath.Join(w.hubState(), registry.File))
		w.AddNode("second")
		w.Must(err, Err(w.Hub.Grant(Root, api.Amendment{Node: "first", Words: []string{"app"}})))
		w.restoreUnconfirmed(w.Backup())
		recalled, err := w.Hub.Recall(Root, api.RecallRequest{NodesFile: older})
		w.Must(err)
		expect(w, "nodes that were changed", len(recalled.Revoked)+len(recalled.Narrowed), 0)
	})
}
