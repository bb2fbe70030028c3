package vault

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"strings"

	"postern/internal/hub/store"
	"postern/internal/secret"
	"postern/internal/wire"
)

// Fingerprint is the same for equal values. It is keyed, and none is stored for a version that the
// vault keeps, so that a copy of the database does not tell which secrets are equal.
type Fingerprint [16]byte

const (
	fingerprintKeyLabel = "postern-fingerprint-key-v1"
	// fingerprintRow is, in the meta table, the encrypted key. It outlasts a change of master key, as fingerprints must.
	fingerprintRow = "fingerprint-key"
)

func (k *Keys) putFingerprintKey(tx store.Tx, fingerprinting secret.Value) error {
	defer fingerprinting.Clear()
	return tx.In(store.Meta).Put([]byte(fingerprintRow), k.Encrypt(fingerprintKeyLabel, fingerprinting, nil))
}

func (k *Keys) fingerprintKey(tx store.Tx) (secret.Value, error) {
	fingerprinting, err := k.Decrypt(fingerprintKeyLabel, tx.In(store.Meta).Get([]byte(fingerprintRow)), nil)
	if err != nil {
		return fingerprinting, store.Damaged(store.Meta, errors.New("the key for fingerprints does not decrypt"))
	}
	return fingerprinting, nil
}

// prepare stores what a new vault lacks, or one of an earlier release, and only its keys can make.
func (k *Keys) prepare(tx store.Tx) (err error) {
	if tx.In(store.Meta).Get([]byte(fingerprintRow)) == nil {
		err = k.putFingerprintKey(tx, secret.New(random(keySize)))
	}
	return errors.Join(err, k.noteEarlierCertificates(tx))
}

// Fingerprinter is valid while its keys and its transaction are. The caller clears it.
type Fingerprinter struct {
	tx   store.Tx
	keys *Keys
	key  secret.Value
}

// Fingerprinter returns one for tx.
func (k *Keys) Fingerprinter(tx store.Tx) (Fingerprinter, error) {
	fingerprinting, err := k.fingerprintKey(tx)
	return Fingerprinter{tx, k, fingerprinting}, err
}

// Clear forgets the key.
func (f Fingerprinter) Clear() { f.key.Clear() }

func (f Fingerprinter) of(value []byte) Fingerprint {
	mac := hmac.New(sha256.New, f.key.Expose())
	mac.Write(value)
	return Fingerprint(mac.Sum(nil))
}

// OfVersion decrypts v. One that is damaged is equal only to itself.
func (f Fingerprinter) OfVersion(v Version) Fingerprint {
	value, err := f.keys.Read(f.tx, v)
	defer value.Clear()
	if err != nil {
		return f.of(binding(v))
	}
	return f.of(value.Expose())
}

// ValueRef stands for a value without holding it: a name, a zero byte, and then
// either a version's number or the fingerprint of a candidate, which is not stored.
type ValueRef string

// RefTo stands for a version.
func RefTo(name string, number uint64) ValueRef { return ValueRef(versionKey(name, number)) }

// RefOf stands for a candidate value of name.
func (k *Keys) RefOf(tx store.Tx, name string, candidate secret.Value) (ValueRef, error) {
	f, err := k.Fingerprinter(tx)
	defer f.Clear()
	fingerprint := f.of(candidate.Expose())
	return ValueRef(name + "\x00" + string(fingerprint[:])), err
}

// Name is the secret's.
func (r ValueRef) Name() string {
	name, _, _ := strings.Cut(string(r), "\x00")
	return name
}

func (r ValueRef) tail() []byte { return []byte(r[min(len(r), len(r.Name())+1):]) }

// number is 0 for a candidate.
func (r ValueRef) number() uint64 { return wire.Number(r.tail()) }

// Resolve returns the version if the vault keeps it, and else the fingerprint that is left of the value, if any is.
func (r ValueRef) Resolve(tx store.Tx) (v Version, left Fingerprint, kept bool) {
	if tail := r.tail(); len(tail) == len(left) {
		return v, Fingerprint(tail), false
	}
	if v, err := Find(tx, r.Name(), r.number()); err == nil && !v.Removed {
		return v, left, true
	}
	return v, decodeTrace(tx.In(store.Traces).Get([]byte(r))).fingerprint, false
}
