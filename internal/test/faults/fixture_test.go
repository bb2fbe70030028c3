package faults

import (
	"archive/zip"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/hub/checks"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

var storedNodes = []string{"dial", "listen", "away"}

func storedMode(node string) config.Mode {
	if node == "listen" {
		return config.Listen
	}
	return config.Dial
}

// fixture is the folder that one was unpacked into.
type fixture string

func (f fixture) path(name string) string { return filepath.Join(string(f), name) }

func (f fixture) read(t *testing.T, name string) string {
	content, err := os.ReadFile(f.path(name))
	testfleet.Must(t, err)
	return string(content)
}

func unpack(t *testing.T, path string) fixture {
	archive, err := zip.OpenReader(path)
	testfleet.Must(t, err)
	f := fixture(t.TempDir())
	copyState(t, archive, string(f))
	testfleet.Must(t, archive.Close())
	return f
}

func TestStoredStateOpens(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/state-*.zip")
	if testfleet.Must(t, err); len(paths) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, path := range paths {
		f := unpack(t, path)
		t.Run(filepath.Base(path)+" in place", f.openInPlace)
		t.Run(filepath.Base(path)+" from its backup", f.restore)
	}
}

// withService returns rules whose checks and webhook go to the given URL.
func withService(t *testing.T, hub *testfleet.Hub, rules, url string) string {
	testfleet.WriteFile(t, filepath.Join(hub.Dir, "webhook-url"), url+"/alerts")
	return strings.ReplaceAll(rules, "{service}", url)
}

func (f fixture) newHub(t *testing.T, service *willingService) *testfleet.Hub {
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	hub := testfleet.NewHub(t)
	hub.Configure(withService(t, hub, f.read(t, "hub.toml"), server.URL))
	hub.RecoveryKey = strings.TrimSpace(f.read(t, "recovery-key"))
	return hub
}

func (f fixture) startNode(t *testing.T, node *testfleet.Node) {
	copyState(t, os.DirFS(f.path(node.Name)), node.StateDir)
	// This clock may be behind the one that wrote the marks.
	node.Hub.Run("node", "reset-mark", node.Name).OK()
	node.Start()
	node.Run("reset-mark").OK()
}

// expectHalted looks for a change that was taken back, which the first fixture lacks.
func (f fixture) expectHalted(t *testing.T, hub *testfleet.Hub) {
	if !strings.Contains(f.read(t, "hub.toml"), "app/halted") {
		return
	}
	if got := hub.Run("get", "app/halted/KEY").OK(); got != "good" {
		t.Errorf("the value in force is %q", got)
	}
	hub.Run("history", "app/halted/KEY").Exits(0, "halted")
	hub.Run("rollout", "status").Exits(0, "app/halted  halted")
}

// expectExposure must come before anything is read. A restored hub also assumes all that the grants allowed.
func (f fixture) expectExposure(t *testing.T, hub *testfleet.Hub, restored bool) {
	expect := func(want string, filter ...string) {
		t.Helper()
		var listed []string
		for _, l := range testfleet.JSON[[]api.Listed](hub, append([]string{"ls", "app"}, filter...)...) {
			if l.Name != "app/DENIED" && l.Name != "app/halted/KEY" { // the first fixture lacks them
				listed = append(listed, l.Name)
			}
		}
		if got := strings.Join(listed, " "); got != want {
			t.Errorf("ls %s has %q, not %q", filter, got, want)
		}
	}
	const all = "app/GUARDED app/PASSWORD app/staged/KEY"
	expect("", "--exposed-to", "revoked")
	if restored {
		expect(all, "--exposed-to", "away")
		return
	}
	expect("app/PASSWORD", "--exposed-to", "away")
	expect("app/PASSWORD app/staged/KEY", "--exposed-to", "dial")
	expect(all, "--exposed-to", "listen", "--exposed-to", "dial", "--exposed-to", "away")
	writer := testfleet.JSON[[]api.Listed](hub, "ls", "app/PASSWORD")[0].Actor
	expect(all, "--read-by", writer)
	expect("app/REMOVED", "--read-by", writer, "--removed")
}

func (f fixture) expectStoredRecords(t *testing.T, hub *testfleet.Hub) {
	f.expectHalted(t, hub)
	for _, want := range []struct {
		api.Ref
		value string
	}{{api.Ref{Name: "app/PASSWORD"}, "second"}, {api.Ref{Name: "app/PASSWORD", Version: 1}, "first"}, {api.Ref{Name: "app/REMOVED", Version: 1}, "removed"}} {
		if got, err := api.Get.Do(t.Context(), hub.API, want.Ref); err != nil || string(got.Expose()) != want.value {
			t.Errorf("%v is %q: %v", want.Ref, got.Expose(), err)
		}
	}
	hub.Run("get", "app/REMOVED").Exits(1, "is not set")
	hub.AwaitNode("revoked", api.Revoked)
	for _, name := range storedNodes {
		node, err := api.ShowNode.Do(t.Context(), hub.API, name)
		if err != nil || node.Mode != string(storedMode(name)) || node.Labels["role"] != "web" || !slices.Contains(node.Received, "app/PASSWORD") {
			t.Errorf("%s is %+v: %v", name, node, err)
		}
	}
	hub.Run("rollout", "status").Exits(0, "app/staged")
	auditRows(t, hub)
}

func (f fixture) restore(t *testing.T) {
	t.Parallel()
	hub := f.newHub(t, &willingService{})
	hub.Pipe(hub.RecoveryKey, "restore", f.path("backup.age"), "--config", hub.ConfigPath).OK()
	hub.Start()
	hub.UnlockQuickly()
	f.expectExposure(t, hub, true)
	f.expectStoredRecords(t, hub)
	if f.hasSecondFormat() {
		f.expectSecondValues(t, hub)
	}
}

func (f fixture) openInPlace(t *testing.T) {
	t.Parallel()
	service := &willingService{}
	hub := f.newHub(t, service)
	copyState(t, os.DirFS(f.path("hub")), hub.StateDir)
	hub.Start()
	history := testfleet.JSON[checks.Detail](hub, "checks", "show", "web").Series[0].Samples
	if len(history) == 0 || history[0].Verdict != wire.Up {
		t.Errorf("the check's history is %+v", history)
	}
	if unread := hub.Run("ls", "--expiring", "30d"); strings.Contains(t.Name(), "state-1") {
		unread.Exits(0, "lacks the dates of certificates")
	}
	var head wire.Digest
	testfleet.Must(t, head.UnmarshalText([]byte(f.read(t, "audit-head"))))
	_, err := api.VerifyAudit.Do(t.Context(), hub.API, head)
	testfleet.Must(t, err)

	// The hub is still locked, so these files come from the nodes' caches.
	nodes := map[string]*testfleet.Node{}
	for _, name := range storedNodes {
		node := hub.NewNode(name, storedMode(name), "")
		node.HubURL = hub.URL
		node.Configure(f.read(t, name+".toml"))
		f.startNode(t, node)
		node.AwaitFile("password", "second")
		nodes[name] = node
	}
	nodes["dial"].AwaitFile("staged", "new")

	var extra *testfleet.Node
	if f.hasSecondFormat() {
		extra = f.openExtraNode(t, hub)
	}

	hub.Unlock()
	f.expectExposure(t, hub, false)
	if f.hasSecondFormat() {
		f.finishRotations(t, hub, extra)
		f.expectSecondValues(t, hub)
		// This alert had ended before the hub stopped, so only the queue has it.
		testfleet.Eventually(t, func() error { return service.heard("more/EXPIRED") })
	}
	f.expectStoredRecords(t, hub)
	nodes["listen"].AwaitFile("guarded", "approved")
	hub.AwaitTarget("listen", "staged", api.Staged)
	hub.AwaitTarget("dial", "staged", wire.Current)
	hub.Run("who", "app/staged/KEY").Exits(0, "dial/staged    version 2")
	nodes["listen"].AwaitFile("staged", "old")
	if strings.Contains(f.read(t, "dial.toml"), "app/DENIED") {
		hub.AwaitTarget("dial", "denied", wire.Denied)
		hub.Run("history", "app/DENIED").Exits(0, "denied by")
	}
	push(t, "third", nodes["dial"], nodes["listen"], nodes["away"])
	hub.Run("rollout", "abort", "app/staged").OK()
	nodes["dial"].AwaitFile("staged", "old")
}
