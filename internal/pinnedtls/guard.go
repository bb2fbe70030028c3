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

// Guard is a listener that limits the number and the life of unauthenticated connections. This package calls a
// connection a stranger until a signed request on it has been verified.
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
	guard := &Guard{TCPListener: tcp, limit: limit, admit: admit, strangers: map[netip.Prefix][]*Peer{}}
	return guard, errors.Join(err, optionErr)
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

// add counts peer as a stranger. Over the limit, it picks a connection to close from the source that has the most.
// Closing the oldest of all would punish distant peers, whose handshakes take longest.
func (g *Guard) add(peer *Peer) (evicted *Peer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	peer.expiry = time.AfterFunc(strangerTime, func() { _ = peer.Close() })
	g.strangers[peer.source] = append(g.strangers[peer.source], peer)
	g.count++
	if g.count <= g.limit {
		return nil
	}
	most := g.strangers[peer.source]
	for _, peers := range g.strangers {
		if len(peers) > len(most) {
			most = peers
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
	peers := g.strangers[peer.source]
	i := slices.Index(peers, peer)
	if i < 0 {
		return
	}
	g.count--
	g.strangers[peer.source] = slices.Delete(peers, i, i+1)
	if len(peers) == 1 {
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
	answered atomic.Bool // it sent a whole ClientHello, unlike a peer that is silent or sends very slowly
	requests atomic.Int32

	mu      sync.Mutex
	closed  bool
	onClose []func()
}

func (p *Peer) Write(b []byte) (int, error) {
	p.answered.Store(true)
	return p.Conn.Write(b)
}

// Close closes the connection and frees its place.
func (p *Peer) Close() error {
	p.guard.release(p)
	p.mu.Lock()
	for _, callback := range p.onClose {
		go callback()
	}
	p.closed, p.onClose = true, nil
	p.mu.Unlock()
	return p.Conn.Close()
}

// AfterClose runs callback, in a goroutine of its own, once the connection has closed.
func (p *Peer) AfterClose(callback func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		go callback()
	} else {
		p.onClose = append(p.onClose, callback)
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

// Limit closes a trusted connection when its age reaches strangerTime plus extra.
func (p *Peer) Limit(extra time.Duration) {
	p.expiry.Reset(time.Until(p.opened.Add(strangerTime + extra)))
}
