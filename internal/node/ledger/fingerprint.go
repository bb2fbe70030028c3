package ledger

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"io"
	"maps"
	"slices"
	"time"

	"postern/internal/durable"
	"postern/internal/safepath"
	"postern/internal/secret"
	"postern/internal/wire"
)

// File is what the ledger records of a file that Postern wrote, to notice when something else changes it.
type File struct {
	// Digest is zero after a restart, if the target has no cache.
	Digest wire.Digest `json:"digest,omitzero"`
	durable.Access
	// ACLUnknown marks a file that was recorded in the first format, which had no ACLs.
	ACLUnknown bool `json:"acl_unknown,omitempty"`
	// NotAdopted marks a file that replaced one whose access could not be trusted, until its next change.
	NotAdopted bool `json:"not_adopted,omitempty"`
	// Secret is the one that a file of a directory target holds.
	Secret string `json:"secret,omitempty"`
	Before Before `json:"before,omitzero"`
}

// newHash is keyed, so that a digest alone does not help to guess the content.
func (l *Ledger) newHash() hash.Hash { return hmac.New(sha256.New, l.journal.Key[:]) }

// Digest returns the keyed digest of a file's content.
func (l *Ledger) Digest(content secret.Value) wire.Digest {
	hash := l.newHash()
	hash.Write(content.Expose())
	return wire.Digest(hash.Sum(nil))
}

// DigestAll returns the digest of each rendered file, and one of them all.
func (l *Ledger) DigestAll(rendered secret.Set) (each map[string]wire.Digest, all wire.Digest) {
	each, hash := make(map[string]wire.Digest, len(rendered)), l.newHash()
	for _, key := range slices.Sorted(maps.Keys(rendered)) {
		digest := l.Digest(rendered[key])
		each[key] = digest
		hash.Write(wire.Frame([]byte(key), digest[:]))
	}
	return each, wire.Digest(hash.Sum(nil))
}

// Found is a file as it is now.
type Found struct {
	Digest wire.Digest
	durable.Access
	Size     int64
	modified time.Time
}

// Examine reads a file in pieces, since it may be far larger than any value.
func (l *Ledger) Examine(dir *durable.Dir, name string) (Found, error) {
	file, info, err := safepath.OpenIn(dir, name)
	if err != nil {
		return Found{}, err
	}
	defer file.Close()
	access, err := durable.AccessOf(file)
	if err != nil {
		return Found{}, err
	}
	hash, buffer := l.newHash(), make([]byte, min(info.Size()+1, 64<<10))
	defer clear(buffer)
	_, err = io.CopyBuffer(hash, io.LimitReader(file, info.Size()), buffer)
	return Found{wire.Digest(hash.Sum(nil)), access, info.Size(), info.ModTime()}, err
}

// A target without a cache stores nothing that is derived from its content, so after a
// restart the node cannot recognise its file by a digest. It uses a signed time instead: a
// modification time whose digits below the millisecond are a keyed hash of those
// above. Any write replaces it. Where a file system drops those digits, the file
// counts as someone else's, and is copied before it is replaced.

func (l *Ledger) signedTime(at time.Time) time.Time {
	millis := wire.MillisOf(at)
	digest := l.Digest(secret.New(wire.Frame([]byte("postern-hallmark-v1"), wire.Integer(millis))))
	return millis.Time().Add(time.Duration(binary.BigEndian.Uint64(digest[:]) % uint64(time.Millisecond)))
}

func (l *Ledger) hasSignedTime(found Found) bool {
	return found.modified.Equal(l.signedTime(found.modified))
}

// SignTime gives a signed time to a file that already has the content that Postern would write.
func (l *Ledger) SignTime(dir *durable.Dir, name string, found Found) {
	if !l.frozen && !l.hasSignedTime(found) {
		// If this fails, the only harm is one needless copy of the file later.
		_ = dir.SetTimes(name, l.signedTime(found.modified))
	}
}

// isOurs reports whether found is the content that Postern wrote with that digest.
func (l *Ledger) isOurs(found Found, written wire.Digest) bool {
	return found.Digest == written || written == wire.Digest{} && l.hasSignedTime(found)
}

// IsWritten reports whether found is still what Postern wrote.
func (l *Ledger) IsWritten(found Found, written File) bool { return l.isOurs(found, written.Digest) }
