package replica

import (
	"errors"
	"hash"
	"io"
	"net"
	"slices"

	"github.com/hashicorp/raft"
)

// ServeConn takes a stream that a peer has dialled. The replica closes it.
func (r *Replica) ServeConn(conn net.Conn) { r.transport.accepted.offer(conn) }

func (t *transport) Consumer() <-chan raft.RPC { return t.checked }

// SetHeartbeatHandler ignores a leader whose entries are being refused, so that the unlocked hubs elect another.
func (t *transport) SetHeartbeatHandler(handle func(raft.RPC)) {
	t.NetworkTransport.SetHeartbeatHandler(func(rpc raft.RPC) {
		request := rpc.Command.(*raft.AppendEntriesRequest)
		switch err := t.shunned(request); {
		case err != nil:
			rpc.Respond(nil, err)
		case request.Term == t.r.Term() && t.r.raft.State() == raft.Follower:
			handle(rpc)
		default:
			t.deliver(rpc) // handle would change the term or the role beside raft's own loop
		}
	})
}

func (t *transport) shunned(request *raft.AppendEntriesRequest) error {
	if request.Term != t.refusedTerm.Load() {
		return nil
	}
	return t.refusal.recent()
}

func (t *transport) receive() {
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			if err := t.check(&rpc); err != nil {
				rpc.Respond(nil, err)
			} else if !t.skipKnown(rpc) {
				t.deliver(rpc)
			}
		case <-t.r.stopped.Done():
			return
		}
	}
}

func (t *transport) deliver(rpc raft.RPC) {
	select {
	case t.checked <- rpc:
	case <-t.r.stopped.Done():
	}
}

func (t *transport) check(rpc *raft.RPC) error {
	verdict := func(term uint64, err error) error {
		t.refusedTerm.Store(term)
		return t.refusal.note(err)
	}
	switch request := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		if len(request.Entries) > 0 {
			return verdict(request.Term, checkEntries(t.requiredMACs(entryLabel), request.Entries))
		}
	case *raft.InstallSnapshotRequest:
		// An empty one would pass for this hub's own, and move it on without the data.
		if request.Size <= tagSize || request.SnapshotVersion != raft.SnapshotVersionMax {
			return errors.New("that is not a snapshot of a hub")
		}
		rpc.Reader = checkSnapshot(t.requiredMACs(snapshotLabel), request, rpc.Reader, func(err error) error { return verdict(request.Term, err) })
	}
	return nil
}

// skipKnown deals with what a leader sends again because an answer was lost, and reports whether nothing is left of it.
// raft would look for entries that have been trimmed, and panic if a snapshot takes it back to before them.
func (t *transport) skipKnown(rpc raft.RPC) bool {
	switch request := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		var first raft.Log
		if trimmed := t.r.log.trimmed.Load(); request.PrevLogEntry >= trimmed || t.r.log.GetLog(trimmed, &first) != nil {
			return false
		}
		// All up to there is committed, so every leader has it too.
		request.PrevLogEntry, request.PrevLogTerm = first.Index, first.Term
		request.Entries = slices.DeleteFunc(request.Entries, func(entry *raft.Log) bool { return entry.Index <= first.Index })
		if len(request.Entries) == 0 {
			request.LeaderCommitIndex = 0
		}
	case *raft.InstallSnapshotRequest:
		if term := t.r.Term(); request.LastLogIndex <= t.r.raft.AppliedIndex() {
			_, err := io.Copy(io.Discard, rpc.Reader)
			rpc.Respond(&raft.InstallSnapshotResponse{Term: term, Success: request.Term >= term}, err)
			return true
		}
	}
	return false
}

func (t *transport) requiredMACs(label string) []hash.Hash {
	if !t.tagsRequired.Load() {
		return nil
	}
	return t.r.config.Keys.MACs(label)
}
