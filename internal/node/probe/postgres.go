package probe

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// blankPostgres is the config that attempts start from. pgconn accepts only
// one that it has parsed, and its parser always consults PG* and the home
// directory. So it runs once with those hidden, at start-up, when no other
// goroutine can see the environment change.
var blankPostgres = parseBlankPostgres()

func parseBlankPostgres() *pgconn.Config {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") || name == "HOME" {
			_ = os.Unsetenv(name)
			defer func() { _ = os.Setenv(name, value) }()
		}
	}
	// A socket for a host spares the driver a lookup, and placeholders stop it seeking defaults.
	config, err := pgconn.ParseConfig("host=/ user=- password=-")
	if err != nil {
		panic(err) // the input is constant
	}
	return config
}

// postgres sends no start-up parameter but the user and database, and one
// simple query, which is all that every pooler accepts.
func (a *attempt) postgres() error {
	gate := &postgresGate{}
	config := a.postgresConfig(gate)
	ctx := context.Background() // a.conn enforces the deadline and cancellation

	conn, err := pgconn.ConnectConfig(ctx, config)
	if err == nil && a.work != nil {
		defer func() { _ = conn.Close(ctx) }()
		return a.work(postgresSession{conn})
	}
	if err == nil {
		err = conn.Exec(ctx, questionFor(conn)).Close()
		_ = conn.Close(ctx)
	}
	asked, hasPassword := gate.asked, a.credential.Password.Len() > 0
	if err == nil {
		if asked == pgproto3.AuthTypeOk && hasPassword {
			a.remark = "the server did not ask for the password"
		}
		return nil
	}

	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		found := explainPostgres(refusal)
		if found == errBadLogin && !hasPassword && asked != pgproto3.AuthTypeOk {
			found = errNoPassword
		}
		if refusal.Code == "28000" && asked == pgproto3.AuthTypeCleartextPassword {
			found = found.againstAccount() // that is how LDAP, PAM and RADIUS refuse a password
		}
		if strings.Contains(refusal.Message, "certificate") && a.clientAsked.Load() && asked == pgproto3.AuthTypeOk {
			found = a.clientRefused()
		}
		return found.withSQLState(refusal.Code)
	}
	a.unanswered = gate.awaitsVerdict && a.conn.failure.Load() != nil
	// pgconn has no types for the rest.
	switch {
	case asked == pgproto3.AuthTypeCleartextPassword && a.tls == tlsNone:
		return errCleartext
	case strings.HasSuffix(err.Error(), "server refused TLS connection"):
		return errNoTLS
	case strings.HasSuffix(err.Error(), "server does not support SCRAM-SHA-256"):
		return errUnsupported
	default:
		return err
	}
}

// questionFor returns the query to send. PgBouncer's admin database accepts only its own commands.
func questionFor(conn *pgconn.PgConn) string {
	if strings.HasSuffix(conn.ParameterStatus("server_version"), "/bouncer") {
		return "SHOW VERSION"
	}
	return "SELECT 1"
}

func (a *attempt) postgresConfig(gate *postgresGate) *pgconn.Config {
	config := blankPostgres.Copy()
	config.User = cmp.Or(string(a.credential.User.Expose()), "postgres")
	config.Password = string(a.credential.Password.Expose())
	config.Database = a.Database
	config.TLSConfig = a.tlsConfig()
	if a.tls == tlsNone {
		config.RequireAuth = "!password"
	}
	var dialled atomic.Bool
	config.DialFunc = func(context.Context, string, string) (net.Conn, error) {
		if dialled.Swap(true) { // to cancel a query
			return nil, net.ErrClosed
		}
		return a.conn, nil
	}
	gate.beforeSCRAM = func() (err error) {
		config.Password, err = passwordForSCRAM(config.Password)
		return err
	}
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		gate.from = bufio.NewReader(r)
		return pgproto3.NewFrontend(gate, w)
	}
	return config
}

func explainPostgres(refusal *pgconn.PgError) finding {
	switch refusal.Code {
	case "28P01":
		return errBadLogin
	case "28000":
		return rejected("the server does not admit this user from here")
	case "42501":
		return errForbidden
	case "3D000":
		return errNoDatabase
	case "53300":
		return errFull
	case "57P01", "57P02", "57P03":
		return errNotReady
	case "08P01":
		return explainPgBouncer(refusal.Message)
	default:
		return errServer
	}
}

// explainPgBouncer goes by the message, since PgBouncer has one code for nearly everything.
func explainPgBouncer(message string) finding {
	says := func(text string) bool { return strings.Contains(message, text) }
	switch {
	case says("authentication failed"), says("no such user"), says("empty password"):
		return errBadLogin
	case says("login rejected"), says("not allowed"), says("SSL required"):
		return rejected("the server does not admit this user from here")
	case says("no such database"):
		return errNoDatabase
	case says("no more connections"):
		return errFull
	default:
		return errServer
	}
}

func (f finding) withSQLState(code string) finding {
	if !isSQLState(code) {
		return f
	}
	return f.withCode("SQLSTATE " + code)
}

// isSQLState checks the form of a code, so that a server cannot put words of its own into a reason.
func isSQLState(code string) bool {
	const digits, letters = "0123456789", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return len(code) == 5 && strings.Trim(code, digits+letters) == "" && strings.Trim(code[3:], digits) == ""
}
