package replica

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// streams is a raft.StreamLayer that either accepts or dials. It can hang up on all that it has.
type streams struct {
	address  string
	dial     func(context.Context) (net.Conn, error)
	incoming chan net.Conn
	ctx      context.Context
	cancel   context.CancelFunc

	mu   sync.Mutex
	open map[*stream]bool
}

func newStreams(ctx context.Context, address string, dial func(context.Context) (net.Conn, error)) *streams {
	s := &streams{address: address, dial: dial, incoming: make(chan net.Conn), open: map[*stream]bool{}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// Addr, Network and String give raft the hub's address as the others know it.
func (s *streams) Addr() net.Addr  { return s }
func (s *streams) Network() string { return "tcp" }
func (s *streams) String() string  { return s.address }

func (s *streams) offer(conn net.Conn) {
	tracked := s.track(conn, false)
	select {
	case s.incoming <- tracked:
	case <-s.ctx.Done():
		_ = tracked.Close()
	}
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.incoming:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Dial gives the stream limits of its own if raft sets none.
func (s *streams) Dial(_ raft.ServerAddress, limit time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, quickLimit)
	defer cancel()
	conn, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	return s.track(conn, limit == 0), nil
}

func (s *streams) track(conn net.Conn, byProgress bool) net.Conn {
	tracked := &stream{conn, s, byProgress}
	s.mu.Lock()
	s.open[tracked] = true
	s.mu.Unlock()
	if s.ctx.Err() != nil {
		_ = tracked.Close()
	}
	return tracked
}

func (s *streams) hangUp() {
	s.mu.Lock()
	open := s.open
	s.open = map[*stream]bool{}
	s.mu.Unlock()
	for conn := range open {
		_ = conn.Close()
	}
}

func (s *streams) Close() error {
	s.cancel()
	s.hangUp()
	return nil
}

// stallLimit is how long entries or a snapshot may make no progress while heartbeats still get through.
const stallLimit = 2 * time.Minute

type stream struct {
	net.Conn
	owner      *streams
	byProgress bool
}

func (s *stream) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, 64<<10) {
		if s.byProgress {
			_ = s.SetDeadline(time.Now().Add(stallLimit)) // for the answer too
		}
		n, err := s.Conn.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (s *stream) Close() error {
	s.owner.mu.Lock()
	delete(s.owner.open, s)
	s.owner.mu.Unlock()
	return s.Conn.Close()
}
