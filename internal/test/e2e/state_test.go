package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

// expectStateGuarded harms each of a stopped daemon's files in turn, and has start refuse it by name.
func expectStateGuarded(t *testing.T, start func() testfleet.Result, stateDir string, files ...string) {
	t.Helper()
	testfleet.Must(t, os.Chmod(stateDir, 0o750))
	start().Exits(1, "chmod 700 "+stateDir)
	testfleet.Must(t, os.Chmod(stateDir, 0o700))
	for _, name := range files {
		path := filepath.Join(stateDir, name)
		whole, err := os.ReadFile(path)
		testfleet.Must(t, err, os.Chmod(path, 0o644))
		start().Exits(1, "chmod 600 "+path)
		testfleet.Must(t, os.Chmod(path, 0o600))
		cut := min(len(whole)/3, 10_000) // the end of a database is spare room
		for _, damaged := range []string{"", string(whole[:cut]), strings.Repeat("?", len(whole))} {
			testfleet.WriteFile(t, path, damaged)
			result := start()
			result.Exits(1, filepath.Dir(path))
			result.Exits(1, "damaged")
			if after, _ := os.ReadFile(path); string(after) != damaged {
				t.Errorf("the damaged %s was overwritten", name)
			}
		}
		testfleet.WriteFile(t, path, string(whole))
	}
}

func TestHubRefusesLooseOrDamagedState(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Set("app/PASSWORD", "value").OK()
	start := func() testfleet.Result { return hub.Run("serve", "--config", hub.ConfigPath) }
	start().Exits(1, "another process is using it")
	hub.Stop()
	expectStateGuarded(t, start, hub.StateDir, "hub.db")

	db := filepath.Join(hub.StateDir, "hub.db")
	testfleet.Must(t, os.Rename(db, db+".away"))
	start().Exits(1, "hub.db is missing")
	testfleet.Must(t, os.Rename(db+".away", db))
	hub.Start()
	hub.Run("ls").Exits(0, "app/PASSWORD")
}

func TestHubRefusesAnEarlierDatabaseThatWasPutBackByHand(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	path := filepath.Join(hub.StateDir, "hub.db")
	hub.Stop()
	earlier, err := os.ReadFile(path)
	testfleet.Must(t, err)
	hub.Start()
	hub.UnlockQuickly()
	hub.Run("invite", "web1").OK()
	hub.Stop()
	testfleet.WriteFile(t, path, string(earlier))
	hub.Run("serve", "--config", hub.ConfigPath).Exits(1, "older than nodes.json")
}

func TestNodeRefusesLooseOrDamagedState(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	node := hub.AddNode("web1", config.Listen, passwordTarget)
	hub.Set("app/PASSWORD", "first", "--wait").OK()
	start := func() testfleet.Result { return node.Run("run") }
	start().Exits(1, "another process is using it")
	node.Stop()
	expectStateGuarded(t, start, node.StateDir,
		"identity/identity.json", "identity/marks", "identity/tls.key", "journal", "targets/password.json")

	// Without its sealing key a node still runs, to say so, and keeps its file.
	testfleet.WriteFile(t, filepath.Join(node.IdentityDir(), "seal.key"), "short")
	node.Start()
	hub.Set("app/PASSWORD", "second", "--wait").Exits(3, "no usable sealing key")
	expectFiles(t, node, "password", "first")
}
