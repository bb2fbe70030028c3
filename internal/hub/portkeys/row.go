package portkeys

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"slices"

	"postern/internal/hub/store"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

const rowName = "port-keys"

// stored is the row. Each list has the current key, and then those that some node may still pin.
type stored struct {
	// Certificates are in PEM, each with its key.
	Certificates [][]byte `json:"certificates"`
	Transports   [][]byte `json:"transport_keys"`
}

// keys is a parsed row.
type keys struct {
	row          []byte
	stored       stored
	certificates []tls.Certificate
	transports   []wire.SigningKey
}

func rowOf(tx store.Tx) []byte { return tx.In(store.Meta).Get([]byte(rowName)) }

func (s stored) write(tx store.Tx) error { return tx.PutJSON(store.Meta, rowName, s) }

func read(tx store.Tx) (*keys, error) {
	k := &keys{row: bytes.Clone(rowOf(tx))}
	err := json.Unmarshal(k.row, &k.stored)
	if len(k.stored.Certificates) == 0 || len(k.stored.Transports) == 0 {
		err = errors.New("it lacks the keys that nodes pin")
	}
	for _, both := range k.stored.Certificates {
		certificate, pairErr := tls.X509KeyPair(both, both)
		k.certificates, err = append(k.certificates, certificate), errors.Join(err, pairErr)
	}
	for _, seed := range k.stored.Transports {
		key, seedErr := wire.SigningKeyFromSeed(seed)
		k.transports, err = append(k.transports, key), errors.Join(err, seedErr)
	}
	if err != nil {
		return nil, store.Damaged(store.Meta, err)
	}
	return k, nil
}

// Check says whether the keys in a database can be used. One of format 1 has none, and passes.
func Check(tx store.Tx) error {
	if rowOf(tx) == nil {
		return nil
	}
	_, err := read(tx)
	return err
}

// RotateCertificate makes a new certificate, and keeps the old one until Retire.
func RotateCertificate(tx store.Tx) error {
	k, readErr := read(tx)
	both, err := pinnedtls.NewCertificate()
	if err = errors.Join(readErr, err); err != nil {
		return err
	}
	k.stored.Certificates = slices.Insert(k.stored.Certificates, 0, both)
	return k.stored.write(tx)
}

// RotateTransport makes a new transport key, and keeps the old one until Retire.
func RotateTransport(tx store.Tx) error {
	k, err := read(tx)
	if err != nil {
		return err
	}
	k.stored.Transports = slices.Insert(k.stored.Transports, 0, wire.NewSigningKey().Seed())
	return k.stored.write(tx)
}
