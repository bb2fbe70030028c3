package pinnedtls

import (
	"context"
	"crypto/tls"
	"net"
	"time"
)

// greeter is a listener whose connections have had their TLS handshake. net/http would make it on the goroutine
// that serves the connection, whose stack would then stay twice as large for as long as a node is connected.
type greeter struct {
	net.Listener
	closed   <-chan struct{}
	close    func()
	arrivals chan arrival
}

type arrival struct {
	conn net.Conn
	err  error
}

// greet takes the connections of listener until it is closed.
func greet(ctx context.Context, listener net.Listener, config *tls.Config) net.Listener {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	g := &greeter{listener, ctx.Done(), cancel, make(chan arrival)}
	go func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				g.pass(arrival{err: err}) // net/http decides whether to go on, and when
				continue
			}
			go g.shakeHands(ctx, tls.Server(conn, config))
		}
	}()
	return g
}

// shakeHands passes on a failed connection too: net/http gets the same error from it, reports that and closes it.
func (g *greeter) shakeHands(ctx context.Context, conn *tls.Conn) {
	_ = conn.SetDeadline(time.Now().Add(readTime))
	_ = conn.HandshakeContext(ctx)
	_ = conn.SetDeadline(time.Time{})
	if !g.pass(arrival{conn: conn}) {
		_ = conn.Close()
	}
}

func (g *greeter) pass(a arrival) (taken bool) {
	select {
	case g.arrivals <- a:
		return true
	case <-g.closed:
		return false
	}
}

// Accept returns a *tls.Conn.
func (g *greeter) Accept() (net.Conn, error) {
	select {
	case a := <-g.arrivals:
		return a.conn, a.err
	case <-g.closed:
		return nil, net.ErrClosed
	}
}

// Close also ends the handshakes that are under way.
func (g *greeter) Close() error {
	g.close()
	return g.Listener.Close()
}
