package probe

import (
	"net"
	"sync/atomic"
	"time"
)

// readBudget is how much a server may say, a TLS handshake included. Only an
// HTTP body is given more.
const readBudget = 128 << 10

var errTooMuch = down("the server sent too much")

// boundedConn is a connection that a driver cannot keep past the attempt's
// deadline or read without end.
type boundedConn struct {
	net.Conn
	budget  atomic.Int64
	failure atomic.Pointer[error]
}

// bound takes ownership of conn.
func bound(conn net.Conn, deadline time.Time) (*boundedConn, error) {
	if err := conn.SetDeadline(deadline); err != nil {
		_ = conn.Close()
		return nil, err
	}
	c := &boundedConn{Conn: conn}
	c.budget.Store(readBudget)
	return c, nil
}

func (c *boundedConn) Read(p []byte) (int, error) {
	left := c.budget.Load()
	if left <= 0 {
		return 0, c.note(errTooMuch)
	}
	n, err := c.Conn.Read(p[:min(int64(len(p)), left)])
	c.budget.Add(-int64(n))
	return n, c.note(err)
}

func (c *boundedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, c.note(err)
}

// note keeps the first error, which some drivers replace with a vaguer one.
func (c *boundedConn) note(err error) error {
	if err != nil {
		c.failure.CompareAndSwap(nil, new(err))
	}
	return err
}

// Drivers clear deadlines as they go, so these do nothing.

func (*boundedConn) SetDeadline(time.Time) error      { return nil }
func (*boundedConn) SetReadDeadline(time.Time) error  { return nil }
func (*boundedConn) SetWriteDeadline(time.Time) error { return nil }
