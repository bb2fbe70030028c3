package probe

import (
	"bufio"
	"errors"
	"net"
	"strings"

	"github.com/gomodule/redigo/redis"
)

// redis sends its commands in one write, and so costs one round trip.
func (a *attempt) redis() error {
	// A normal close keeps a local port busy for a minute, and a thousand checks
	// a second would use them all. Redis, unlike the others, does not log a reset.
	a.conn.alwaysReset.Store(true)
	stream, err := a.stream()
	if err != nil {
		return err
	}
	conn := redis.NewConn(&statusLines{Conn: stream}, 0, 0)

	var wanted []string
	send := func(want, command string, args ...any) {
		wanted = append(wanted, want)
		_ = conn.Send(command, args...) // Flush reports it
	}
	user, password := a.credential.User.Expose(), a.credential.Password.Expose()
	if len(user) > 0 {
		send("OK", "AUTH", user, password)
	} else if len(password) > 0 {
		send("OK", "AUTH", password)
	}
	if a.Database != "" {
		send("OK", "SELECT", a.Database)
	}
	if a.work == nil {
		send("PONG", "PING")
	}
	if err := conn.Flush(); err != nil {
		return err
	}

	for _, want := range wanted {
		reply, err := conn.Receive()
		if refusal, ok := errors.AsType[redis.Error](err); ok {
			return explainRedis(string(refusal))
		}
		if err != nil {
			return err
		}
		if reply != want {
			return errProtocol
		}
	}
	if a.work != nil {
		return a.work(redisSession{conn, bufio.NewReader(stream)})
	}
	return nil
}

var redisErrors = []struct {
	prefix  string
	finding finding
}{
	{"WRONGPASS", errBadLogin},
	{"ERR invalid password", errBadLogin}, // before Redis 6
	{"NOAUTH", errNoPassword},
	{"NOPERM", rejected("the user may not run PING or SELECT")},
	{"ERR AUTH", rejected("the server has no password set")},
	{"ERR Client sent AUTH", rejected("the server has no password set")},
	{"ERR wrong number of arguments", rejected("the server has no users: remove user from the check")},
	{"DENIED", rejected("the server is in protected mode")},
	{"LOADING", down("the server is loading its data")},
	{"BUSY", down("the server is busy with a script")},
	{"MASTERDOWN", down("the replica has lost its primary")},
	{"CLUSTERDOWN", down("the cluster is down")},
	{"MISCONF", down("the server cannot save its data")},
	{"ERR max number of clients", errFull},
	{"ERR DB index", errNoDatabase},
}

func explainRedis(message string) finding {
	for _, known := range redisErrors {
		if strings.HasPrefix(message, known.prefix) {
			return known.finding
		}
	}
	return errServer
}

// statusLines lets through only the one-line replies that our commands have.
// For a string or an array, redigo allocates whatever length the server claims.
type statusLines struct {
	net.Conn
	midLine bool
}

func (s *statusLines) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	for i, b := range p[:n] {
		if !s.midLine && b != '+' && b != '-' {
			return i, errProtocol
		}
		s.midLine = b != '\n'
	}
	return n, err
}
