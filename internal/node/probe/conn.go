package probe

import (
	"bufio"
	"bytes"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// readBudget is how many bytes a server may send, a TLS handshake included. Only an
// HTTP body is given more.
const readBudget = 128 << 10

// openingSize is how many of a server's first bytes are needed to tell its protocol.
const openingSize = 16

var errTooMuch = down("the server sent too much")

// boundedConn is a connection that a driver cannot keep past the attempt's
// deadline or read without end.
type boundedConn struct {
	net.Conn
	reader *bufio.Reader
	opened time.Time
	budget atomic.Int64
	// opening is the first few bytes that the server sent.
	opening atomic.Pointer[string]
	// beganTLS is whether a TLS handshake record was sent.
	beganTLS atomic.Bool
	// writes counts the calls of Write that sent at least one byte.
	writes atomic.Int64
	// alwaysReset makes Close reset the connection even after the server has sent something.
	alwaysReset atomic.Bool
	// tap, if set, gets a copy of what is read.
	tap *bytes.Buffer
	// failure is the first error of a read or a write.
	failure atomic.Pointer[error]
}

// newBoundedConn takes ownership of conn.
func newBoundedConn(conn net.Conn, deadline time.Time) (*boundedConn, error) {
	if err := conn.SetDeadline(deadline); err != nil {
		_ = conn.Close()
		return nil, err
	}
	c := &boundedConn{Conn: conn, reader: bufio.NewReaderSize(conn, openingSize), opened: time.Now()}
	c.budget.Store(readBudget)
	return c, nil
}

func (c *boundedConn) Read(p []byte) (int, error) {
	left := c.budget.Load()
	if left <= 0 {
		return 0, c.note(errTooMuch)
	}
	p = p[:min(int64(len(p)), left)]
	if c.opening.Load() == nil && len(p) < openingSize {
		// A driver may give up after one byte.
		if _, err := c.reader.Peek(1); err != nil {
			return 0, c.note(err)
		}
		start, _ := c.reader.Peek(c.reader.Buffered())
		c.opening.Store(new(string(start)))
	}
	n, err := c.reader.Read(p)
	if n > 0 && c.opening.Load() == nil {
		c.opening.Store(new(string(p[:min(n, openingSize)])))
	}
	if c.tap != nil {
		c.tap.Write(p[:n])
	}
	c.budget.Add(-int64(n))
	return n, c.note(err)
}

func (c *boundedConn) Write(p []byte) (int, error) {
	if bytes.HasPrefix(p, []byte("\x16\x03")) {
		c.beganTLS.Store(true)
	}
	n, err := c.Conn.Write(p)
	if n > 0 {
		c.writes.Add(1)
	}
	// A server that refuses a client certificate sends an alert and hangs up.
	// Hide the failed write, so that the driver goes on to read that alert.
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		return len(p), nil
	}
	return n, c.note(err)
}

// note keeps the first error, which some drivers replace with a vaguer one.
func (c *boundedConn) note(err error) error {
	if err != nil {
		c.failure.CompareAndSwap(nil, new(err))
	}
	return err
}

// Drivers clear deadlines as they go. These methods do nothing, so that the attempt's deadline stays.

func (*boundedConn) SetDeadline(time.Time) error      { return nil }
func (*boundedConn) SetReadDeadline(time.Time) error  { return nil }
func (*boundedConn) SetWriteDeadline(time.Time) error { return nil }

func (c *boundedConn) greetedAsSSH() bool {
	opening := c.opening.Load()
	return opening != nil && strings.HasPrefix(*opening, "SSH-")
}
