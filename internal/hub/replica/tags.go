package replica

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"slices"

	"github.com/hashicorp/raft"

	"postern/internal/wire"
)

// A copy of a member's state directory can pose as that member, and so as a leader. An unlocked hub therefore
// tags each entry and snapshot that it stores or sends under the master key, and takes none without a tag.

// Keys is as vault.Custody.
type Keys interface {
	// MACs has the key to tag with first, and is empty while the hub is locked.
	MACs(label string) []hash.Hash
}

const (
	entryLabel    = "postern-log-entry-v1"
	snapshotLabel = "postern-snapshot-v1"
	tagSize       = sha256.Size
)

var errUntagged = errors.New("it refuses changes from a hub that is locked: unlock the active hub")

// RequireTags says whether what lacks a tag is refused. That should begin once the leader is known to be
// unlocked: the first hub to be unlocked must still take what the others wrote while all were locked.
func (r *Replica) RequireTags(required bool) { r.transport.tagsRequired.Store(required) }

func tagOf(mac hash.Hash, entry *raft.Log) []byte {
	mac.Reset()
	mac.Write(wire.Frame(wire.Integer(entry.Index), wire.Integer(entry.Term), []byte{byte(entry.Type)}))
	mac.Write(entry.Data)
	return mac.Sum(nil)
}

func tagEntries(keys Keys, entries []*raft.Log) {
	if len(entries) == 0 {
		return
	}
	if macs := keys.MACs(entryLabel); len(macs) > 0 {
		for _, entry := range entries {
			entry.Extensions = tagOf(macs[0], entry)
		}
	}
}

// checkEntries passes those that change nothing, which a locked leader needs to hand over.
func checkEntries(macs []hash.Hash, entries []*raft.Log) error {
	for _, entry := range entries {
		empty := len(entry.Data) == 0 && (entry.Type == raft.LogNoop || entry.Type == raft.LogCommand)
		tagged := func(mac hash.Hash) bool { return hmac.Equal(tagOf(mac, entry), entry.Extensions) }
		if !empty && len(macs) > 0 && !slices.ContainsFunc(macs, tagged) {
			return errUntagged
		}
	}
	return nil
}

// hashing feeds the request and all that is read from content to macs.
func hashing(macs []hash.Hash, request *raft.InstallSnapshotRequest, content io.Reader) io.Reader {
	for _, mac := range macs {
		mac.Write(wire.Frame(
			wire.Integer(request.LastLogIndex), wire.Integer(request.LastLogTerm), wire.Integer(request.ConfigurationIndex), request.Configuration,
		))
		content = io.TeeReader(content, mac)
	}
	return content
}

// atEnd is a reader that is made only when it is first read.
type atEnd struct {
	make func() (io.Reader, error)
	made io.Reader
}

func (a *atEnd) Read(into []byte) (n int, err error) {
	if a.made == nil {
		if a.made, err = a.make(); err != nil {
			return 0, err
		}
	}
	return a.made.Read(into)
}

// tagSnapshot adds tagSize bytes to content. They are zero if the hub is locked.
func tagSnapshot(keys Keys, request *raft.InstallSnapshotRequest, content io.Reader) io.Reader {
	macs := keys.MACs(snapshotLabel)
	return io.MultiReader(hashing(macs, request, content), &atEnd{make: func() (io.Reader, error) {
		if len(macs) == 0 {
			return bytes.NewReader(make([]byte, tagSize)), nil
		}
		return bytes.NewReader(macs[0].Sum(nil)), nil
	}})
}

// checkSnapshot undoes tagSnapshot. It fails in place of the end, so raft cancels the sink.
func checkSnapshot(macs []hash.Hash, request *raft.InstallSnapshotRequest, tagged io.Reader, verdict func(error) error) io.Reader {
	request.Size -= tagSize
	return io.MultiReader(hashing(macs, request, io.LimitReader(tagged, request.Size)), &atEnd{make: func() (io.Reader, error) {
		tag := make([]byte, tagSize)
		if _, err := io.ReadFull(tagged, tag); err != nil {
			return nil, io.ErrUnexpectedEOF
		}
		if len(macs) > 0 && !slices.ContainsFunc(macs, func(mac hash.Hash) bool { return hmac.Equal(mac.Sum(nil), tag) }) {
			return nil, verdict(errUntagged)
		}
		return bytes.NewReader(nil), verdict(nil)
	}})
}
