// Package auditfile is an archive of the audit log: a line of JSON that says which
// rows follow, and then a line for each. A row keeps the bytes that were hashed,
// so the chain can be checked with no hub.
package auditfile

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strconv"

	"postern/internal/wire"
)

const version = 1

// Header is the first line.
type Header struct {
	Version int `json:"postern_audit_archive"`
	// After is the row before the first, and Previous its hash. Both are zero at the start of the log.
	After    uint64      `json:"after"`
	Previous wire.Digest `json:"previous,omitzero"`
	// Through is the last row.
	Through uint64 `json:"through"`
}

// RowHash is the hash of a row's JSON in its place in the chain. Row 1 has no previous hash.
func RowHash(previous wire.Digest, seq uint64, row []byte) wire.Digest {
	before := previous[:]
	if seq == 1 {
		before = nil
	}
	return sha256.Sum256(wire.Frame([]byte("postern-audit-v1"), before, wire.Integer(seq), row))
}

// Line returns the first line of an archive.
func (h Header) Line() ([]byte, error) {
	h.Version = version
	line, err := json.Marshal(h)
	return append(line, '\n'), err
}

// AppendRow adds a row's line: its JSON, with its number and hash as the first two fields.
func AppendRow(to []byte, seq uint64, hash, row []byte) []byte {
	to = strconv.AppendUint(append(to, `{"seq":`...), seq, 10)
	to = hex.AppendEncode(append(to, `,"hash":"`...), hash)
	to = append(to, `",`...)
	to = append(to, row[min(1, len(row)):]...)
	return append(to, '\n')
}
