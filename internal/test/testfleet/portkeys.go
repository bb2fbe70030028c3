package testfleet

import (
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"

	"postern/internal/durable"
	"postern/internal/hub/portkeys"
	"postern/internal/hub/store"
)

// KeyPair reads the certificate and its key from a node's identity folder, or a hub's state directory.
func KeyPair(dir string) (tls.Certificate, error) {
	if _, err := os.Stat(filepath.Join(dir, store.File)); err != nil {
		return tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	}
	ring, err := PortKeys(dir)
	if err != nil {
		return tls.Certificate{}, err
	}
	current, err := ring.Choose(new(tls.ClientHelloInfo))
	return *current, err
}

// PortKeys reads the keys that a hub has now, also while it runs.
func PortKeys(stateDir string) (ring *portkeys.Ring, err error) {
	for range 5 { // a commit can tear the copy
		if ring, err = portKeysOfCopy(stateDir); err == nil {
			break
		}
	}
	return ring, err
}

func portKeysOfCopy(stateDir string) (*portkeys.Ring, error) {
	content, readErr := os.ReadFile(filepath.Join(stateDir, store.File))
	scratch, err := os.MkdirTemp("", "postern-keys")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	if err := errors.Join(readErr, os.WriteFile(filepath.Join(scratch, store.File), content, 0o600)); err != nil {
		return nil, err
	}
	dir, err := durable.OpenState(durable.OS{}, scratch)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	db, err := store.Open(dir)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	return portkeys.Open(dir, db)
}
