package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

// expectEachRowOnce checks the output of `audit --follow --jsonl --after 0`.
func expectEachRowOnce(t *testing.T, follower *testfleet.Process) {
	t.Helper()
	var last uint64
	for line := range strings.Lines(follower.Log()) {
		var row api.AuditEntry
		if json.Unmarshal([]byte(line), &row) != nil {
			continue // stderr
		}
		if last++; row.Seq != last {
			t.Fatalf("row %d stands in the place of %d", row.Seq, last)
		}
	}
	if last == 0 || follower.Exited() {
		t.Errorf("it has ended, or printed nothing: %s", follower.Log())
	}
}

// beginWaiting starts a `set --wait` for which one of two nodes has answered. resume lets the other do so.
func beginWaiting(t *testing.T, hub *testfleet.Hub, begin func(...string) *testfleet.Process) (resume func()) {
	hub.AddNode("quick", config.Listen, passwordTarget)
	slow := hub.AddNode("slow", config.Dial, passwordTarget)
	hub.Set("app/PASSWORD", "one", "--wait").OK()
	slow.Signal(syscall.SIGSTOP)
	waiting := begin("set", "app/PASSWORD", "--generate", "--wait", "--timeout", "2m")
	waiting.AwaitLog("quick/password")
	return func() {
		t.Helper()
		slow.Signal(syscall.SIGCONT)
		if code := waiting.Exit(); code != 0 || strings.Count(waiting.Log(), "/password") != 2 || strings.Count(waiting.Log(), "current") != 2 {
			t.Errorf("exit %d: %s", code, waiting.Log())
		}
	}
}

func TestCommandsCarryOnAcrossAFailover(t *testing.T) {
	t.Parallel()
	hubs := testfleet.StartHubs(t, 3)
	lost, standby := hubs[0], hubs[1]
	remote := overSSH(t, standby)
	begin := func(args ...string) *testfleet.Process {
		return testfleet.Begin(t, remote.env, append([]string{"--host", remote.host}, args...)...)
	}
	follow := []string{"audit", "--follow", "--jsonl", "--after", "0"}
	followers := []*testfleet.Process{begin(follow...), lost.Begin(follow...)}
	home, cookie := signIn(t, standby.UI().Link())
	resume := beginWaiting(t, lost, begin)

	lost.Kill()
	standby.Run("run", "app", "--", "sh", "-c", `test -n "$PASSWORD"`).OK()
	expectFetch(t, http.StatusOK, home, nil, "Cookie", cookie)
	resume()

	lost.Start()
	lost.UnlockQuickly()
	standby.Set("app/LAST", "row").OK()
	for _, follower := range followers {
		follower.AwaitLog("app/LAST")
		expectEachRowOnce(t, follower)
	}

	lost.Kill()
	hubs[2].Kill()
	testfleet.Eventually(t, func() error {
		if _, page := fetch(t, home, nil, "Cookie", cookie); !strings.Contains(page, "it reaches no majority") ||
			!strings.Contains(page, "1 of 3 hubs answer") || !strings.Contains(page, "quick") {
			return fmt.Errorf("the page is %s", page)
		}
		return nil
	})
}

func TestCommandsCarryOnWhenTheOnlyHubRestarts(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	follower := hub.Begin("audit", "--follow", "--jsonl", "--after", "0")
	watcher := hub.Begin("status", "--watch")
	resume := beginWaiting(t, hub, hub.Begin)
	watcher.AwaitLog("The hub is unlocked")
	for _, end := range []func(){hub.Stop, hub.Kill} {
		end()
		watcher.AwaitLog("Waiting for the hub")
		hub.Start()
		hub.UnlockQuickly()
	}
	resume()
	hub.Set("app/LAST", "row").OK()
	follower.AwaitLog("app/LAST")
	expectEachRowOnce(t, follower)
	watcher.AwaitLog("at revision 3")
}
