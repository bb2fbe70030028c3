package faults

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/secret"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

var (
	seed = flag.Uint64("seed", 1, "picks the victims, moments and damage")

	modes          = []config.Mode{config.Dial, config.Listen}
	passwordTarget = testfleet.RawTarget("password", "app/PASSWORD")
)

func seeded(t *testing.T) *rand.Rand {
	t.Logf("-seed %d", *seed)
	return rand.New(rand.NewPCG(*seed, 0))
}

// scale picks by the form of the tests.
func scale[T any](quick, soak T) T {
	if long {
		return soak
	}
	return quick
}

// shareMachine runs the quick form in parallel. The long form prints times, so it runs alone.
func shareMachine(t *testing.T) {
	if !long {
		t.Parallel()
	}
}

func plain(value string) api.Plain { return api.Plain{Value: secret.New([]byte(value))} }

// set stores one value without the cost of a command.
func set(hub *testfleet.Hub, name, value string) error {
	_, err := api.Set.Do(hub.Context(), hub.API, api.SetRequest{Values: api.Values{name: plain(value)}})
	return err
}

// addBothModes adds a node of each mode, named for it.
func addBothModes(hub *testfleet.Hub, more string) (nodes []*testfleet.Node) {
	for _, mode := range modes {
		nodes = append(nodes, hub.AddNode(string(mode), mode, more))
	}
	return nodes
}

// push changes the password, and returns how long it took to reach the nodes' files.
func push(t *testing.T, value string, nodes ...*testfleet.Node) time.Duration {
	t.Helper()
	started := time.Now()
	testfleet.Must(t, set(nodes[0].Hub, "app/PASSWORD", value))
	for _, node := range nodes {
		for time.Since(started) < 100*time.Millisecond && node.File("password") != value {
			time.Sleep(100 * time.Microsecond) // AwaitFile's pauses would hide the time
		}
		node.AwaitFile("password", value)
	}
	return time.Since(started)
}

// awaitStatus waits until `postern status` says want.
func awaitStatus(hub *testfleet.Hub, want string) {
	hub.Eventually(func() error {
		if result := hub.Run("status"); !strings.Contains(result.Stdout+result.Stderr, want) {
			return fmt.Errorf("status does not say %q:\n%s%s", want, result.Stdout, result.Stderr)
		}
		return nil
	})
}

// auditRows verifies the audit chain, and returns its length.
func auditRows(t *testing.T, hub *testfleet.Hub) int {
	t.Helper()
	head, err := api.VerifyAudit.Do(t.Context(), hub.API, wire.Digest{})
	testfleet.Must(t, err)
	return int(head.Rows)
}

// copyState copies the files of a state directory, with private modes.
func copyState(t *testing.T, from fs.FS, to string) {
	t.Helper()
	testfleet.Must(t, fs.WalkDir(from, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(from, name)
		testfleet.WriteFile(t, filepath.Join(to, name), string(content))
		return err
	}))
}

const allowLoopback = "allow_checks = [\"127.0.0.1\"]\n"

// httpCheck is a [[check]] named "web".
func httpCheck(url, from string) string {
	return fmt.Sprintf("[[check]]\nname = \"web\"\nkind = \"http\"\nurl = %q\nfrom = [%q]\n", url, from)
}

// pushes lands count values on the nodes, over at least the given time.
func pushes(t *testing.T, count int, over time.Duration, nodes ...*testfleet.Node) string {
	t.Helper()
	var times []time.Duration
	for range count {
		time.Sleep(over / time.Duration(count))
		times = append(times, push(t, time.Now().String(), nodes...))
	}
	return spread(times)
}

// startLeanHub starts a hub that has not run Argon2id, whose peak of memory would hide any other.
func startLeanHub(t *testing.T) *testfleet.Hub {
	hub := testfleet.NewHub(t)
	hub.LogLevel = "info"
	hub.Configure("")
	hub.Start()
	hub.Init()
	hub.Stop()
	hub.Start()
	hub.UnlockQuickly()
	return hub
}
