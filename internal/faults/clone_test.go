package faults

import (
	"os"
	"strings"
	"testing"
	"time"

	"postern/internal/hub/api"
	"postern/internal/node/config"
	"postern/internal/testfleet"
)

func TestClonedNodeIsNamedAndNothingSpins(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	node := hub.AddNode("web1", config.Dial, passwordTarget)
	for _, value := range []string{"one", "two"} {
		node.Stop()
		node.Start()
		push(t, value, node)
	}
	if hub.AwaitNode("web1", api.Online).Cloned {
		t.Fatal("restarts were taken for a clone")
	}

	node.Stop()
	clone := hub.NewNode("web1", config.Dial, passwordTarget)
	copyState(t, os.DirFS(node.StateDir), clone.StateDir)
	beats := func() int { return strings.Count(hub.Log(), "msg=beat") }
	before, started := beats(), time.Now()
	node.Start()
	clone.Start()
	awaitStatus(hub, "it is cloned")
	time.Sleep(scale(2*time.Second, time.Minute))
	push(t, "for both", node, clone)

	// A slow machine only lowers the count. A spin would make hundreds a second.
	count, seconds := beats()-before, int(time.Since(started).Seconds())
	if t.Logf("%d beats in %d s", count, seconds); count == 0 || count > 60+5*seconds {
		t.Error("the hub and the clones spin")
	}
	if long {
		clone.Stop()
		time.Sleep(time.Minute)
		if hub.AwaitNode("web1", api.Online).Cloned {
			t.Error("it is still called cloned when the copy has gone")
		}
	}
}
