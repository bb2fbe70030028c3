package probe

import (
	"cmp"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// A connection that ends without a login is counted against its source by MySQL (max_connect_errors),
// by sshd (PerSourcePenalties) and by fail2ban. So a plain tcp check only "knocks": it takes the
// server's SYN-ACK as the answer, and sends a reset in place of the last step of the handshake.
// The server's kernel then has no connection to hand to the service.

// prepareSocket returns a net.Dialer's Control. Every connection starts out set to end with a reset,
// because a hung MySQL server, when it wakes, counts each waiting connection that was not reset.
func prepareSocket(knock bool) func(_, _ string, socket syscall.RawConn) error {
	return func(_, _ string, socket syscall.RawConn) error {
		var failure error
		err := socket.Control(func(fd uintptr) {
			failure = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
			if knock && failure == nil {
				// The kernel then keeps its ACK back for 200 ms, to send it with data.
				failure = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, 1)
			}
		})
		return cmp.Or(err, failure)
	}
}

// Close closes the connection normally if the server has sent anything, and otherwise resets it.
func (c *boundedConn) Close() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok && c.opening.Load() != nil && !c.alwaysReset.Load() {
		_ = tcp.SetLinger(-1)
	}
	return c.Conn.Close()
}
