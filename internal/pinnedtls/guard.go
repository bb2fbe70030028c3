package pinnedtls

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Guard is a listener that bounds what strangers can hold. A connection is a
// stranger's until a signed request on it has been verified.
type Guard struct {
	*net.TCPListener
	limit int
	admit func(netip.Addr) bool

	mu        sync.Mutex
	strangers map[netip.Prefix][]*Peer // by source, oldest first
	count     int
}

// NewGuard allows limit strangers at once, from the sources that admit passes.
func NewGuard(listener net.Listener, limit int, admit func(netip.Addr) bool) (*Guard, error) {
	tcp, ok := listener.(*net.TCPListener)
	if !ok {
		return nil, fmt.Errorf("%s is not a TCP socket", listener.Addr())
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, err
	}
	// A connection that says nothing waits in the kernel, and costs us nothing.
	var optionErr error
	err = raw.Control(func(fd uintptr) { optionErr = deferAccept(int(fd)) })
	return &Guard{TCPListener: tcp, limit: limit, admit: admit, strangers: map[netip.Prefix][]*Peer{}}, errors.Join(err, optionErr)
}

// Accept returns the next admitted connection, a *Peer.
func (g *Guard) Accept() (net.Conn, error) {
	for {
		conn, err := g.AcceptTCP()
		if err != nil {
			return nil, err
		}
		address := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
		if !g.admit(address) {
			_ = conn.Close()
			continue
		}
		// One IPv6 host commonly has a whole /64 to itself.
		source := netip.PrefixFrom(address, min(address.BitLen(), 64)).Masked()
		peer := &Peer{Conn: conn, guard: g, source: source, opened: time.Now()}
		if evicted := g.add(peer); evicted != nil {
			_ = evicted.Close()
		}
		return peer, nil
	}
}

// add counts peer in. Past the limit it picks a connection to close, from the
// source that holds the most: the oldest overall would be a distant peer's.
func (g *Guard) add(peer *Peer) (evicted *Peer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	peer.expiry = time.AfterFunc(strangerTime, func() { _ = peer.Close() })
	g.strangers[peer.source] = append(g.strangers[peer.source], peer)
	if g.count++; g.count <= g.limit {
		return nil
	}
	most := g.strangers[peer.source]
	for _, held := range g.strangers {
		if len(held) > len(most) {
			most = held
		}
	}
	silent := slices.IndexFunc(most[:len(most)-1], func(p *Peer) bool { return !p.answered.Load() })
	return most[max(silent, 0)]
}

// release stops counting peer as a stranger, and stops its clock.
func (g *Guard) release(peer *Peer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	peer.expiry.Stop()
	held := g.strangers[peer.source]
	i := slices.Index(held, peer)
	if i < 0 {
		return
	}
	g.count--
	if g.strangers[peer.source] = slices.Delete(held, i, i+1); len(held) == 1 {
		delete(g.strangers, peer.source)
	}
}

// Peer is a connection that a Guard accepted.
type Peer struct {
	net.Conn
	guard    *Guard
	source   netip.Prefix
	opened   time.Time
	expiry   *time.Timer
	answered atomic.Bool // it sent a whole ClientHello, which silent and dripping ones do not
	requests atomic.Int32

	mu      sync.Mutex
	closed  bool
	notices []func()
}

func (p *Peer) Write(b []byte) (int, error) {
	p.answered.Store(true)
	return p.Conn.Write(b)
}

// Close closes the connection and frees its place.
func (p *Peer) Close() error {
	p.guard.release(p)
	p.mu.Lock()
	for _, notice := range p.notices {
		go notice()
	}
	p.closed, p.notices = true, nil
	p.mu.Unlock()
	return p.Conn.Close()
}

// AfterClose runs notice, in a goroutine of its own, once the connection has closed.
func (p *Peer) AfterClose(notice func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		go notice()
	} else {
		p.notices = append(p.notices, notice)
	}
}

// IsTrusted reports whether Trust has been called.
func (p *Peer) IsTrusted() bool { return p.requests.Load() > 0 }

// Trust records a verified request, and lifts the limits on strangers. It
// reports whether this was the connection's first.
func (p *Peer) Trust() (first bool) {
	if p.requests.Add(1) > 1 {
		return false
	}
	p.guard.release(p)
	return true
}

// Limit closes a trusted connection once it is older than a stranger's may be,
// plus extra.
func (p *Peer) Limit(extra time.Duration) {
	p.expiry.Reset(time.Until(p.opened.Add(strangerTime + extra)))
}
