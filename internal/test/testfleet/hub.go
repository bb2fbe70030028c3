package testfleet

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/localapi"
	"postern/internal/wire"
)

// Passphrase is every test vault's.
const Passphrase = "correct horse battery"

// Address returns a loopback address that no other test uses. Connections to
// it come from 127.0.0.1.
func Address() string {
	return fmt.Sprintf("127.%d.%d.%d:%d", 1+rand.N(250), rand.N(250), 1+rand.N(250), 20000+rand.N(10000))
}

// WriteFile writes a private file, and makes its folder.
func WriteFile(t testing.TB, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// Hub is a hub in a temporary folder.
type Hub struct {
	*Process
	// Name is that of a member of Hubs.
	Name                              string
	Dir, StateDir, ConfigPath, Socket string
	// Listen is where the hub listens, and URL what invites say. Configure writes both.
	Listen, URL string
	LogLevel    string
	RecoveryKey string
	// API calls the hub without the cost of a command.
	API *localapi.Client
}

// NewHub prepares a hub, and does not start it.
func NewHub(t testing.TB) *Hub {
	dir := t.TempDir()
	h := &Hub{
		Dir: dir, StateDir: filepath.Join(dir, "state"), ConfigPath: filepath.Join(dir, "hub.toml"),
		Socket: filepath.Join(dir, "admin.sock"), Listen: Address(), LogLevel: "debug",
	}
	h.URL = "https://" + h.Listen
	h.Process = newProcess(t, filepath.Join(dir, "hub.log"), "postern", "serve", "--config", h.ConfigPath)
	h.API = localapi.NewClient(func(ctx context.Context) (net.Conn, error) { return localapi.Dial(ctx, h.Socket) })
	t.Cleanup(h.API.Close)
	h.Configure("")
	return h
}

// StartHub starts a hub with an unlocked vault.
func StartHub(t testing.TB) *Hub {
	t.Helper()
	h := NewHub(t)
	h.Start()
	h.Init()
	return h
}

// Configure writes hub.toml with more after the usual keys.
func (h *Hub) Configure(more string) {
	WriteFile(h.t, h.ConfigPath, fmt.Sprintf("url = %q\nlisten = %q\nstate_dir = %q\nadmin_socket = %q\nlog_level = %q\n%s\n",
		h.URL, h.Listen, h.StateDir, h.Socket, h.LogLevel, more))
}

// Reconfigure is Configure and a reload.
func (h *Hub) Reconfigure(more string) {
	h.t.Helper()
	h.Configure(more)
	h.Run("reload").OK()
}

// Start starts the hub, locked, and waits until it answers.
func (h *Hub) Start() {
	h.t.Helper()
	h.API.Close()
	h.start(func() error {
		_, err := api.State.Do(context.Background(), h.API, localapi.None{})
		return err
	})
}

// Init makes the vault.
func (h *Hub) Init() {
	h.t.Helper()
	h.RecoveryKey = strings.TrimSpace(h.Pipe(Passphrase, "init").OK())
}

// Unlock unlocks the vault.
func (h *Hub) Unlock() {
	h.t.Helper()
	h.Pipe(Passphrase, "unlock").OK()
}

// Run runs a postern command against the hub.
func (h *Hub) Run(args ...string) Result {
	h.t.Helper()
	return h.Pipe("", args...)
}

// Pipe is Run with something on stdin.
func (h *Hub) Pipe(stdin string, args ...string) Result {
	h.t.Helper()
	return run(h.t, []string{"POSTERN_SOCKET=" + h.Socket}, stdin, "postern", args...)
}

// Set stores exactly value, and takes more flags of `postern set`.
func (h *Hub) Set(name, value string, flags ...string) Result {
	h.t.Helper()
	return h.Pipe(value, append([]string{"set", name, "--file", "-"}, flags...)...)
}

// JSON runs a command with --json, and decodes its result.
func JSON[T any](h *Hub, args ...string) (result T) {
	h.t.Helper()
	if err := json.Unmarshal([]byte(h.Run(append(args, "--json")...).OK()), &result); err != nil {
		h.t.Fatal(err)
	}
	return result
}

// Status is `postern status`.
func (h *Hub) Status() api.Status {
	h.t.Helper()
	status, err := api.GetStatus.Do(context.Background(), h.API, api.StatusRequest{RolloutSecrets: true})
	if err != nil {
		h.t.Fatal(err)
	}
	return status
}

// AwaitTarget waits until the hub sees a target in the given state.
func (h *Hub) AwaitTarget(node, target string, state wire.TargetState) (found api.Target) {
	h.t.Helper()
	Eventually(h.t, func() error {
		for _, n := range h.Status().Nodes {
			for _, t := range n.Targets {
				if n.Name == node && t.Name == target {
					found = t
				}
			}
		}
		if found.State != state {
			return fmt.Errorf("%s/%s is %q (%s), not %q", node, target, found.State, found.Reason, state)
		}
		return nil
	})
	return found
}

// AwaitNode waits until the hub sees a node in the given state. A node is online
// a moment before its first report is stored, so Online waits for that too.
func (h *Hub) AwaitNode(node string, state api.NodeState) (found api.Node) {
	h.t.Helper()
	Eventually(h.t, func() error {
		detail, err := api.ShowNode.Do(context.Background(), h.API, node)
		if found = detail.Node; err == nil && found.State != state {
			err = fmt.Errorf("%s is %s (%s), not %s", node, found.State, found.Reason, state)
		} else if err == nil && state == api.Online && found.Host == (wire.Host{}) {
			err = fmt.Errorf("the hub has no report of %s", node)
		}
		return err
	})
	return found
}
