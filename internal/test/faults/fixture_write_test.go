package faults

import (
	"archive/zip"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

var newFixture = flag.String("fixture", "", "the file that TestWriteFixture makes")

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("see testdata/README.md")
	}
	if !isolated(t, "nft") {
		return
	}
	f := fixture(t.TempDir())
	storeFleet(t, f)
	storeMembers(t, f)
	storeFirewall(t, f)

	file, err := os.OpenFile(*newFixture, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	testfleet.Must(t, err)
	archive := zip.NewWriter(file)
	testfleet.Must(t, archive.AddFS(os.DirFS(string(f))), archive.Close(), file.Close())
}

// storeFleet adds a hub that is alone, its nodes and a backup.
func storeFleet(t *testing.T, f fixture) {
	service := httptest.NewServer(http.HandlerFunc(stuckService))
	defer service.Close()
	hub := testfleet.StartHub(t)
	for _, change := range [][2]string{
		{"app/PASSWORD", "first"}, {"app/PASSWORD", "second"}, {"app/REMOVED", "removed"}, {"app/GUARDED", "approved"}, {"app/staged/KEY", "old"},
		{"app/halted/KEY", "good"},
	} {
		testfleet.Must(t, set(hub, change[0], change[1]))
	}
	hub.Run("rm", "app/REMOVED").OK()

	staged := testfleet.RawTarget("staged", "app/staged/KEY")
	halted := testfleet.RawTarget("halted", "app/halted/KEY") + `validate = ["grep", "-qv", "bad", "{file}"]` + "\n"
	targets := map[string]string{
		"dial":   passwordTarget + staged + halted + testfleet.RawTarget("denied", "app/DENIED") + "require_approval = true\n",
		"listen": passwordTarget + staged + testfleet.RawTarget("guarded", "app/GUARDED") + "require_approval = true\ncache = false\n",
		"away":   passwordTarget,
	}
	var nodes []*testfleet.Node
	for _, name := range storedNodes {
		nodes = append(nodes, hub.AddNode(name, storedMode(name), allowLoopback+targets[name], "--grant", "app", "--label", "role=web"))
		hub.AwaitTarget(name, "password", wire.Current)
	}
	hub.AddNode("revoked", config.Dial, "")
	hub.Run("node", "revoke", "revoked").OK()
	hub.AwaitTarget("listen", "guarded", wire.Held)
	hub.Run("approve", "listen/guarded").OK()
	hub.AwaitTarget("listen", "guarded", wire.Current)

	testfleet.Must(t, set(hub, "app/DENIED", "denied"))
	hub.Run("deny", "dial/denied").OK()

	// One node misses the rotations, so that the hub keeps its former keys too.
	nodes[2].Stop()
	for _, key := range []api.Key{api.Certificate, api.TransportKey, api.ApprovalKey} {
		hub.Run("rotate", string(key)).OK()
	}
	recoveryKey := hub.Pipe(testfleet.Passphrase, "rotate", "recovery-key").OK()
	hub.Run("node", "rotate", "dial").OK()

	// The soak outlasts the project.
	rules := httpCheck("{service}", "dial") + "[[rollout]]\nprefix = \"app/staged\"\nwaves = [1]\nsoak = \"876000h\"\n"
	rules += "[[rollout]]\nprefix = \"app/halted\"\n" + secondRules + rotationRules()
	hub.Reconfigure(withService(t, hub, rules, service.URL))
	hub.Set("app/halted/KEY", "bad", "--wait").Exits(3, "halted")
	hub.Run("checks", "run", "web").OK()
	testfleet.Must(t, set(hub, "app/staged/KEY", "new"))
	nodes[0].AwaitFile("staged", "new")
	hub.AwaitTarget("dial", "staged", wire.Current)
	hub.AwaitTarget("listen", "staged", api.Staged)

	extra := storeSecondFormat(t, hub, f)

	hub.Run("backup", f.path("backup.age")).OK()
	head, err := api.VerifyAudit.Do(t.Context(), hub.API, wire.Digest{})
	testfleet.Must(t, err)
	hub.Stop()
	copyState(t, os.DirFS(hub.StateDir), f.path("hub"))
	expectRowsInEveryTable(hub)
	for name, content := range map[string]string{"hub.toml": rules, "recovery-key": recoveryKey, "audit-head": fmt.Sprint(head.Hash)} {
		testfleet.WriteFile(t, f.path(name), content)
	}
	for _, node := range nodes {
		node.Stop()
		copyState(t, os.DirFS(node.StateDir), f.path(node.Name))
		testfleet.WriteFile(t, f.path(node.Name+".toml"), targets[node.Name])
	}
	extra.Stop()
	copyState(t, os.DirFS(extra.StateDir), f.path("extra"))
	testfleet.WriteFile(t, config.LastGoodPath(f.path("node.toml")), extra.File(".node.toml.last-good"))
}
