package probe

import (
	"bytes"
	"context"
	"crypto/rsa"
	"database/sql/driver"
	"errors"
	"strconv"

	"github.com/go-sql-driver/mysql"
)

func (a *attempt) mysql() error {
	conn, err := a.logInToMySQL()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if a.work != nil {
		a.conn.budget.Store(readBudget)
		if err := gateMySQL(conn); err != nil {
			return err
		}
		return a.work(mysqlSession{conn})
	}
	if err := askMySQL(conn, "SELECT 1"); err != nil {
		return explainMySQL(err)
	}
	if a.Inspect && a.mayIgnorePassword(conn) {
		a.remark = "the server may not have used the password"
	}
	return nil
}

// askMySQL uses Exec, which skips the columns. Query would allocate as many as the server claims.
func askMySQL(conn driver.Conn, statement string) error {
	_, err := conn.(driver.ExecerContext).ExecContext(context.Background(), statement, nil)
	return err
}

// mayIgnorePassword is true under --skip-grant-tables, and on a socket for an account with
// auth_socket or unix_socket. Any other account refuses a password that is not its own.
func (a *attempt) mayIgnorePassword(conn driver.Conn) bool {
	if a.endpoint.socket == "" {
		const skipsGrants = 1290
		refusal, refused := errors.AsType[*mysql.MySQLError](askMySQL(conn, "SHOW GRANTS"))
		return refused && refusal.Number == skipsGrants
	}
	a.conn.tap = new(bytes.Buffer)
	err := askMySQL(conn, "SHOW CREATE USER CURRENT_USER()")
	return err != nil || a.tls != tlsNone || bytes.Contains(a.conn.tap.Bytes(), []byte("_socket"))
}

func explainMySQL(err error) error {
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return explainMySQLNumber(refusal.Number).withCode("error " + strconv.Itoa(int(refusal.Number)))
	}
	switch {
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
	case 1524: // MySQL also says this of some users that it does not have
		return rejected("the user is unknown, or the server has not loaded its way to log in")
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
