package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

func TestConfirmRepeatsTheRevocationsOfTheOldHub(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.AddNode("stolen", config.Dial, "").Stop()
	backup, oldNodes := filepath.Join(t.TempDir(), "hub.age"), filepath.Join(t.TempDir(), "nodes.json")
	hub.Run("backup", backup).OK()
	hub.Run("node", "revoke", "stolen").OK()
	hub.Run("status").Exits(0, "has lost a right since the last backup")
	restore := func() testfleet.Result {
		return hub.Pipe(hub.RecoveryKey, "restore", backup, "--config", hub.ConfigPath)
	}

	hub.Stop()
	restore().Exits(1, "leave nodes.json")
	testfleet.Must(t, os.Link(filepath.Join(hub.StateDir, "nodes.json"), oldNodes), os.Remove(filepath.Join(hub.StateDir, "hub.db")))
	restore().OK()
	hub.Start()
	hub.Run("confirm", "--yes").Exits(0, "Revoked again, as on the old hub: stolen")

	loseMachine(t, hub)
	restore().OK()
	hub.Start()
	hub.Run("confirm", "--nodes", backup).Exits(1, "damaged")
	hub.Run("confirm", "--yes", "--nodes", oldNodes).Exits(0, "Revoked again, as on the old hub: stolen")
}

func TestARecoveredHubThatWasBehindLearnsOfARevocation(t *testing.T) {
	t.Parallel()
	hubs := testfleet.NewHubs(t, 3)
	for _, hub := range hubs {
		hub.Start()
	}
	hubs[0].Init()
	hubs[0].AddNode("stolen", config.Dial, "").Stop() // before the others join, so that each has it
	hubs.Join()
	active := hubs.Active()
	standbys := hubs.Without(active)
	behind := standbys[0]
	behind.Stop()
	active.Run("node", "revoke", "stolen").OK()
	active.Kill()
	standbys[1].Kill()

	behind.Start()
	behind.Unlock()
	behind.Run("hub", "recover", "--yes").OK()
	behind.Run("confirm", "--yes", "--nodes", filepath.Join(active.StateDir, "nodes.json")).Exits(0, "Revoked again, as on the old hub: stolen")
}

func TestATokenForAHubIsListedAndNoNodeTakesIt(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	token := hub.Run("hub", "invite", "hub2").OK()
	hub.NewNode("web1", config.Dial, "").Pipe(token, "enroll").Exits(1, "that token is for a hub")
	hub.Run("hub", "ls").Exits(0, "A token for hub2 is open")
	hub.Run("hub", "remove", "hub2").OK()
	if listed := hub.Run("hub", "ls").OK(); strings.Contains(listed, "hub2") {
		t.Errorf("the cancelled token is still listed: %s", listed)
	}
}
