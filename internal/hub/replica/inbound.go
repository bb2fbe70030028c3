package replica

import (
	"errors"
	"hash"
	"net"

	"github.com/hashicorp/raft"
)

// ServeConn takes a stream that a peer has dialled. The replica closes it.
func (r *Replica) ServeConn(conn net.Conn) { r.transport.accepted.offer(conn) }

func (t *transport) Consumer() <-chan raft.RPC { return t.checked }

// SetHeartbeatHandler ignores a leader whose entries are being refused, so that the unlocked hubs elect another.
func (t *transport) SetHeartbeatHandler(handle func(raft.RPC)) {
	t.NetworkTransport.SetHeartbeatHandler(func(rpc raft.RPC) {
		if err := t.shunned(rpc.Command.(*raft.AppendEntriesRequest)); err != nil {
			rpc.Respond(nil, err)
			return
		}
		handle(rpc)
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
			} else {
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
			return errors.New("that is no snapshot of a hub")
		}
		rpc.Reader = checkSnapshot(t.requiredMACs(snapshotLabel), request, rpc.Reader, func(err error) error { return verdict(request.Term, err) })
	}
	return nil
}

func (t *transport) requiredMACs(label string) []hash.Hash {
	if !t.tagsRequired.Load() {
		return nil
	}
	return t.r.config.Keys.MACs(label)
}
