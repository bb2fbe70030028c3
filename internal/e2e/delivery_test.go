package e2e

import (
	"testing"

	"postern/internal/node/config"
	"postern/internal/testfleet"
)

func TestSaveReachesNode(t *testing.T) {
	testfleet.BothModes(t, func(t *testing.T, mode config.Mode) {
		hub := testfleet.StartHub(t)
		node := hub.AddNode("web1", mode, testfleet.RawTarget("password", "app/PASSWORD"))
		for _, value := range []string{"first", "second\x00\xff\n"} {
			hub.Set("app/PASSWORD", value, "--wait").Exits(0, "web1/password  current")
			if got := node.File("password"); got != value {
				t.Fatalf("the file holds %q, not %q", got, value)
			}
		}
	})
}
