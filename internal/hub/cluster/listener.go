package cluster

import (
	"net"
	"sync"
	"time"
)

// listener is the streams of one kind that members open.
type listener struct {
	kind     Kind
	incoming chan *Conn
	closing  sync.Once
	closed   chan struct{}
}

// Listener accepts a *Conn for each Dial of that kind. There is one for each kind.
func (c *Cluster) Listener(kind Kind) net.Listener { return c.listener(kind) }

func (c *Cluster) listener(kind Kind) *listener {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listeners[kind] == nil {
		c.listeners[kind] = &listener{kind: kind, incoming: make(chan *Conn), closed: make(chan struct{})}
	}
	return c.listeners[kind]
}

func (l *listener) offer(conn *Conn) {
	select {
	case l.incoming <- conn:
		return
	case <-l.closed:
	case <-time.After(greetingTime):
	}
	_ = conn.Close()
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.incoming:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr  { return l }
func (l *listener) Network() string { return Protocol }
func (l *listener) String() string  { return string(l.kind) }

// track keeps the list of the streams that other hubs have open.
func (c *Cluster) track(conn *Conn, open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if open {
		c.conns[conn] = true
	} else {
		delete(c.conns, conn)
	}
}

func (c *Cluster) closeConns(doomed func(*Conn) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.conns {
		if doomed(conn) {
			_ = conn.Close()
		}
	}
}
