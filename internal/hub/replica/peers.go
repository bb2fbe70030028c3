package replica

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// patience is how long a majority may take to store a small entry.
const patience = 5 * time.Second

var errTimeout = errors.New("no majority answered in time")

// await gives a future a time limit. raft's own covers only the wait to begin.
func await(ctx context.Context, future raft.Future, limit time.Duration) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case err := <-done:
		return err
	case <-timer.C:
		return errTimeout
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p Peer) server() raft.Server {
	return raft.Server{ID: raft.ServerID(p.ID), Address: raft.ServerAddress(p.Address)}
}

// Peers is raft's latest configuration, this replica included.
func (r *Replica) Peers() (peers []Peer) {
	for _, s := range r.raft.GetConfiguration().Configuration().Servers {
		peers = append(peers, Peer{string(s.ID), string(s.Address), s.Suffrage == raft.Voter})
	}
	return peers
}

// Add adds a peer, or gives it its vote. It is for the leader, as are Drop, HandTo and CaughtUp.
func (r *Replica) Add(p Peer) error {
	add, s := r.raft.AddNonvoter, p.server()
	if p.Voter {
		add = r.raft.AddVoter
	}
	return await(r.stopped, add(s.ID, s.Address, 0, patience), patience)
}

// Drop removes a peer.
func (r *Replica) Drop(id string) error {
	defer r.transport.forget(raft.ServerID(id))
	return await(r.stopped, r.raft.RemoveServer(raft.ServerID(id), 0, patience), patience)
}

// HandTo has a peer stand for election, once it has the whole log.
func (r *Replica) HandTo(p Peer) error {
	s := p.server()
	return await(r.stopped, r.raft.LeadershipTransferToServer(s.ID, s.Address), patience)
}

// CaughtUp reports whether a peer answers, and lacks so little that it could take over at once.
func (r *Replica) CaughtUp(id string) bool {
	const nearly = 64
	heard := r.transport.heardFrom(raft.ServerID(id))
	return heard.term == r.Term() && time.Since(heard.asked) < 2*silence && heard.matched > 0 && heard.matched+nearly >= r.raft.LastIndex()
}

// Campaign starts an election at once, as if the leader had asked for it. That skips the pre-vote,
// so it is only for when the leader is known to be gone.
func (r *Replica) Campaign() {
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}
	r.transport.deliver(raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: header}, RespChan: make(chan raft.RPCResponse, 1)})
}

// Leader is the ID of the leader, or "" if none is known.
func (r *Replica) Leader() string {
	_, id := r.raft.LeaderWithID()
	return string(id)
}

// Leads reports whether this replica takes itself for the leader.
func (r *Replica) Leads() bool { return r.raft.State() == raft.Leader }

// Term is raft's.
func (r *Replica) Term() uint64 { return r.raft.CurrentTerm() }

// LastContact is when a leader was last heard from, or a vote was given.
func (r *Replica) LastContact() time.Time { return r.raft.LastContact() }
