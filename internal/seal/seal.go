// Package seal is the envelope: the only form in which a secret travels. An
// envelope opens with one node's key, and only for the Use it was made for.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"postern/internal/secret"
	"postern/internal/wire"
)

// Purpose keeps the keys of different kinds of envelope apart.
type Purpose string

// The purposes.
const (
	ForPush   Purpose = "envv-push-v1"
	ForCheck  Purpose = "envv-check-v1"
	ForUpload Purpose = "envv-upload-v1"
	// ForComparison holds digests of values, which are as secret as the values.
	ForComparison Purpose = "postern-compare-v1"
	// ForStep holds the logins for a step of a rotation, and ForMadeValue the value that answers one.
	ForStep      Purpose = "postern-step-v1"
	ForMadeValue Purpose = "postern-made-v1"
	// ForSpool never travels: a node wraps an envelope in it, for a key that only its memory has.
	ForSpool Purpose = "postern-spool-v1"
)

// Use is all that an envelope is bound to, besides its recipient.
type Use struct {
	Purpose     Purpose
	ID, Subject string
	Revision    uint64
	Expiry      wire.Millis
}

func (u Use) additionalData() []byte {
	return wire.Frame([]byte(u.ID), []byte(u.Subject), wire.Integer(u.Revision), wire.Integer(u.Expiry))
}

const (
	keySize   = 32
	nonceSize = 12
	tagSize   = 16
)

// Identity is the private key that opens envelopes.
type Identity struct{ key *ecdh.PrivateKey }

// NewIdentity makes a random key.
func NewIdentity() (*Identity, error) {
	key, err := ecdh.X25519().GenerateKey(rand.Reader)
	return &Identity{key}, err
}

// ParseIdentity undoes Bytes.
func ParseIdentity(raw []byte) (*Identity, error) {
	key, err := ecdh.X25519().NewPrivateKey(raw)
	if err != nil {
		return nil, fmt.Errorf("a sealing key has %d bytes, not %d", keySize, len(raw))
	}
	return &Identity{key}, nil
}

// Bytes returns a copy of the 32 secret bytes.
func (id *Identity) Bytes() []byte { return id.key.Bytes() }

// Recipient returns the key to seal to.
func (id *Identity) Recipient() wire.SealKey { return wire.SealKey(id.key.PublicKey().Bytes()) }

// Seal makes an envelope.
func Seal(to wire.SealKey, use Use, plaintext secret.Value) ([]byte, error) {
	ephemeral, err := NewIdentity()
	if err != nil {
		return nil, err
	}
	nonce := make([]byte, nonceSize)
	rand.Read(nonce)
	return sealWith(ephemeral, nonce, to, use, plaintext)
}

func sealWith(ephemeral *Identity, nonce []byte, to wire.SealKey, use Use, plaintext secret.Value) ([]byte, error) {
	from := ephemeral.Recipient()
	aead, err := ephemeral.deriveCipher(to[:], slices.Concat(from[:], to[:]), use.Purpose)
	if err != nil {
		return nil, fmt.Errorf("seal to an unusable key: %w", err)
	}
	envelope := make([]byte, 0, keySize+nonceSize+plaintext.Len()+tagSize)
	envelope = append(append(envelope, from[:]...), nonce...)
	return aead.Seal(envelope, nonce, plaintext.Expose(), use.additionalData()), nil
}

// ErrUnopenable is an envelope for another key or use, or a damaged one.
var ErrUnopenable = errors.New("the envelope does not open with this sealing key")

// Open returns the plaintext. Whether the expiry has passed is for the caller
// to check, since a cached envelope outlives it.
func (id *Identity) Open(use Use, envelope []byte) (secret.Value, error) {
	if len(envelope) < keySize+nonceSize+tagSize {
		return secret.Value{}, ErrUnopenable
	}
	from, nonce, sealed := envelope[:keySize], envelope[keySize:keySize+nonceSize], envelope[keySize+nonceSize:]
	to := id.Recipient()
	aead, err := id.deriveCipher(from, slices.Concat(from, to[:]), use.Purpose)
	if err != nil {
		return secret.Value{}, ErrUnopenable
	}
	plaintext, err := aead.Open(nil, nonce, sealed, use.additionalData())
	if err != nil {
		return secret.Value{}, ErrUnopenable
	}
	return secret.New(plaintext), nil
}

func (id *Identity) deriveCipher(peer, salt []byte, purpose Purpose) (cipher.AEAD, error) {
	public, err := ecdh.X25519().NewPublicKey(peer)
	if err != nil {
		return nil, err
	}
	shared, err := id.key.ECDH(public)
	if err != nil {
		return nil, err
	}
	defer clear(shared)
	key, err := hkdf.Key(sha256.New, shared, salt, string(purpose), keySize)
	if err != nil {
		return nil, err
	}
	defer clear(key)
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}
