package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/localapi"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// awaitRotated waits until every node is online with the newest keys, and no old one is kept.
func awaitRotated(t *testing.T, hub *testfleet.Hub, nodes ...*testfleet.Node) {
	t.Helper()
	testfleet.Eventually(t, func() error {
		for i, node := range hub.Status().Nodes {
			if node.Rotating || node.State != api.Online {
				nodes[i].Poll()
				return fmt.Errorf("%s is %s (%s), rotating: %t", node.Name, node.State, node.Reason, node.Rotating)
			}
		}
		return nil
	})
}

func keptKeys(t *testing.T, hub *testfleet.Hub) int {
	ring, err := testfleet.PortKeys(hub.StateDir)
	testfleet.Must(t, err)
	return ring.Retiring()
}

func TestOfflineNodeCatchesUpWithEveryRotation(t *testing.T) {
	testfleet.BothModes(t, func(t *testing.T, mode config.Mode) {
		hub := testfleet.StartHub(t)
		away, present := hub.AddNode("away", mode, passwordTarget), hub.AddNode("present", mode, passwordTarget)
		hub.Set("app/PASSWORD", "one", "--wait").OK()
		files := []string{"state/identity/sign.key", "state/identity/seal.key", "state/identity/tls.key"}
		before := away.File(files[0]) + away.File(files[1]) + away.File(files[2])
		pins := away.Identity().HubKeys()
		away.Stop()
		token := hub.Run("invite", "late").OK()
		hub.Run("backup", filepath.Join(hub.Dir, "backup")).OK()

		for range 2 {
			for _, command := range []string{"rotate certificate", "rotate transport-key", "rotate approval-key", "node rotate --all"} {
				result := hub.Run(strings.Fields(command)...)
				result.Exits(0, "the old keys stay until then: away\n")
				result.Exits(0, "is now outdated")
			}
		}
		hub.Run("status").Exits(0, "Keys have changed since the last backup")
		hub.NewNode("late", config.Dial, "").Pipe(token, "enroll").Exits(1, "already used")
		hub.Stop()
		hub.Start()
		hub.Unlock()
		hub.Set("app/PASSWORD", "two").OK()
		testfleet.Eventually(t, func() error { return expectCount("old keys", keptKeys(t, hub), 2) })
		present.AwaitFile("password", "two")

		away.Start()
		away.AwaitFile("password", "two")
		awaitRotated(t, hub, away, present)
		testfleet.Eventually(t, func() error { return expectCount("old keys", keptKeys(t, hub), 0) })
		for _, file := range files {
			if strings.Contains(before, away.File(file)) {
				t.Errorf("%s is the old one", file)
			}
		}
		if now := away.Identity().HubKeys(); now.Certificate == pins.Certificate || now.Transport == pins.Transport || now.Approval == pins.Approval || now.Sealing == pins.Sealing {
			t.Errorf("the node still pins one of %v", pins)
		}

		// The cache has moved to the new sealing key.
		hub.Run("node", "rotate", "away").Exits(0, "Every node has the new keys")
		hub.Stop()
		away.Stop()
		testfleet.Must(t, os.Remove(away.Path("password")))
		away.Start()
		away.AwaitFile("password", "two")
	})
}

func expectCount(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%d %s, not %d", got, what, want)
	}
	return nil
}

func TestOnlyTheApprovalKeySteersARotation(t *testing.T) {
	s := standInForListener(t)
	thief, next, nextApproval := wire.NewSigningKey(), wire.NewSigningKey(), wire.NewSigningKey()
	renewTo := func(transport, approval wire.SigningKey) func(wire.Claim, *wire.Reply) {
		return func(_ wire.Claim, reply *wire.Reply) {
			reply.Renewal.Hub = s.id.HubKeys()
			reply.Renewal.Hub.Transport, reply.Renewal.Hub.Approval = transport.Public(), approval.Public()
		}
	}
	expect := func(what string, got, want int) {
		t.Helper()
		if got != want {
			t.Fatalf("%s: status %d, not %d", what, got, want)
		}
	}
	polled := func(key wire.SigningKey) int {
		response, _ := s.post(key, wire.PollRoute, nil)
		return response.StatusCode
	}
	expect("a renewal signed by the transport key", s.answer(s.transport, renewTo(thief, thief)), http.StatusUnauthorized)
	expect("a handover from the transport key", s.answer(thief, renewTo(thief, thief), wire.HandOver(s.transport, thief.Public())), http.StatusUnauthorized)
	expect("the true handover", s.answer(nextApproval, renewTo(next, nextApproval), wire.HandOver(s.approval, nextApproval.Public())), http.StatusNoContent)

	expect("the old transport key, before the new is used", polled(s.transport), http.StatusOK)
	testfleet.Eventually(t, func() error { return expectCount("status", polled(next), http.StatusOK) })
	expect("the old transport key, after", polled(s.transport), http.StatusUnauthorized)
	s.transport = next
	expect("the old approval key", s.answer(s.approval, renewTo(thief, thief)), http.StatusUnauthorized)
}

func TestOldCopyWithOldPassphraseOpensNothingLater(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	node := hub.AddNode("web1", config.Dial, passwordTarget+guarded)
	hub.Set("app/PASSWORD", "one").OK()
	hub.AwaitTarget("web1", "password", wire.Held)
	hub.Run("approve", "--all").OK()
	hub.Set("app/OTHER", "first").OK()
	hub.Set("app/OTHER", "second").OK()
	hub.Stop()
	var oldHeader, oldCiphertext []byte
	hub.EditDB(func(tx store.Tx) error {
		oldHeader = append(oldHeader, tx.In(store.Meta).Get([]byte("vault"))...)
		oldCiphertext = storedCiphertext(tx, "app/OTHER", 1)
		return nil
	})
	hub.Start()
	hub.Unlock()

	phrases := t.TempDir()
	testfleet.WriteFile(t, phrases+"/new", "a new passphrase\n")
	hub.Pipe("not the passphrase", "rotate", "passphrase", "--new-passphrase-file", phrases+"/new").Exits(1, "neither")
	oldRecovery := hub.RecoveryKey
	second := hub.Pipe(testfleet.Passphrase, "rotate", "passphrase", "--new-passphrase-file", phrases+"/new").OK()
	hub.Pipe(second, "rotate", "recovery-key").Exits(1, "that is the recovery key")
	third := hub.Pipe("a new passphrase", "rotate", "recovery-key").OK()
	hub.Set("app/PASSWORD", "later").OK()
	hub.AwaitTarget("web1", "password", wire.Held)
	hub.Run("approve", "--all").OK()
	node.AwaitFile("password", "later")

	hub.Kill()
	expectNotInDB(t, hub, oldCiphertext)
	hub.Start()
	for _, stale := range []string{testfleet.Passphrase, oldRecovery, second} {
		hub.Pipe(stale, "unlock").Exits(1, "neither")
	}
	hub.Pipe(third, "unlock").OK()
	hub.Run("get", "app/OTHER", "--version", "1").Exits(0, "first")
	hub.Run("audit", "verify").OK()

	// The old header has the old master key, which opens none of today's values.
	hub.Stop()
	hub.EditDB(func(tx store.Tx) error { return tx.In(store.Meta).Put([]byte("vault"), oldHeader) })
	hub.Start()
	hub.Unlock()
	hub.Run("get", "app/PASSWORD").Exits(1, "does not decrypt")
}

func storedCiphertext(tx store.Tx, name string, version uint64) []byte {
	return append([]byte{}, tx.In(store.Versions).Bucket(append([]byte(name+"\x00"), wire.Integer(version)...)).Get([]byte("value"))...)
}

func expectNotInDB(t *testing.T, hub *testfleet.Hub, ciphertext []byte) {
	t.Helper()
	files, err := os.ReadDir(hub.StateDir)
	testfleet.Must(t, err)
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(hub.StateDir, file.Name()))
		if testfleet.Must(t, err); len(ciphertext) < 20 || strings.Contains(string(content), string(ciphertext)) {
			t.Errorf("%s still holds the ciphertext", file.Name())
		}
	}
}

func TestPurgeLeavesNoCiphertextAndHistoryIsBounded(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Reconfigure("keep_versions = 3")
	for i := range 5 {
		hub.Set("app/KEPT", fmt.Sprint("value ", i)).OK()
	}
	if history := testfleet.JSON[[]vault.Version](hub, "history", "app/KEPT"); len(history) != 3 || history[0].Number != 3 {
		t.Fatalf("the history is %+v", history)
	}
	hub.Set("app/GONE", "regretted").OK()
	hub.Run("rm", "app/GONE").OK()
	hub.Stop()
	var ciphertext []byte
	hub.EditDB(func(tx store.Tx) error { ciphertext = storedCiphertext(tx, "app/GONE", 1); return nil })
	hub.Start()
	hub.Unlock()

	hub.Run("rm", "app/GONE", "--purge").OK()
	expectNotInDB(t, hub, ciphertext)
	hub.Run("rollback", "app/GONE").Exits(1, "no earlier version")
	hub.Set("app/KEPT", "after").OK()
	hub.Kill()
	hub.Start()
	hub.Unlock()
	hub.Run("get", "app/KEPT").Exits(0, "after")
	hub.Run("audit", "verify").OK()
}

func TestRotationIsNoFailureToPoll(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	node := hub.AddNode("web1", config.Listen, passwordTarget)
	logged := len(hub.Log())
	for _, command := range []string{"rotate certificate", "rotate transport-key", "rotate approval-key", "node rotate web1"} {
		hub.Run(strings.Fields(command)...).OK()
		awaitRotated(t, hub, node)
	}
	if log := hub.Log()[logged:]; strings.Contains(log, "cannot poll") {
		t.Errorf("a false warning: %s", log)
	}
}

// A stand-in hub, since a real node cannot be made to stay away for just so long.
func TestRotationAwaitsANodeThatIsSlowToComeBack(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "admin.sock")
	listener, err := localapi.Listen(t.Context(), socket)
	testfleet.Must(t, err)
	left, mux := sync.OnceValue(time.Now), http.NewServeMux()
	localapi.Handle(mux, api.RotateNodes, func(localapi.Caller, []string) (api.Rotated, error) { return api.Rotated{}, nil })
	localapi.Handle(mux, api.ListNodes, func(localapi.Caller, localapi.None) ([]api.Node, error) {
		return []api.Node{
			{Name: "slow", State: api.Offline, LastSeen: left(), Rotating: time.Since(left()) < 2*time.Second},
			{Name: "gone", State: api.Offline, LastSeen: left().Add(-time.Hour), Rotating: true},
		}, nil
	})
	go func() { _ = localapi.Serve(t.Context(), listener, mux) }() // until the test ends
	testfleet.Command(t, []string{"POSTERN_SOCKET=" + socket}, "", "postern", "node", "rotate", "--all").Exits(0, "until then: gone\n")
}
