package port_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"postern/internal/hub"
	"postern/internal/hub/port"
	"postern/internal/hub/relay"
	"postern/internal/pinnedtls"
	ht "postern/internal/test/hubtest"
)

var quiet = slog.New(slog.DiscardHandler)

// members is real ports around one Hub, which the test moves among them in place of an election.
type members struct {
	*ht.Hub
	t   *testing.T
	all map[string]*member
	// deposed has the active hub lose its majority without knowing it.
	deposed atomic.Bool
	// dialled says that a member has opened a stream to another.
	dialled atomic.Bool
	resign  func()

	mu      sync.Mutex
	roster  relay.Roster
	changed chan struct{}
}

type member struct {
	*members
	name, url string
	port      *port.Port
	seat      hub.Seat
	streams   net.Listener
	stop      func()
}

// startMembers makes the first active.
func startMembers(t *testing.T, names ...string) *members {
	ms := &members{Hub: ht.Open(t, ""), t: t, all: map[string]*member{}, changed: make(chan struct{}), resign: func() {}}
	listeners := map[string]net.Listener{}
	for _, name := range names {
		listeners[name] = listen(t)
		m := &member{members: ms, name: name, url: "https://" + listeners[name].Addr().String(), streams: listen(t)}
		ms.all[name], ms.roster.Members = m, append(ms.roster.Members, relay.Member{Name: name, URL: m.url})
	}
	for name, m := range ms.all {
		m.port = port.New(&hub.Storage{DB: ms.DB, Keys: ms.Members.Keyring}, &m.seat, m, quiet)
		m.stop = background(t, func(ctx context.Context) error { return m.port.Serve(ctx, listeners[name], pinnedtls.Hubs{}) })
	}
	ms.Members.Tenure = ms
	ms.elect(names[0])
	return ms
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ht.Must(t, err)
	return listener
}

// background runs task until stop, or the end of the test.
func background(t *testing.T, task func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- task(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		ht.Must(t, <-ended)
	})
	t.Cleanup(stop)
	return stop
}

// elect with no name leaves the members without an active one.
func (ms *members) elect(name string) {
	ms.resign()
	ms.resign = func() {}
	ms.announce(func(r *relay.Roster) { r.Active, r.Term = name, r.Term+1 })
	if m := ms.all[name]; m != nil {
		vacate := m.seat.Take(ms.Hub.Hub)
		stop := background(ms.t, func(ctx context.Context) error { return m.port.Reach(ctx, ms.Hub.Hub) })
		ms.resign = func() { stop(); vacate() }
	}
}

func (ms *members) announce(change func(*relay.Roster)) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	change(&ms.roster)
	close(ms.changed)
	ms.changed = make(chan struct{})
}

func (ms *members) Term() uint64 {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return ms.roster.Term
}

func (ms *members) URLs() []string {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return ms.roster.URLs()
}

func (ms *members) Verify(context.Context) error {
	if ms.deposed.Load() {
		return errors.New("no majority")
	}
	return nil
}

func (ms *members) Changed() <-chan struct{} {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return ms.changed
}

func (ms *members) Dial(ctx context.Context, name string) (net.Conn, error) {
	ms.dialled.Store(true)
	return new(net.Dialer).DialContext(ctx, "tcp", ms.all[name].streams.Addr().String())
}

func (m *member) Roster() relay.Roster {
	m.mu.Lock()
	defer m.mu.Unlock()
	roster := m.roster
	roster.Self = m.name
	return roster
}

func (m *member) Listener() net.Listener { return m.streams }
