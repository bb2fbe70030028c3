package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

func TestOneHubGrowsToThreeAndShrinksAgain(t *testing.T) {
	t.Parallel()
	hubs := testfleet.NewHubs(t, 3)
	for _, hub := range hubs {
		hub.Start()
	}
	first := hubs[0]
	first.Run("hub", "invite", "hub2").Exits(1, "no vault")
	first.Init()
	first.Run("hub", "ls").Exits(0, "This hub is alone")
	first.Run("hub", "transfer").Exits(1, "the only hub")
	hubs[1].Pipe("not a token", "hub", "join").Exits(1, "token")
	hubs[1].Pipe(first.Run("invite", "web9").OK(), "hub", "join").Exits(1, "is for a node")
	node := first.AddNode("web1", config.Dial, passwordTarget)
	first.Set("app/PASSWORD", "one", "--wait").OK()

	hubs.Join()
	hubs[2].Pipe(first.Run("hub", "invite", "hub4").OK(), "hub", "join").Exits(1, "already a member")
	first.Run("hub", "remove", "hub4").Exits(0, "Withdrew the token")
	hubs[2].Set("app/PASSWORD", "two", "--wait").OK()
	// The active hub is removed from a standby, and then one removes itself.
	hubs[1].Run("hub", "remove", "hub1").Exits(0, "Removed hub1")
	first.Run("ls").Exits(1, "has been removed")
	first.Eventually(func() error {
		if stale := first.Status().Stale; stale == nil || !stale.Erased {
			return fmt.Errorf("the removed hub says %+v", stale)
		}
		return nil
	})
	first.Stop()
	first.Start()
	first.Run("status").Exits(0, "has erased its copy")
	first.Run("init").Exits(1, "was removed from its fleet")
	first.Run("hub", "ls").Exits(0, "it has been removed")
	first.Pipe(first.RecoveryKey, "unlock").Exits(1, "has been removed")
	hubs[1].Run("hub", "ls").Exits(0, "none may fail")
	hubs[2].Run("hub", "remove", "hub3").Exits(0, "Removed hub3")
	hubs[1].Run("hub", "ls").Exits(0, "This hub is alone")
	hubs[1].Set("app/PASSWORD", "three", "--wait").OK()
	node.AwaitFile("password", "three")

	// What is restored on an erased hub is not erased in its turn.
	backup := first.Dir + "/hub.age"
	hubs[1].Run("backup", backup).OK()
	first.Stop()
	first.Pipe(first.RecoveryKey, "restore", backup, "--config", first.ConfigPath).OK()
	first.Start()
	first.Pipe(first.RecoveryKey, "unlock").OK()
	first.Run("get", "app/PASSWORD").Exits(0, "three")
}

func TestRestartingEachHubInTurnLocksNothing(t *testing.T) {
	t.Parallel()
	hubs, phrase := testfleet.StartHubs(t, 3), filepath.Join(t.TempDir(), "phrase")
	testfleet.WriteFile(t, phrase, hubs[0].RecoveryKey)
	hubs[0].AddNode("web1", config.Listen, passwordTarget)
	for _, hub := range hubs {
		hub.Configure(fmt.Sprintf("passphrase_file = %q", phrase))
		hub.Stop()
		hubs.Without(hub)[0].Set("app/PASSWORD", "without "+hub.Name, "--wait").OK()
		hub.Start()
		hub.Set("app/PASSWORD", "with "+hub.Name, "--wait").OK()
		awaitRow(t, hub, "hub unlock "+hub.Name)
		hubs.AwaitAll()
	}
}

func TestHubsAreListedWithTheNodesThatShutThemOut(t *testing.T) {
	t.Parallel()
	hubs := testfleet.StartHubs(t, 3)
	node := hubs[0].AddNode("web1", config.Listen, "")
	hostOf := func(hub *testfleet.Hub) string { return strings.Split(hub.Listen, ":")[0] }
	node.HubAddresses = tomlList("127.0.0.1", hostOf(hubs[0]), hostOf(hubs[1]))
	node.Reconfigure("")
	hubs.AwaitListed(hubs[2], func(m api.HubMember) bool { return m.ShutOutBy != nil })
	if listing := hubs[1].Run("hub", "ls").OK(); strings.Count(listing, "hub_addresses") != 1 ||
		!strings.Contains(listing, "hub3 is not in the hub_addresses of web1") {
		t.Error(listing)
	}
	hubs[1].Run("status").Exits(0, "some need attention")
}
