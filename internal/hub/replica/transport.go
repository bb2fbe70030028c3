package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"postern/internal/backoff"
	"postern/internal/hub/store"
)

// quickLimit is for a dial, a heartbeat or a vote. A new connection gets through sooner than one that TCP has backed off on.
const quickLimit = 2 * time.Second

// transport is raft's own over the hubs' streams. The embedded one only receives.
type transport struct {
	*raft.NetworkTransport
	r        *Replica
	logger   hclog.Logger
	accepted *streams
	checked  chan raft.RPC
	// started is closed once r.raft is set.
	started chan struct{}

	tagsRequired atomic.Bool
	refusal      trouble
	refusedTerm  atomic.Uint64

	mu     sync.Mutex
	routes map[raft.ServerID]*route
	closed bool
}

// route is the way to one peer. Heartbeats and votes have a connection that nothing large holds up.
type route struct {
	address     raft.ServerAddress
	quick, bulk *raft.NetworkTransport
	bulkStreams *streams
	// heard is under the transport's mu.
	heard heard
}

// heard is a peer's last answer to the leader of a term.
type heard struct {
	term uint64
	// asked is when the request left.
	asked time.Time
	// matched is the last entry that the peer is known to have.
	matched uint64
}

func newTransport(r *Replica, logger hclog.Logger) *transport {
	t := &transport{r: r, logger: logger, checked: make(chan raft.RPC), started: make(chan struct{}), routes: map[raft.ServerID]*route{}}
	t.refusal.log = r.config.Log
	t.accepted = newStreams(r.stopped, r.config.Self.Address, nil)
	t.NetworkTransport = t.over(t.accepted, 0)
	return t
}

func (t *transport) over(s *streams, limit time.Duration) *raft.NetworkTransport {
	return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: s, Timeout: limit, Logger: t.logger, MaxPool: 1, MaxRPCsInFlight: 1, MsgpackUseNewTimeFormat: true,
	})
}

func (t *transport) to(id raft.ServerID, address raft.ServerAddress) *route {
	<-t.started
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.routes[id]
	if known != nil && known.address == address {
		return known
	}
	known.close()
	dial := func(needed int) *streams {
		return newStreams(t.r.stopped, "", func(ctx context.Context) (net.Conn, error) {
			conn, format, err := t.r.config.Dial(ctx, Peer{ID: string(id), Address: string(address)})
			if err == nil && format < needed {
				return nil, errors.Join(fmt.Errorf("it has format %d, and cannot store format %d", format, needed), conn.Close())
			}
			return conn, err
		})
	}
	made := &route{address: address, bulkStreams: dial(store.Format)}
	made.quick, made.bulk = t.over(dial(0), quickLimit), t.over(made.bulkStreams, 0)
	if t.routes[id] = made; t.closed {
		made.close()
	}
	return made
}

func (r *route) close() {
	if r != nil {
		_, _ = r.quick.Close(), r.bulk.Close()
	}
}

func (t *transport) forget(id raft.ServerID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.routes[id].close()
	delete(t.routes, id)
}

func (t *transport) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	_ = t.Close()
	for _, route := range t.routes {
		route.close()
	}
}

func (t *transport) heardFrom(id raft.ServerID) heard {
	t.mu.Lock()
	defer t.mu.Unlock()
	if route := t.routes[id]; route != nil {
		return route.heard
	}
	return heard{}
}

func (t *transport) note(to *route, answer heard) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if before := to.heard; before.term == answer.term {
		answer.matched = max(answer.matched, before.matched)
		if before.asked.After(answer.asked) {
			answer.asked = before.asked
		}
	}
	if answer.term >= to.heard.term {
		to.heard = answer
	}
}

// twice tries again unless time ran out, since a connection that was kept may be from before the peer's restart.
func twice(call func() error) error {
	began := time.Now()
	if err := call(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) >= quickLimit {
		return err
	}
	return call()
}

// persist repeats a call for as long as this hub leads in term. Told of the failures,
// raft would back off to ten seconds, and a peer that is back would wait that long to count.
func (t *transport) persist(id raft.ServerID, term uint64, pause time.Duration, call func() error) error {
	for {
		err := twice(call)
		isPeer := func(p Peer) bool { return p.ID == string(id) }
		if err == nil || !backoff.Sleep(t.r.stopped, pause, nil) || !t.r.Leads() || t.r.Term() != term || !slices.ContainsFunc(t.r.Peers(), isPeer) {
			return err
		}
	}
}

func (t *transport) AppendEntries(
	id raft.ServerID, address raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse,
) error {
	to := t.to(id, address)
	send := func(over *raft.NetworkTransport) error {
		tagEntries(t.r.config.Keys, request.Entries)
		asked := time.Now()
		err := over.AppendEntries(id, address, request, response)
		if err == nil && response.Term <= request.Term {
			answer := heard{term: request.Term, asked: asked}
			if response.Success {
				answer.matched = request.PrevLogEntry + uint64(len(request.Entries))
			}
			t.note(to, answer)
		}
		return err
	}
	if request.PrevLogEntry != 0 || len(request.Entries) > 0 || request.LeaderCommitIndex != 0 {
		return t.persist(id, request.Term, 100*time.Millisecond, func() error {
			err := send(to.bulk)
			if err == nil && !response.Success && !response.NoRetryBackoff && response.Term <= request.Term && response.LastLog <= request.PrevLogEntry {
				return errors.New("it cannot store the entries") // raft would back off, and go back to older ones
			}
			return err
		})
	}
	began := time.Now()
	err := twice(func() error { return send(to.quick) })
	if err != nil && time.Since(began) >= quickLimit {
		to.bulkStreams.hangUp()
	}
	return err
}

// InstallSnapshot sends hub.db as it is now, in place of the content that raft was given.
func (t *transport) InstallSnapshot(
	id raft.ServerID, address raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, _ io.Reader,
) error {
	to := t.to(id, address)
	return t.persist(id, request.Term, time.Second, func() error {
		if time.Since(t.heardFrom(id).asked) > quickLimit {
			return errors.New("it does not answer")
		}
		snapshot, err := t.r.config.DB.Snapshot()
		if err != nil {
			return err
		}
		file, err := snapshot.Copy()
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		request.Size = info.Size() + tagSize
		return to.bulk.InstallSnapshot(id, address, request, response, tagSnapshot(t.r.config.Keys, request, file))
	})
}

func (t *transport) RequestVote(
	id raft.ServerID, address raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse,
) error {
	return twice(func() error { return t.to(id, address).quick.RequestVote(id, address, request, response) })
}

// RequestPreVote asks nobody while the log cannot be written, since this hub would win only to step down.
func (t *transport) RequestPreVote(
	id raft.ServerID, address raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse,
) error {
	if err := t.r.log.failure.recent(); err != nil {
		return err
	}
	return twice(func() error { return t.to(id, address).quick.RequestPreVote(id, address, request, response) })
}

func (t *transport) TimeoutNow(id raft.ServerID, address raft.ServerAddress, request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	return twice(func() error { return t.to(id, address).quick.TimeoutNow(id, address, request, response) })
}

// AppendEntriesPipeline is of no use with one commit under way at a time.
func (t *transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}
