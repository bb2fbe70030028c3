// Package secret holds plaintext in a type that cannot be printed, logged or
// marshalled by accident, and that can be cleared.
package secret

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
)

// Value is a secret's bytes. The zero Value is empty. Copies share their
// bytes, so clearing one clears all.
type Value struct {
	// A closure, because fmt follows slices and pointers in unexported fields.
	bytes func() []byte
}

// New takes ownership of b.
func New(b []byte) Value {
	return Value{func() []byte { return b }}
}

// Expose returns the bytes themselves, not a copy.
func (v Value) Expose() []byte {
	if v.bytes == nil {
		return nil
	}
	return v.bytes()
}

// Len is the length in bytes.
func (v Value) Len() int { return len(v.Expose()) }

// Equal compares in a time that depends only on the lengths.
func (v Value) Equal(other Value) bool {
	return subtle.ConstantTimeCompare(v.Expose(), other.Expose()) == 1
}

// Clear overwrites the bytes with zeros.
func (v Value) Clear() { clear(v.Expose()) }

// Format prints a placeholder for every verb.
func (Value) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "[secret]") }

// MarshalText fails, which stops the JSON, TOML and slog encoders alike.
func (Value) MarshalText() ([]byte, error) {
	return nil, errors.New("a secret cannot be marshalled")
}

// Set is values by name.
type Set map[string]Value

// Clear clears every value.
func (s Set) Clear() {
	for _, v := range s {
		v.Clear()
	}
}
