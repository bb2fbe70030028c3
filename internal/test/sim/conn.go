package sim

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"postern/internal/hub/nodeserver"
	"postern/internal/node/dial"
	"postern/internal/wire"
)

// conn hands a node's beats to the hub's Process, as the hub's port does.
type conn struct {
	world   *World
	hub     *hubLife
	open    context.Context
	end     context.CancelFunc
	trusted atomic.Bool
	// answered says that the hub has taken a beat, or has turned one down.
	answered atomic.Bool
}

var errClosed = errors.New("the connection is closed")

// changeLinks changes who can reach whom.
func (w *World) changeLinks(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	close(w.linksChanged)
	w.linksChanged = make(chan struct{})
}

// connect waits until the hub can be reached, so that no test waits out a node's back-off.
func (n *Node) connect(ctx context.Context, _ string, _ wire.Digest) (dial.Conn, error) {
	w := n.world
	for {
		w.mu.Lock()
		if w.life != nil && !n.cut {
			defer w.mu.Unlock()
			n.conn = &conn{world: w, hub: w.life}
			n.conn.open, n.conn.end = context.WithCancel(w.life.ctx)
			return n.conn, nil
		}
		changed := w.linksChanged
		w.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// awaitsConnection reports whether a node that can reach the hub has yet to.
func (w *World) awaitsConnection() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.life != nil && slices.ContainsFunc(w.Nodes, func(n *Node) bool {
		return n.Running() && !n.cut && (n.conn == nil || n.conn.hub != w.life || !n.conn.answered.Load())
	})
}

func (c *conn) Close() error {
	c.end()
	return nil
}

func (c *conn) AfterClose(notice func()) { context.AfterFunc(c.open, notice) }

func (c *conn) Send(ctx context.Context, claim wire.Claim, body []byte) ([]byte, error) {
	if !c.enter() {
		return nil, errClosed
	}
	defer c.hub.busy.Done()
	ctx, sent := context.WithCancel(ctx)
	defer sent()
	defer context.AfterFunc(c.open, sent)()
	answer, err := c.hub.Process(ctx, nodeserver.Arrival{Claim: claim, Body: bytes.NewReader(body), Length: int64(len(body)), Verified: c.verified})
	if c.open.Err() != nil {
		return nil, errClosed
	}
	c.answered.Store(true)
	if answer.Body != nil {
		c.world.stirred.Add(1)
		if c.world.untilLoss.Add(-1) == 0 {
			c.end()
			return nil, errClosed
		}
	}
	if delay := c.world.delay.Load(); delay != nil {
		(*delay)(answer.Body)
	}
	return answer.Body, err
}

// enter keeps the hub from being closed under a request.
func (c *conn) enter() bool {
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	if c.world.life != c.hub || c.open.Err() != nil {
		return false
	}
	c.hub.busy.Add(1)
	return true
}

func (c *conn) verified() nodeserver.Connection {
	if c.trusted.Swap(true) {
		return nil
	}
	return c
}

// Disconnect cuts the node off from the hub. It goes on running.
func (n *Node) Disconnect() {
	n.world.changeLinks(func() {
		if n.conn != nil {
			n.conn.end()
		}
		n.cut, n.conn = true, nil
	})
}

// LoseAnswer has the nth answer from now never reach its node. It returns whether that has happened yet.
func (w *World) LoseAnswer(nth int) (lost func() bool) {
	w.untilLoss.Store(int64(nth))
	return func() bool { return w.untilLoss.Load() <= 0 }
}

// Reconnect undoes Disconnect.
func (n *Node) Reconnect() { n.world.changeLinks(func() { n.cut = false }) }
