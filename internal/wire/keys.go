package wire

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// NodeID names one enrolment. Unlike a node's name, it is never reused.
type NodeID string

// IDOf derives a node's id from the key it enrols with.
func IDOf(key VerifyKey) NodeID {
	sum := sha256.Sum256(Frame([]byte("postern-node-id-v1"), key[:]))
	return NodeID(hex.EncodeToString(sum[:16]))
}

// SigningKey is an Ed25519 private key.
type SigningKey struct{ key ed25519.PrivateKey }

// NewSigningKey makes a random key.
func NewSigningKey() SigningKey {
	var seed [ed25519.SeedSize]byte
	rand.Read(seed[:])
	defer clear(seed[:])
	return SigningKey{ed25519.NewKeyFromSeed(seed[:])}
}

// SigningKeyFromSeed undoes Seed.
func SigningKeyFromSeed(seed []byte) (SigningKey, error) {
	if len(seed) != ed25519.SeedSize {
		return SigningKey{}, fmt.Errorf("a signing key has %d bytes, not %d", ed25519.SeedSize, len(seed))
	}
	return SigningKey{ed25519.NewKeyFromSeed(seed)}, nil
}

// Seed returns a copy of the key's 32 secret bytes.
func (k SigningKey) Seed() []byte { return k.key.Seed() }

// Public returns the key that verifies k's signatures.
func (k SigningKey) Public() VerifyKey { return VerifyKey(k.key[ed25519.SeedSize:]) }

// Clear overwrites the key.
func (k SigningKey) Clear() { clear(k.key) }

func (k SigningKey) sign(message []byte) []byte { return ed25519.Sign(k.key, message) }

// VerifyKey is an Ed25519 public key. In text it is hex.
type VerifyKey [ed25519.PublicKeySize]byte

func (k VerifyKey) verify(message, signature []byte) bool {
	return ed25519.Verify(k[:], message, signature)
}

func (k VerifyKey) MarshalText() ([]byte, error)     { return hex.AppendEncode(nil, k[:]), nil }
func (k *VerifyKey) UnmarshalText(text []byte) error { return decodeHex(k[:], text) }

// SealKey is the X25519 public key that envelopes are sealed to. In text it is hex.
type SealKey [32]byte

func (k SealKey) MarshalText() ([]byte, error)     { return hex.AppendEncode(nil, k[:]), nil }
func (k *SealKey) UnmarshalText(text []byte) error { return decodeHex(k[:], text) }

// Digest is a SHA-256 hash or HMAC. In text it is hex.
type Digest [sha256.Size]byte

func (d Digest) String() string                   { return hex.EncodeToString(d[:]) }
func (d Digest) MarshalText() ([]byte, error)     { return hex.AppendEncode(nil, d[:]), nil }
func (d *Digest) UnmarshalText(text []byte) error { return decodeHex(d[:], text) }

func decodeHex(into, text []byte) error {
	if len(text) != 2*len(into) {
		return fmt.Errorf("want %d hex digits, got %d", 2*len(into), len(text))
	}
	_, err := hex.Decode(into, text)
	return err
}
