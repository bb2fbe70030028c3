package probe

import (
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"reflect"
)

// mysqlGate refuses any packet that the driver could read as an enormous number of
// columns. Query allocates as many as the server claims, before it reads the first.
type mysqlGate struct {
	net.Conn
	// unread is the rest of the packet that was last let through.
	unread []byte
}

var errMySQLPacket = errors.New("a packet from the server is empty or too large")

// gateMySQL puts a gate between a driver that is logged in and its connection. The driver
// does its own TLS, and has no hook above that. So this sets one of its private fields.
func gateMySQL(conn driver.Conn) error {
	field := reflect.ValueOf(conn).Elem().FieldByName("netConn")
	if !field.IsValid() || field.Type() != reflect.TypeFor[net.Conn]() {
		return unmeasured("this build cannot limit what the MySQL driver reads")
	}
	inner := (*net.Conn)(field.Addr().UnsafePointer())
	*inner = &mysqlGate{Conn: *inner}
	return nil
}

func (g *mysqlGate) Read(p []byte) (n int, err error) {
	if len(g.unread) == 0 {
		if g.unread, err = g.readPacket(); err != nil {
			return 0, err
		}
	}
	n = copy(p, g.unread)
	g.unread = g.unread[n:]
	return n, nil
}

func (g *mysqlGate) readPacket() ([]byte, error) {
	const headerSize = 4
	packet := make([]byte, headerSize)
	if _, err := io.ReadFull(g.Conn, packet); err != nil {
		return nil, err
	}
	size := int(packet[0]) | int(packet[1])<<8 | int(packet[2])<<16
	if size > readBudget {
		return nil, errMySQLPacket
	}
	packet = append(packet, make([]byte, size)...)
	body := packet[headerSize:]
	if _, err := io.ReadFull(g.Conn, body); err != nil {
		return nil, err
	}
	// 0xfd begins a number of three bytes, and 0xfe one of eight. A shorter packet with 0xfe ends the rows.
	if size == 0 || body[0] == 0xfd || body[0] == 0xfe && size > 8 {
		return nil, errMySQLPacket
	}
	return packet, nil
}
