package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/rotationtest"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
	"postern/internal/wire"
)

func reconfigureAll(hubs testfleet.Hubs, more string) {
	for _, hub := range hubs {
		hub.Reconfigure(more)
	}
}

// failovers are the two ways in which another hub takes over. Each returns it.
var failovers = map[string]func(testfleet.Hubs) *testfleet.Hub{
	"transfer": func(hubs testfleet.Hubs) *testfleet.Hub {
		hubs[0].Run("hub", "transfer").OK()
		return hubs.Active()
	},
	"kill": func(hubs testfleet.Hubs) *testfleet.Hub {
		hubs[0].Kill()
		return hubs.Without(hubs[0]).Active()
	},
}

func eachFailover(t *testing.T, test func(t *testing.T, hubs testfleet.Hubs, failOver func() *testfleet.Hub)) {
	t.Parallel()
	for name, failOver := range failovers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hubs := testfleet.StartHubs(t, 3)
			test(t, hubs, func() *testfleet.Hub { return failOver(hubs) })
		})
	}
}

func TestRolloutsApprovalsAndUploadsSurviveAFailover(t *testing.T) {
	eachFailover(t, func(t *testing.T, hubs testfleet.Hubs, failOver func() *testfleet.Hub) {
		hub := hubs[0]
		hub.Set("app/PASSWORD", "one").OK()
		canary, rest := hub.AddNode("web1", config.Dial, passwordTarget), hub.AddNode("web2", config.Listen, passwordTarget)
		vault := hub.AddNode("db1", config.Dial, testfleet.RawTarget("key", "db/KEY")+guarded, "--grant", "db")
		canary.AwaitFile("password", "one")
		rest.AwaitFile("password", "one")
		reconfigureAll(hubs, followIssuers+"[[rollout]]\nprefix = \"app\"\nwaves = [1]\n"+noSoak)
		issuer := startIssuer(t, hub, "issuer", "first")

		hub.Set("db/KEY", "approved").OK()
		hub.AwaitTarget("db1", "key", wire.Held)
		vault.Stop()
		hub.Run("approve", "--all").OK()
		canary.Signal(syscall.SIGSTOP)
		hub.Set("app/PASSWORD", "two").OK()
		awaitRollout(t, hub, api.RolloutRunning, "applying")

		hub = failOver()
		hub.AwaitNode("web2", api.Online)
		hub.AwaitTarget("web2", "password", api.Staged)
		canary.Signal(syscall.SIGCONT)
		rest.AwaitFile("password", "two")
		awaitRollout(t, hub, api.RolloutDone, "")
		vault.Start()
		vault.AwaitFile("key", "approved")
		testfleet.WriteFile(t, issuer.Path("live/cert"), "renewed")
		awaitValue(hub, "site/cert", "renewed")
		if history := testfleet.JSON[[]api.Version](hub, "history", "site/cert"); len(history) != 2 {
			t.Errorf("the upload has %d versions", len(history))
		}
		if registry, err := os.ReadFile(filepath.Join(hub.StateDir, "nodes.json")); !strings.Contains(string(registry), "issuer") {
			t.Errorf("nodes.json has %q: %v", registry, err)
		}
	})
}

func TestAFailoverAddsNoAlertBackupOrRemoval(t *testing.T) {
	eachFailover(t, func(t *testing.T, hubs testfleet.Hubs, failOver func() *testfleet.Hub) {
		hub, hook, backups := hubs[0], newWebhook(t, "json"), filepath.Join(t.TempDir(), "backups")
		node := hub.AddNode("web1", config.Dial, allowLoopback, "--grant", "app", "--ephemeral", "1m", "--label", "role=ci")
		hub.AddNode("web2", config.Listen, allowLoopback)
		reconfigureAll(hubs, "alert_after = 1\nbackup_delay = \"100ms\"\n"+
			"backup_command = "+tomlList("sh", "-c", `cat > /dev/null && echo made >> "$0"`, backups)+"\n"+hook.TOML+
			healthPage(t, "web1", func() error { return os.ErrClosed })+healthPage(t, "web2", func() error { return nil }))
		hook.await("firing outage check web1")
		hub.Run("checks", "mute", "web2", "--for", "1h").OK()
		// backUp sets a secret, and waits until the hub has noted a backup with it.
		backUp := func(name string) (made int) {
			stored := testfleet.JSON[api.Edited](hub, "set", name, "--generate")
			hub.Eventually(func() error {
				rows := testfleet.JSON[[]api.AuditEntry](hub, "audit")
				set := slices.IndexFunc(rows, func(row api.AuditEntry) bool { return strings.Contains(row.Describe(), name) })
				begun := slices.IndexFunc(rows[set:], func(row api.AuditEntry) bool { return row.Action == "backup" })
				if begun < 0 || hub.Status().Backup.Last.Before(rows[set+begun].Time) {
					return fmt.Errorf("revision %d has no backup", stored.Revision)
				}
				return nil
			})
			text, _ := os.ReadFile(backups)
			return strings.Count(string(text), "made")
		}
		before := backUp("app/BAD")
		hook.setBroken(true) // so that one alert is still in the outbox
		node.Reconfigure(allowLoopback + testfleet.RawTarget("bad", "app/BAD") + "validate = [\"false\", \"{file}\"]\n")
		hub.Eventually(func() error {
			if hub.Status().FailingWebhooks == nil {
				return errors.New("no alert waits")
			}
			return nil
		})

		node.Signal(syscall.SIGSTOP) // so that it is slow to come back
		hub = failOver()
		hub.Run("node", "rm", "role=ci", "--offline").Exits(0, "Nothing changed")
		node.Signal(syscall.SIGCONT)
		hook.setBroken(false)
		hook.await("firing attention apply web1/bad")
		hub.Run("checks", "run", "web1").Exits(4, "down")
		hub.Run("checks").Exits(0, "muted")
		if after := backUp("app/AFTER"); after != before+1 {
			t.Errorf("one change has made %d backups", after-before)
		}
		if got := hook.notices(); len(got) != 2 {
			t.Errorf("the webhook got %q", got)
		}
		if shown := hub.Run("checks", "show", "web1").OK(); strings.Contains(shown, "no node reachable") {
			t.Errorf("the failover is in the history:\n%s", shown)
		}
	})
}

func TestARotationSurvivesAFailover(t *testing.T) {
	eachFailover(t, func(t *testing.T, hubs testfleet.Hubs, failOver func() *testfleet.Hub) {
		f := rotationtest.Start(t, hubs[0], testserver.Rotatables["redis"](t), 2, 0)
		text, err := os.ReadFile(hubs[0].ConfigPath)
		testfleet.Must(t, err)
		reconfigureAll(hubs[1:], string(text[strings.Index(string(text), "[[check]]"):]))
		f.Hub.AddNode("db1", config.Dial, rotationtest.Rotator, "--grant", "none")
		awaitCheck(t, f.Hub, rotationtest.Name, wire.Up, "")
		old := f.InForce()

		f.Nodes[1].Signal(syscall.SIGSTOP) // so that the turn stays half way
		waiting := hubs[1].Begin("rotate", rotationtest.Name, "--wait")
		f.Hub.Eventually(func() error {
			if login, err := rotationtest.ReadLogin(f.Files[0]); err != nil || login == old {
				return fmt.Errorf("web1 has no new password: %w", err)
			}
			return nil
		})
		f.Hub = failOver()
		f.Hub.AwaitNode("db1", api.Online)
		f.Expect(old)
		f.Nodes[1].Signal(syscall.SIGCONT)
		if code := waiting.Exit(); code != 0 {
			t.Fatalf("exit %d: %s", code, waiting.Log())
		}
		f.Expect(f.InForce(), old)
		if history := testfleet.JSON[[]api.Version](f.Hub, "history", "app/PASSWORD"); len(history) != 2 {
			t.Errorf("one turn has left %d versions", len(history))
		}
	})
}

func TestTheHistoryOfACheckSurvivesACrash(t *testing.T) {
	t.Parallel()
	hubs := testfleet.StartHubs(t, 3)
	node := hubs[0].AddNode("web1", config.Dial, allowLoopback)
	reconfigureAll(hubs, healthPage(t, "web1", func() error { return os.ErrClosed }))
	hubs[0].Run("checks", "run", "web1").Exits(4, "down")
	node.Kill() // so that no later result can stand in for it
	// A locked standby shows what its own copy has.
	hubs[2].Stop()
	hubs[2].Start()
	hubs[2].Eventually(func() error {
		if checks := hubs[2].Status().Checks; len(checks) != 1 || checks[0].Verdict != wire.Down {
			return fmt.Errorf("it has %+v", checks)
		}
		return nil
	})
	hubs[0].Kill()
	hubs[1].Run("checks", "show", "web1").Exits(0, "down")
}
