package portkeys_test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/durable"
	"postern/internal/hub/portkeys"
	"postern/internal/hub/store"
	"postern/internal/pinnedtls"
	ht "postern/internal/test/hubtest"
	"postern/internal/wire"
)

func openState(t *testing.T) (*durable.Dir, *store.DB) {
	dir, err := durable.OpenState(durable.OS{}, filepath.Join(t.TempDir(), "state"))
	ht.Must(t, err)
	db, err := store.Open(dir)
	ht.Must(t, err)
	t.Cleanup(func() { ht.Must(t, db.Close(), dir.Close()) })
	return dir, db
}

// writeFormat1 leaves the files of a hub that has had a node.
func writeFormat1(t *testing.T, dir *durable.Dir, db *store.DB) (pin wire.Digest, current, retiring wire.SigningKey) {
	certificate, certificateErr := pinnedtls.EnsureCertificate(dir)
	old, oldErr := pinnedtls.NewCertificate()
	current, retiring = wire.NewSigningKey(), wire.NewSigningKey()
	registry := map[string]any{"version": 1, "transport_key": current.Seed(), "retiring_transport_keys": [][]byte{retiring.Seed()}}
	ht.Must(t, certificateErr, oldErr, dir.WriteFile("tls-retiring-old", old), dir.WriteJSON("nodes.json", registry),
		db.Update(func(tx store.Tx) error { return tx.In(store.Nodes).SetSequence(1) }))
	return pinnedtls.Pin(certificate), current, retiring
}

func TestTheKeysOfFormat1MoveIntoTheDatabase(t *testing.T) {
	dir, db := openState(t)
	pin, current, retiring := writeFormat1(t, dir, db)
	for range 2 {
		ring, err := portkeys.Open(dir, db)
		ht.Must(t, err)
		if ring.Pin() != pin || ring.Transport().Public() != current.Public() || ring.Retiring() != 2 ||
			ring.TransportFor(retiring.Public(), 0).Public() != retiring.Public() {
			t.Errorf("the keys have changed, or %d old ones are kept", ring.Retiring())
		}
		for _, name := range []string{"tls.key", "tls.crt", "tls-retiring-old"} {
			if _, err := dir.Stat(name); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s is still there", name)
			}
		}
		// What a crash before the removal leaves must not win over the database.
		ht.Must(t, ht.ErrOf(pinnedtls.EnsureCertificate(dir)))
	}
}

func TestNoKeyThatANodeMayPinIsMadeAnew(t *testing.T) {
	for _, name := range []string{"tls.key", "nodes.json"} {
		dir, db := openState(t)
		writeFormat1(t, dir, db)
		for _, harm := range []func() error{
			func() error { return dir.WriteFile(name, []byte("damaged")) },
			func() error { return dir.Remove(name) },
		} {
			ht.Must(t, harm())
			_, err := portkeys.Open(dir, db)
			if err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "restore a backup") {
				t.Errorf("without a good %s: %v", name, err)
			}
		}
	}
}

func TestARingFollowsWritesThatAreReplayed(t *testing.T) {
	activeDir, activeDB := openState(t)
	standbyDir, standbyDB := openState(t)
	active, activeErr := portkeys.Open(activeDir, activeDB)
	standby, standbyErr := portkeys.Open(standbyDir, standbyDB)
	ht.Must(t, activeErr, standbyErr)
	first := active.Pin()
	ht.Must(t, activeDB.Update(portkeys.RotateCertificate), activeDB.Update(portkeys.RotateTransport))
	replay := func(retiring int) {
		t.Helper()
		ht.Must(t, activeDB.View(func(from store.Tx) error {
			row := store.Write{Bucket: store.Meta, Op: store.Put, Key: []byte("port-keys")}
			row.Value = from.In(store.Meta).Get(row.Key)
			return standbyDB.Update(func(to store.Tx) error { return to.Replay([]store.Write{row}) })
		}))
		if standby.Pin() == first || standby.Pin() != active.Pin() || standby.Transport().Public() != active.Transport().Public() ||
			standby.Retiring() != retiring {
			t.Errorf("the standby has other keys, or keeps %d old ones and not %d", standby.Retiring(), retiring)
		}
	}
	replay(2)
	ht.Must(t, active.Retire(map[wire.Digest]bool{first: true}, nil))
	replay(1)
	ht.Must(t, active.Retire(nil, nil))
	replay(0)
}
