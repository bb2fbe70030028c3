package testfleet

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"postern/internal/durable"
	"postern/internal/hub/portkeys"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/node/identity"
	"postern/internal/secret"
	"postern/internal/wire"
)

// Must fails the test on any error.
func Must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func openState(t testing.TB, path string) *durable.Dir {
	t.Helper()
	dir, err := durable.OpenState(durable.OS{}, path)
	Must(t, err)
	t.Cleanup(func() { _ = dir.Close() })
	return dir
}

// CopyState copies the state directory of a stopped hub to a new one at path.
func (h *Hub) CopyState(path string) {
	h.t.Helper()
	files, err := os.ReadDir(h.StateDir)
	Must(h.t, err)
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(h.StateDir, file.Name()))
		Must(h.t, err)
		WriteFile(h.t, filepath.Join(path, file.Name()), string(content))
	}
}

// EditDB changes the database of a stopped hub behind its back.
func (h *Hub) EditDB(edit func(store.Tx) error) {
	h.t.Helper()
	db, err := store.Open(openState(h.t, h.StateDir))
	Must(h.t, err)
	Must(h.t, db.Update(edit), db.Close())
}

// Keys reads a stopped hub's signing keys, so that a test can stand in for it.
// Only the approval key takes a secret that the state directory lacks.
func (h *Hub) Keys() (transport, approval wire.SigningKey) {
	h.t.Helper()
	dir := openState(h.t, h.StateDir)
	db, err := store.Open(dir)
	Must(h.t, err)
	defer db.Close()
	ring, ringErr := portkeys.Open(dir, db)
	secrets, vaultErr := vault.Open(db)
	Must(h.t, ringErr, vaultErr)
	Must(h.t, secrets.Unlock(secret.New([]byte(h.RecoveryKey)), func(store.Tx) error { return nil }))
	Must(h.t, secrets.With(func(keys *vault.Keys) (err error) {
		approval, err = wire.SigningKeyFromSeed(keys.Approval.Seed())
		return err
	}))
	return ring.Transport(), approval
}

// IdentityDir is where the node keeps its keys.
func (n *Node) IdentityDir() string { return filepath.Join(n.StateDir, "identity") }

// Identity reads an enrolled node's keys, so that a test can stand in for it.
func (n *Node) Identity() *identity.Identity {
	n.t.Helper()
	id, err := identity.Load(openState(n.t, n.StateDir))
	Must(n.t, err)
	n.t.Cleanup(func() { _ = id.Close() })
	return id
}
