package e2e

import (
	"fmt"
	"strings"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

func TestChecksWaitForTheirNodesAfterARestart(t *testing.T) {
	t.Parallel()
	address, _ := countingServer(t)
	hub := testfleet.StartHub(t)
	node := hub.AddNode("db1", config.Dial, allowLoopback)
	testfleet.WriteFile(t, hub.Dir+"/key", hub.RecoveryKey)
	hub.Reconfigure(fmt.Sprintf("passphrase_file = \"key\"\n[[check]]\nname = \"port\"\nkind = \"tcp\"\naddress = %q\nfrom = [\"db1\"]\n", address))
	hub.Run("checks", "run", "port").OK()
	hub.Stop()
	node.Stop()

	hub.Start()
	node.Start()
	hub.Run("checks", "run", "port").OK()
	if shown := hub.Run("checks", "show", "port").OK(); strings.Contains(shown, "no node reachable") {
		t.Errorf("the restart is in the history:\n%s", shown)
	}
}
