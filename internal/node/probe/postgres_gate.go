package probe

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// maxSCRAMRounds is fifty times PostgreSQL's default. No deadline can
	// interrupt the hashing, and pgconn's own limit allows seconds of it.
	maxSCRAMRounds = 200_000

	// The messages that a login and one query can bring.
	expectedPostgresMessages = "RSKZENTDC"
)

// postgresGate stands between the server and pgconn, inside any TLS, and stops
// the messages that would cost too much memory or time to act on.
type postgresGate struct {
	from      *bufio.Reader
	remaining int    // bytes left of the message that was last admitted
	hashed    bool   // whether SCRAM's rounds have been asked for
	asked     uint32 // the last kind of authentication requested
	// awaitsVerdict is true from the server's request for the password until it accepts the password.
	awaitsVerdict bool

	beforeSCRAM func() error
}

func (g *postgresGate) Read(p []byte) (int, error) {
	if g.remaining == 0 {
		if err := g.admit(); err != nil {
			return 0, err
		}
	}
	n, err := g.from.Read(p[:min(len(p), g.remaining)])
	g.remaining -= n
	return n, err
}

func (g *postgresGate) admit() error {
	const headerSize = 5 // a type, and a length that counts itself
	header, err := g.from.Peek(headerSize)
	if err != nil {
		return err
	}
	kind, length := header[0], binary.BigEndian.Uint32(header[1:])
	if strings.IndexByte(expectedPostgresMessages, kind) < 0 || length < 4 || length > readBudget {
		return errProtocol
	}
	size := 1 + int(length)
	if kind == 'R' {
		message, err := g.from.Peek(size)
		if err != nil {
			return err
		}
		if err := g.admitAuthentication(message[headerSize:]); err != nil {
			return err
		}
	}
	g.remaining = size
	return nil
}

func (g *postgresGate) admitAuthentication(body []byte) error {
	if len(body) < 4 {
		return errProtocol
	}
	switch request := binary.BigEndian.Uint32(body); request {
	case pgproto3.AuthTypeOk, pgproto3.AuthTypeSASLFinal:
		g.awaitsVerdict = false
	case pgproto3.AuthTypeCleartextPassword, pgproto3.AuthTypeMD5Password:
		g.asked, g.awaitsVerdict = request, true
	case pgproto3.AuthTypeSASL:
		g.asked = request
		return g.beforeSCRAM()
	case pgproto3.AuthTypeSASLContinue:
		_, text, _ := bytes.Cut(body, []byte(",i="))
		rounds, err := strconv.Atoi(string(text))
		if err != nil || g.hashed {
			return errProtocol
		}
		if rounds > maxSCRAMRounds {
			return unmeasured("the server asks for more than " + strconv.Itoa(maxSCRAMRounds) +
				" SCRAM rounds: lower scram_iterations")
		}
		g.hashed, g.awaitsVerdict = true, true
	default:
		return errUnsupported
	}
	return nil
}
