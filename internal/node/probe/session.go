package probe

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"

	"postern/internal/wire"
)

// Session is a database connection that is logged in. The attempt's deadline and read limit apply to it.
type Session interface {
	// Ask sends one text of SQL, or the words of one Redis command, and returns the last result's rows.
	// A Redis array gives a row for each element. A NULL is empty. The server's error is a *Refusal.
	Ask(words ...string) ([][]string, error)
}

// Work is what an attempt does once it has logged in, in place of a check's question.
type Work func(Session) error

// Refusal is a server's error, in answer to Ask.
type Refusal struct {
	// Code is PostgreSQL's SQLSTATE or MySQL's number.
	Code string
	// Message is the server's own text. It may quote a statement, so it must not go into a reason.
	Message string
	found   finding
}

func (r *Refusal) Error() string { return r.found.reason }
func (r *Refusal) Unwrap() error { return r.found }

// Failure returns an error for Work to end an attempt with. Its text becomes the outcome's reason.
func Failure(format string, args ...any) error { return unmeasured(fmt.Sprintf(format, args...)) }

// RefusedPassword reports whether the server checked the password, and found it wrong.
func RefusedPassword(o wire.Outcome) bool {
	return o.Verdict == wire.Rejected && o.Penalty == wire.PenaltyAccount
}

// Do is Run with work in place of the check's question, for a probe of a database. Up means that it returned nil.
func (g *Guard) Do(ctx context.Context, p wire.Probe, c Credential, allow Allowlist, work Work) wire.Outcome {
	if cause, wait := g.mustWait(p); wait {
		reason := "not tried, or MySQL would block this host; last time, " + cause
		return wire.Outcome{Verdict: wire.Unmeasured, Reason: reason}
	}
	outcome := (&attempt{Probe: p, credential: c, work: work}).run(ctx, allow, hostNetwork{})
	g.note(p, outcome)
	return outcome
}

type postgresSession struct{ conn *pgconn.PgConn }

func (s postgresSession) Ask(words ...string) (rows [][]string, err error) {
	results, err := s.conn.Exec(context.Background(), words[0]).ReadAll()
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return nil, &Refusal{refusal.Code, refusal.Message, explainPostgres(refusal).withSQLState(refusal.Code)}
	}
	if err != nil || len(results) == 0 {
		return nil, err
	}
	for _, values := range results[len(results)-1].Rows {
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = string(value)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

type mysqlSession struct{ conn driver.Conn }

func (s mysqlSession) Ask(words ...string) ([][]string, error) {
	rows, err := s.query(words[0])
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok {
		code := strconv.Itoa(int(refusal.Number))
		return nil, &Refusal{code, refusal.Message, explainMySQLNumber(refusal.Number).withCode("error " + code)}
	}
	return rows, err
}

func (s mysqlSession) query(statement string) (rows [][]string, err error) {
	result, err := s.conn.(driver.QueryerContext).QueryContext(context.Background(), statement, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = result.Close() }()
	values := make([]driver.Value, len(result.Columns()))
	for {
		err := result.Next(values)
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return nil, err
		}
		row := make([]string, len(values))
		for i, value := range values {
			if text, isText := value.([]byte); isText {
				row[i] = string(text)
			} else if value != nil {
				row[i] = fmt.Sprint(value)
			}
		}
		rows = append(rows, row)
	}
}
