package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

// tripwire relays TCP between a node and its hub, and kills one of them just
// before a chosen turn of their conversation. It needs no keys, so it outlasts their rotation.
type tripwire struct {
	mu      sync.Mutex
	inbound bool
	turns   int // until the kill; none is due at 0
	victim  *testfleet.Process
	tripped bool
}

func (w *tripwire) relay(t *testing.T, to string) (url string) {
	listener, err := net.Listen("tcp", testfleet.Address())
	testfleet.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	pass := func(from, to net.Conn, inbound bool) {
		_, _ = io.Copy(turnCounter{w, to, inbound}, from)
		to.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", to); err != nil {
				client.Close()
			} else {
				go pass(client, server, true)
				go pass(server, client, false)
			}
		}
	}()
	return "https://" + listener.Addr().String()
}

type turnCounter struct {
	*tripwire
	to      net.Conn
	inbound bool
}

func (c turnCounter) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inbound != c.tripwire.inbound && c.turns > 0 {
		if c.turns--; c.turns == 0 {
			c.victim.Kill()
			c.tripped = true
			return 0, net.ErrClosed
		}
	}
	c.tripwire.inbound = c.inbound
	return c.to.Write(p)
}

// fired disarms the tripwire if the work is done, and reports whether it has killed.
func (w *tripwire) fired(disarm bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if disarm {
		w.turns = 0
	}
	return w.tripped
}

// killAtEveryTurn does a piece of work again and again, with the hub or the node
// killed one turn later each time, until the work ends before the kill. After
// each kill the victim is started again, and the work must finish by itself.
func killAtEveryTurn(t *testing.T, hubConfig string, begin func(hub *testfleet.Hub, round int), finished func(*testfleet.Hub, *testfleet.Node, int) error) {
	testfleet.BothModes(t, func(t *testing.T, mode config.Mode) {
		w, hub := new(tripwire), testfleet.NewHub(t)
		node := hub.NewNode("web1", mode, "")
		if mode == config.Dial {
			hub.URL = w.relay(t, hub.Listen)
		} else {
			node.Advertise = w.relay(t, node.Listen)
		}
		hub.Configure(hubConfig)
		hub.Start()
		hub.Init()
		hub.Set("app/PASSWORD", "0").OK()
		node.Configure(allowLoopback + passwordTarget + testfleet.RawTarget("proof", "app/PROOF"))
		node.Enroll()
		node.Start()
		node.AwaitFile("password", "0")

		round := 0
		for _, victim := range []*testfleet.Process{hub.Process, node.Process} {
			for turn, killed := 1, true; killed; turn++ {
				round++
				w.mu.Lock()
				w.turns, w.victim, w.tripped = turn, victim, false
				w.mu.Unlock()
				begin(hub, round)
				testfleet.Eventually(t, func() error {
					if w.fired(false) {
						return nil
					}
					return finished(hub, node, round)
				})
				if killed = w.fired(true); killed && victim == node.Process {
					node.Start()
				} else if killed {
					hub.Start()
					hub.Pipe(hub.RecoveryKey, "unlock").OK()
				} else if turn < 3 {
					t.Fatalf("the work took only %d turns", turn)
				}
				testfleet.Eventually(t, func() error { return finished(hub, node, round) })
				hub.Set("app/PROOF", fmt.Sprint(round), "--wait").OK()
			}
		}
		hub.Run("audit", "verify").OK()
		t.Log(round, "rounds")
	})
}

func nodeHasNewKeys(hub *testfleet.Hub, node *testfleet.Node, _ int) error {
	detail, err := api.ShowNode.Do(hub.Context(), hub.API, node.Name)
	if err == nil && (detail.Rotating || detail.State != api.Online) {
		err = fmt.Errorf("the node is %s (%s), rotating: %t", detail.State, detail.Reason, detail.Rotating)
	}
	return err
}

// The calls below may meet a hub that was just killed. Whether they took effect or not, the fleet must work.

func TestKillAtEveryTurnOfANodeRotation(t *testing.T) {
	killAtEveryTurn(t, "", func(hub *testfleet.Hub, _ int) { _, _ = api.RotateNodes.Do(hub.Context(), hub.API, nil) }, nodeHasNewKeys)
}

func TestKillAtEveryTurnOfAHubRotation(t *testing.T) {
	killAtEveryTurn(t, "", func(hub *testfleet.Hub, _ int) {
		for _, key := range []api.Key{api.Certificate, api.TransportKey, api.ApprovalKey} {
			_, _ = api.Rotate.Do(hub.Context(), hub.API, api.RotateRequest{Key: key})
		}
	}, nodeHasNewKeys)
}

func TestKillAtEveryTurnOfARollout(t *testing.T) {
	plan := healthPage(t, "web1", func() error { return nil }) + "[[rollout]]\nprefix = \"app/PASSWORD\"\nchecks = [\"web1\"]\n" + noSoak
	killAtEveryTurn(t, plan, func(hub *testfleet.Hub, round int) { hub.Set("app/PASSWORD", fmt.Sprint(round)) },
		func(hub *testfleet.Hub, node *testfleet.Node, _ int) error {
			rollouts, err := api.ListRollouts.Do(hub.Context(), hub.API, api.StatusRequest{})
			if err != nil || len(rollouts) == 1 && rollouts[0].State != api.RolloutDone {
				return fmt.Errorf("the rollout is %+v: %w", rollouts, err)
			}
			if stored, err := api.Get.Do(hub.Context(), hub.API, api.Ref{Name: "app/PASSWORD"}); err != nil || string(stored.Expose()) != node.File("password") {
				return fmt.Errorf("the node has %q, which is not the vault's value: %w", node.File("password"), err)
			}
			return nil
		})
}

// killOnSight runs work, and calls kill as soon as one of the files appears in dir.
func killOnSight(dir, file string, work, kill func()) {
	done := make(chan struct{})
	go func() { work(); close(done) }()
	for {
		if _, err := os.Stat(filepath.Join(dir, file)); err == nil {
			kill()
			<-done
			return
		}
		select {
		case <-done:
			return
		case <-time.After(100 * time.Microsecond):
		}
	}
}

func TestKillWhileTheDatabaseIsRewritten(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	node := hub.AddNode("web1", config.Dial, passwordTarget)
	value := strings.Repeat("v", 1<<20)
	hub.Set("app/LARGE", value).OK()
	for _, file := range []string{".hub.db.scratch", ".hub.db.fresh", ".nodes.json.new"} {
		killOnSight(hub.StateDir, file, func() { hub.Pipe(testfleet.Passphrase, "rotate", "recovery-key") }, hub.Kill)
		hub.Kill()
		hub.Start()
		hub.Unlock()
		if hub.Run("get", "app/LARGE").OK() != value {
			t.Fatalf("killed at %s, the hub lost a value", file)
		}
		hub.Set("app/PASSWORD", file).OK()
		node.AwaitFile("password", file)
	}
}

func TestKillWhileRestoring(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	node := hub.AddNode("web1", config.Listen, passwordTarget)
	hub.Set("app/LARGE", strings.Repeat("v", 1<<20)).OK()
	backup := filepath.Join(t.TempDir(), "hub.age")
	hub.Run("backup", backup).OK()
	for _, file := range []string{".restoring.new", "restoring", "hub.db"} {
		loseMachine(t, hub)
		restore := exec.Command(testfleet.Binary("postern"), "restore", backup, "--config", hub.ConfigPath)
		restore.Stdin = strings.NewReader(hub.RecoveryKey)
		testfleet.Must(t, restore.Start())
		killOnSight(hub.StateDir, file, func() { _ = restore.Wait() }, func() { _ = restore.Process.Kill() })
		if _, err := os.Stat(filepath.Join(hub.StateDir, "restoring")); err == nil {
			hub.Run("serve", "--config", hub.ConfigPath).Exits(1, "was cut short")
		}
		if again := hub.Pipe(hub.RecoveryKey, "restore", backup, "--config", hub.ConfigPath); again.Code != 0 {
			again.Exits(1, "already holds a vault") // the kill came too late
		}
		hub.Start()
		hub.Pipe(hub.RecoveryKey, "unlock").OK()
		hub.Run("confirm", "--yes").OK()
		hub.AwaitNode("web1", api.Online)
	}
	hub.Set("app/PASSWORD", "restored").OK()
	node.AwaitFile("password", "restored")
}
