package portkeys

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"postern/internal/durable"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// Format 1 has the certificates in these files, and the transport keys in the registry's. So do its backups.
const (
	keyFile         = "tls.key"
	certificateFile = "tls.crt"
	retiringPrefix  = "tls-retiring-"
)

// Open gives a database without keys those of format 1's files, or else new ones.
// It writes nothing to one that has keys. It must come before registry.Open.
func Open(dir *durable.Dir, db *store.DB) (*Ring, error) {
	var hasKeys, hadNodes bool
	err := db.View(func(tx store.Tx) error {
		hasKeys, hadNodes = rowOf(tx) != nil, tx.In(store.Nodes).Sequence() > 0
		return nil
	})
	if err == nil && !hasKeys {
		err = create(dir, db, hadNodes)
	}
	if err != nil {
		return nil, err
	}
	r := &Ring{db: db}
	err = db.View(func(tx store.Tx) error {
		k, err := read(tx)
		r.last.Store(k)
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, removeFiles(dir)
}

// create makes no new key where a node may pin one that is lost.
func create(dir *durable.Dir, db *store.DB, hadNodes bool) (err error) {
	var first stored
	first.Certificates, err = readCertificates(dir)
	if errors.Is(err, fs.ErrNotExist) && !hadNodes {
		first.Certificates = make([][]byte, 1)
		first.Certificates[0], err = pinnedtls.NewCertificate()
	}
	if err != nil {
		return withRemedy(err, "nodes pin this certificate, so put back a copy of the file")
	}
	first.Transports, err = readTransports(dir)
	if errors.Is(err, fs.ErrNotExist) && !hadNodes {
		first.Transports, err = [][]byte{wire.NewSigningKey().Seed()}, nil
	}
	if err != nil {
		return withRemedy(err, "it holds the transport key, so put back a copy made after that key was last rotated")
	}
	return db.Update(first.write)
}

func withRemedy(err error, remedy string) error {
	if errors.Is(err, durable.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s, or restore a backup", err, remedy)
	}
	return err
}

func readCertificates(dir *durable.Dir) (certificates [][]byte, _ error) {
	files, err := dir.Names()
	if err != nil {
		return nil, err
	}
	retiring := slices.DeleteFunc(files, func(name string) bool { return !strings.HasPrefix(name, retiringPrefix) })
	for _, name := range append([]string{keyFile}, retiring...) {
		both, err := dir.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if _, err := tls.X509KeyPair(both, both); err != nil {
			return nil, fmt.Errorf("%s is %w: %w", dir.Path(name), durable.ErrDamaged, err)
		}
		certificates = append(certificates, both)
	}
	return certificates, nil
}

func readTransports(dir *durable.Dir) ([][]byte, error) {
	var file struct {
		Current  []byte   `json:"transport_key"`
		Retiring [][]byte `json:"retiring_transport_keys"`
	}
	if err := dir.ReadJSON(registry.File, registry.FileVersion, &file); err != nil {
		return nil, err
	}
	seeds := append([][]byte{file.Current}, file.Retiring...)
	for _, seed := range seeds {
		if _, err := wire.SigningKeyFromSeed(seed); err != nil {
			return nil, fmt.Errorf("%s is %w: %w", dir.Path(registry.File), durable.ErrDamaged, err)
		}
	}
	return seeds, nil
}

// removeFiles runs at each start, since a crash may have come right after the commit.
func removeFiles(dir *durable.Dir) error {
	files, err := dir.Names()
	for _, name := range files {
		if name == keyFile || name == certificateFile || strings.HasPrefix(name, retiringPrefix) {
			err = errors.Join(err, dir.Remove(name), dir.Sync())
		}
	}
	return err
}
