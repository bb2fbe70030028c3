package probe

import (
	"context"
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"net"
	"time"

	"github.com/go-sql-driver/mysql"

	"postern/internal/wire"
)

// MySQL and MariaDB count each connection that ends before its login is accepted or refused. At
// max_connect_errors, which is 100, they refuse every client on that host. Only a login that
// succeeds resets the count, and one that is refused does not add to it.

// plainMySQLBudget is how many bytes a server may send without TLS. It may then send an
// RSA key for the password, and no deadline can interrupt the use of an enormous one.
const plainMySQLBudget = 8 << 10

// mysqlLogin is one handshake. The driver gets the user, password and database only once the
// server's certificate is verified. Otherwise it logs in with none, so that the handshake still finishes.
type mysqlLogin struct {
	*attempt
	// config is the driver's own copy, which it reads after the TLS handshake.
	config *mysql.Config
	// distrust is why the server is not sent the credential.
	distrust error
	// trusted says that the driver has the credential, and writesBefore how often it had written by then.
	trusted      bool
	writesBefore int64
}

// logInToMySQL uses the driver without database/sql, which would pool and retry.
func (a *attempt) logInToMySQL() (driver.Conn, error) {
	login := &mysqlLogin{attempt: a}
	config := mysql.NewConfig()
	config.Logger = &mysql.NopLogger{}
	config.DialFunc = func(context.Context, string, string) (net.Conn, error) { return a.conn, nil }
	if a.endpoint.socket != "" {
		config.Net = "unix" // caching_sha2_password logs in differently there
	}
	err := config.Apply(mysql.BeforeConnect(login.prepare))
	connector, refusal := mysql.NewConnector(config)
	if err != nil || refusal != nil {
		return nil, unmeasured("the driver refused the rule")
	}

	conn, err := connector.Connect(context.Background()) // a.conn enforces the deadline and cancellation
	if login.distrust == nil && a.tls != tlsNone && a.conn.greetedAsMySQL() && !a.conn.beganTLS.Load() {
		login.distrust = errNoTLS
	}
	a.penalty = login.penaltyFor(err)
	a.unanswered = login.wentUnanswered(err)
	if login.distrust == nil {
		return conn, explainMySQL(err)
	}
	if err == nil {
		_ = conn.Close()
	}
	return nil, login.distrust
}

func (l *mysqlLogin) prepare(_ context.Context, config *mysql.Config) error {
	l.config = config
	if l.tls == tlsNone {
		l.conn.budget.Store(plainMySQLBudget)
		l.trust()
		return nil
	}
	config.AllowFallbackToPlaintext = true
	config.AllowCleartextPasswords = true
	config.TLS = l.tlsConfig()
	config.TLS.VerifyConnection = func(state tls.ConnectionState) error {
		l.distrust = l.verifyServer(state.PeerCertificates)
		if l.distrust == nil {
			l.trust()
		} else {
			l.client = tls.Certificate{}
		}
		return nil
	}
	return nil
}

func (l *mysqlLogin) trust() {
	l.trusted, l.writesBefore = true, l.conn.writes.Load()
	l.config.User = string(l.credential.User.Expose())
	l.config.Passwd = string(l.credential.Password.Expose())
	l.config.DBName = l.Database
}

// wentUnanswered reports whether a login that ended with err sent the credential and got no answer.
// Any write counts, since the driver's first may contain all that the server needs to refuse it.
func (l *mysqlLogin) wentUnanswered(err error) bool {
	_, refused := errors.AsType[*mysql.MySQLError](err)
	sent := l.trusted && l.conn.writes.Load() > l.writesBefore
	return sent && err != nil && !refused && l.conn.failure.Load() != nil
}

// penaltyFor returns what the server counts against this host, for a login that ended with err.
func (l *mysqlLogin) penaltyFor(err error) wire.Penalty {
	refusal, refused := errors.AsType[*mysql.MySQLError](err)
	switch {
	case !l.conn.greetedAsMySQL():
		return l.penaltyForSilence()
	case err != nil && !refused, refused && endsHandshakeEarly(refusal.Number):
		return l.unfinishedHandshake()
	case l.distrust != nil:
		return wire.PenaltyHost
	default:
		return "" // the finding has its own penalty
	}
}

// endsHandshakeEarly reports whether an error number counts as an unfinished handshake: a bad or
// late packet, and MariaDB's for a blocked user and for a connection without TLS.
func endsHandshakeEarly(number uint16) bool {
	return number == 1043 || number == 1251 || number == 3159 || number == 4150 || number >= 1153 && number <= 1161
}

// penaltyForSilence is for a server that has sent no greeting. A hung server does not count a connection
// that was reset. But after a short timeout the server may only be far away, and then it does count it.
func (l *mysqlLogin) penaltyForSilence() wire.Penalty {
	const greetingTime = time.Second
	cause := l.conn.failure.Load()
	if cause != nil && isTimeout(*cause) && time.Since(l.conn.opened) < greetingTime {
		return l.unfinishedHandshake()
	}
	return ""
}

// unfinishedHandshake returns the penalty for an unfinished handshake. MySQL does not count those on a socket.
func (a *attempt) unfinishedHandshake() wire.Penalty {
	if a.endpoint.socket != "" {
		return ""
	}
	return wire.PenaltyHandshake
}

// greetedAsMySQL reports whether the server began with packet 0 of protocol 10, and a version number.
func (c *boundedConn) greetedAsMySQL() bool {
	opening := c.opening.Load()
	if opening == nil || len(*opening) < 6 {
		return false
	}
	return (*opening)[2:5] == "\x00\x00\x0a" && '0' <= (*opening)[5] && (*opening)[5] <= '9'
}
