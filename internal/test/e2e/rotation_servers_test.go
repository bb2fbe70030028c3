package e2e

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"postern/internal/node/config"
	"postern/internal/test/leakhunt"
	"postern/internal/test/rotationtest"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
	"postern/internal/wire"
)

func exhaustiveRotations() bool { return os.Getenv("POSTERN_EXHAUSTIVE") != "" }

func TestNoLoginFailsWhilePasswordsRotate(t *testing.T) {
	t.Parallel()
	turns, nodes, keepOld, gap := 3, 2, 100*time.Millisecond, 20*time.Millisecond
	if exhaustiveRotations() {
		turns, nodes, keepOld, gap = 100, 20, 500*time.Millisecond, 0
	}
	modes := map[string]config.Mode{
		"postgres": config.Listen, "pgbouncer": config.Dial, "mariadb": config.Dial,
		"mysql": config.Listen, "redis": config.Dial, "valkey": config.Listen,
	}
	for name, start := range testserver.Rotatables {
		if name == "mysql" && !exhaustiveRotations() { // it is slow to start, and the node's own tests have it
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := rotationtest.Start(t, testfleet.StartHub(t), start(t), nodes, keepOld)
			rotator, tap := f.Hub.AddTappedNode("db1", modes[name], rotationtest.Rotator, "--grant", "none")
			awaitCheck(t, f.Hub, rotationtest.Name, wire.Up, "")
			said := f.Hub.Run("rotate", rotationtest.Name, "--dry-run").OK()

			stop := rotationtest.StartClients(t, f.DB, f.Files, gap)
			var retired []rotationtest.Login
			for range turns {
				old := f.InForce()
				f.Rotate()
				f.Expect(f.InForce(), old)
				retired = append(retired, old)
			}
			tally := stop()
			t.Logf("%d rotations, %d nodes, keep_old %s: %d of %d logins failed", turns, nodes, keepOld, len(tally.Failures), tally.Logins)
			for _, failure := range tally.Failures {
				// On a busy machine a client can stall for longer than keep_old, with a password that it read before.
				if !failure.Replaced || failure.Took < keepOld || !testserver.WrongPassword(failure.Err) {
					t.Fatalf("a login failed: %+v", failure)
				}
			}

			logs := f.DB.Logs(t) // Redis keeps its statements only in memory
			f.DB.Restart(t)
			f.Expect(f.InForce(), retired...)

			values := []string{testserver.AdminPassword, f.InForce().Password}
			for _, login := range retired[max(0, len(retired)-4):] {
				values = append(values, login.Password)
			}
			hunt := leakhunt.For(t, values...)
			hunt.Control("a delivered file", f.Nodes[0].File("out/login"))
			if !bytes.Contains(logs, []byte("ALTER ")) && !bytes.Contains(logs, []byte("ACL ")) || !strings.Contains(tap.Transcript(), `"step"`) {
				t.Fatal("the server's log or the tap has missed the steps")
			}
			for _, listing := range []string{"rotations", "status", "audit", "checks", "history app/PASSWORD"} {
				said += f.Hub.Run(strings.Fields(listing)...).Stdout + f.Hub.Run(strings.Fields(listing+" --json")...).Stdout
			}
			hunt.In("the server's log", string(logs))
			hunt.In("what the commands said", said+rotator.Run("status", "--json").OK())
			hunt.In("the traffic inside TLS", tap.Transcript())
			hunt.In("the logs of hub and nodes", f.Hub.Log()+rotator.Log()+f.Nodes[0].Log())
			hunt.InDir(f.Hub.StateDir)
			hunt.InDir(rotator.Dir)
			if f.DB.Redis != nil { // where it has saved its users
				hunt.InDir(f.DB.Dir)
			}
		})
	}
}

func TestARotationEndsByItselfWhenItsServerIsKilled(t *testing.T) {
	t.Parallel()
	for name, start := range testserver.Rotatables {
		if name != "redis" && !exhaustiveRotations() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := rotationtest.Start(t, testfleet.StartHub(t), start(t), 1, 0)
			_, tap := f.Hub.AddTappedNode("db1", config.Dial, rotationtest.Rotator, "--grant", "none")
			awaitCheck(t, f.Hub, rotationtest.Name, wire.Up, "")
			// The proof of a candidate is the attempt that follows its add.
			for _, markers := range [][]string{{`"add"`}, {`"add"`, `"attempts"`}, {`"retire"`}, {`"prove-retired"`}} {
				old, left := f.InForce(), markers
				tap.Lose(func(e testfleet.Exchange) bool {
					if len(left) > 0 && bytes.Contains(e.Response, []byte(left[0])) {
						if left = left[1:]; len(left) == 0 {
							f.DB.Kill()
						}
					}
					return false
				})
				seen := tap.Count()
				f.Hub.Run("rotate", rotationtest.Name).OK()
				testfleet.Eventually(t, func() error {
					for _, e := range tap.Exchanges()[seen:] {
						if bytes.Contains(e.Request, []byte(`"verdict":"down"`)) {
							return nil
						}
					}
					return fmt.Errorf("no step has missed the server at %s", markers)
				})
				tap.Lose(nil)
				f.DB.Restart(t)
				f.Expect(f.InForce())
				if r := f.AwaitIdle(); r.Failure != "" {
					if f.InForce() != old || len(markers) > 1 || markers[0] != `"add"` {
						t.Fatalf("killed at %s: %s", markers, r.Failure)
					}
					f.Rotate() // a turn that has changed nothing gives up
				}
				f.Expect(f.InForce(), old)
			}
		})
	}
}

func TestOnlyANodeThatAllowsItRotates(t *testing.T) {
	t.Parallel()
	f := rotationtest.Start(t, testfleet.StartHub(t), testserver.Rotatables["redis"](t), 1, 0)
	old := f.InForce()
	node := f.Hub.AddNode("db1", config.Dial, allowLoopback, "--grant", "none")
	refused := func(reason string) {
		t.Helper()
		if result := f.Hub.Run("rotate", rotationtest.Name, "--wait"); result.Code == 0 || !strings.Contains(result.Stderr, reason) {
			t.Fatalf("%+v lacks %q", result, reason)
		}
		f.AwaitIdle()
		if f.InForce() != old || bytes.Contains(f.DB.Logs(t), []byte("GETUSER")) {
			t.Fatal("the node has acted")
		}
	}
	refused("allow_rotations")
	node.Reconfigure(allowLoopback + "\nallow_rotations = [\"127.0.0.1:1\"]")
	testfleet.Eventually(t, func() error {
		if said := f.Hub.Run("rotate", rotationtest.Name, "--dry-run").Stderr; !strings.Contains(said, "address not allowed") {
			return fmt.Errorf("the hub has not heard of the reload: %s", said)
		}
		return nil
	})
	refused("add " + f.DB.Address + " to allow_rotations")
	node.Reconfigure(rotationtest.Rotator)
	f.Rotate()
	f.Expect(f.InForce(), old)
}
