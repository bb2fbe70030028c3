package probe

import (
	"context"
	"crypto/rsa"
	"database/sql/driver"
	"errors"
	"net"
	"strconv"

	"github.com/go-sql-driver/mysql"
)

// plainMySQLBudget is what a server may say without TLS. It may then send an RSA
// key for the password, and no deadline can interrupt the use of an enormous one.
const plainMySQLBudget = 8 << 10

// mysql uses the driver without database/sql, which would pool and retry.
func (a *attempt) mysql() error {
	if a.tls == tlsNone {
		a.conn.budget.Store(plainMySQLBudget)
	}
	config := mysql.NewConfig()
	config.User = string(a.credential.User.Expose())
	config.Passwd = string(a.credential.Password.Expose())
	config.DBName = a.Database
	config.TLS = a.tlsConfig()
	config.AllowCleartextPasswords = a.tls != tlsNone
	config.Logger = &mysql.NopLogger{}
	config.DialFunc = func(context.Context, string, string) (net.Conn, error) { return a.conn, nil }
	if a.endpoint.socket != "" {
		config.Net = "unix" // caching_sha2_password logs in differently there
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return unmeasured("the driver refused the rule")
	}

	ctx := context.Background() // a.conn enforces the deadline and cancellation
	conn, err := connector.Connect(ctx)
	if err != nil {
		return explainMySQL(err)
	}
	defer func() { _ = conn.Close() }()
	// Exec skips the columns; Query would allocate as many as the server claims.
	_, err = conn.(driver.ExecerContext).ExecContext(ctx, "SELECT 1", nil)
	return explainMySQL(err)
}

func explainMySQL(err error) error {
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return explainMySQLNumber(refusal.Number).withCode("error " + strconv.Itoa(int(refusal.Number)))
	}
	switch {
	case errors.Is(err, mysql.ErrNoTLS):
		return errNoTLS
	case errors.Is(err, mysql.ErrCleartextPassword):
		return errCleartext
	case errors.Is(err, mysql.ErrUnknownPlugin), errors.Is(err, mysql.ErrOldPassword):
		return errUnsupported
	case errors.Is(err, rsa.ErrMessageTooLong):
		return unmeasured(`the password is too long for the server's RSA key: set tls = "on"`)
	default:
		return err
	}
}

func explainMySQLNumber(number uint16) finding {
	switch number {
	case 1045, 1698:
		return errBadLogin
	case 1044, 1142, 1227:
		return errForbidden
	case 1129, 1130:
		return rejected("the server does not admit this host")
	case 1820, 1862:
		return rejected("the password has expired")
	case 3118, 3955, 4150, 4151: // MySQL has the first two, MariaDB the others
		return rejected("the account is locked")
	case 3159:
		return rejected(`the server admits only TLS: set tls = "on"`)
	case 1251:
		return errUnsupported
	case 1049:
		return errNoDatabase
	case 1040, 1203, 1226:
		return errFull
	case 1053:
		return errNotReady
	default:
		return errServer
	}
}
