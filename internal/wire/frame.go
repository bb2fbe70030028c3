// Package wire is everything that hub and node must agree on: framing,
// signatures, replay marks, messages and limits. It does no networking.
// docs/protocol*.md are its specification; start reading at request.go.
package wire

import (
	"encoding/binary"
	"errors"

	"golang.org/x/crypto/cryptobyte"
)

// Frame puts a 4-byte length before each field, so that no two lists of fields
// have the same bytes. It allocates once, so it leaves no copies of a secret in memory.
func Frame(fields ...[]byte) []byte {
	size := 0
	for _, field := range fields {
		size += 4 + len(field)
	}
	framed := make([]byte, 0, size)
	for _, field := range fields {
		framed = append(binary.BigEndian.AppendUint32(framed, uint32(len(field))), field...)
	}
	return framed
}

// Integer encodes n as a field of 8 bytes.
func Integer[N ~int64 | ~uint64](n N) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(n))
}

var errFrame = errors.New("malformed frame")

// Unframe undoes Frame. The fields point into framed.
func Unframe(framed []byte) ([][]byte, error) {
	fields := make([][]byte, 0, 9) // enough for the rows that are read most
	for rest := cryptobyte.String(framed); !rest.Empty(); {
		var size uint32
		var field []byte
		if len(fields) == maxFields || !rest.ReadUint32(&size) || !rest.ReadBytes(&field, int(size)) {
			return nil, errFrame
		}
		fields = append(fields, field[:size:size])
	}
	return fields, nil
}

// UnframeExactly is Unframe for a frame that must have count fields.
func UnframeExactly(framed []byte, count int) ([][]byte, error) {
	fields, err := Unframe(framed)
	if err != nil || len(fields) != count {
		return nil, errFrame
	}
	return fields, nil
}

// Number undoes Integer. A field of another length is 0.
func Number(field []byte) uint64 {
	if len(field) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64(field)
}
