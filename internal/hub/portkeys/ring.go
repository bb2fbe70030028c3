// Package portkeys keeps the two keys that a hub uses even while it is locked: the certificate
// that nodes pin, and the transport key that signs polls. Neither makes a node act.
//
// They are one row of hub.db. A Ring looks at that row at each use, so a standby
// follows a rotation however it arrives.
package portkeys

import (
	"bytes"
	"crypto/tls"
	"slices"
	"sync/atomic"

	"postern/internal/hub/store"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// Ring is safe for concurrent use.
type Ring struct {
	db   *store.DB
	last atomic.Pointer[keys]
}

// present gives the last keys that it could read, if the database has closed or is damaged.
func (r *Ring) present() *keys {
	found := r.last.Load()
	_ = r.db.View(func(tx store.Tx) error {
		if bytes.Equal(rowOf(tx), found.row) {
			return nil
		}
		changed, err := read(tx)
		if err == nil {
			found = changed
			r.last.Store(changed)
		}
		return err
	})
	return found
}

// Pin is of the current certificate.
func (r *Ring) Pin() wire.Digest { return pinnedtls.Pin(r.present().certificates[0]) }

// Public is Pin and the public half of Transport, from one look at the row.
func (r *Ring) Public() wire.HubKeys {
	k := r.present()
	return wire.HubKeys{Certificate: pinnedtls.Pin(k.certificates[0]), Transport: k.transports[0].Public()}
}

// Choose gives a client the certificate that it pins, or else the current one.
func (r *Ring) Choose(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	all := r.present().certificates
	pinned := slices.IndexFunc(all, func(c tls.Certificate) bool { return pinnedtls.AsksFor(hello, c) })
	return &all[max(pinned, 0)], nil
}

// Transport is the current key that signs polls.
func (r *Ring) Transport() wire.SigningKey { return r.present().transports[0] }

// TransportFor is the key with this public half if it is still kept, and else
// the current one. After refusals it goes round the newer keys too: a restored
// hub may not know that the node has moved on.
func (r *Ring) TransportFor(pinned wire.VerifyKey, refusals int) wire.SigningKey {
	all := r.present().transports
	age := max(0, slices.IndexFunc(all, func(key wire.SigningKey) bool { return key.Public() == pinned }))
	return all[age-refusals%(age+1)]
}

// Retiring is how many earlier certificates and transport keys are kept.
func (r *Ring) Retiring() int {
	k := r.present()
	return len(k.certificates) + len(k.transports) - 2
}

// Retire deletes the earlier keys that no node pins.
func (r *Ring) Retire(certificates map[wire.Digest]bool, transports map[wire.VerifyKey]bool) error {
	stillPinned := func(k *keys) (kept stored, isFewer bool) {
		for i, certificate := range k.certificates {
			if i == 0 || certificates[pinnedtls.Pin(certificate)] {
				kept.Certificates = append(kept.Certificates, k.stored.Certificates[i])
			}
		}
		for i, key := range k.transports {
			if i == 0 || transports[key.Public()] {
				kept.Transports = append(kept.Transports, key.Seed())
			}
		}
		return kept, len(kept.Certificates) < len(k.certificates) || len(kept.Transports) < len(k.transports)
	}
	if _, isFewer := stillPinned(r.present()); !isFewer {
		return nil
	}
	return r.db.Update(func(tx store.Tx) error {
		k, err := read(tx)
		if err != nil {
			return err
		}
		kept, _ := stillPinned(k)
		return kept.write(tx)
	})
}
