package rotate

import (
	"fmt"
	"strings"

	"postern/internal/node/probe"
	"postern/internal/node/rotate/hashes"
	"postern/internal/wire"
)

// postgres gives each of two roles a password in turn. It sends only simple queries,
// and sets nothing beyond a transaction, so that it works through a pooler.
type postgres struct {
	*step
	probe.Session
}

func (*postgres) countsFailures() bool { return false }

func (db *postgres) inspect() error {
	if !db.twoUsers() {
		return probe.Failure("a PostgreSQL role has only one password: list two roles in users")
	}
	for _, l := range []login{db.old(), db.candidate()} {
		if err := db.inspectRole(l); err != nil {
			return err
		}
	}
	return nil
}

// From version 16 on, CREATEROLE reaches only the roles for which it has ADMIN OPTION.
const postgresRoleQuery = `SELECT count(*) > 0, bool_and(r.rolcanlogin),
	bool_and(coalesce(r.rolvaliduntil > now(), true)),
	bool_and(me.rolsuper OR me.rolcreaterole AND NOT r.rolsuper AND CASE
		WHEN current_setting('server_version_num')::int < 160000 THEN NOT r.rolreplication
		ELSE pg_has_role(r.oid, 'MEMBER WITH ADMIN OPTION') END)
FROM pg_roles r, pg_roles me
WHERE me.rolname = current_user AND r.rolname::text = convert_from(decode('%x', 'hex'), 'UTF8')`

// postgresBegin sets search_path, so that the database's owner cannot replace the functions that a query calls.
const postgresBegin = "BEGIN; SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL client_encoding = 'UTF8'; "

// inspectRole compares names as text. As an identifier, a long name would be cut short and could match another role.
func (db *postgres) inspectRole(l login) error {
	row, err := askRow(db, 4, postgresBegin+fmt.Sprintf(postgresRoleQuery, l.user()))
	if err == nil {
		_, err = db.Ask("ROLLBACK")
	}
	if err != nil {
		return err
	}
	exists, mayLogIn, valid, mayChange := row[0] == "t", row[1] == "t", row[2] == "t", row[3] == "t"
	_, changes := db.roles()
	switch {
	case !exists && !db.adds() && l.which == changes.which:
		return errNothingToDo
	case !exists:
		return probe.Failure("the server has no role for the %s password: create both roles in users", l.which)
	case !mayChange:
		return probe.Failure("the admin user may not change the role for the %s password: it needs CREATEROLE, "+
			"and from PostgreSQL 16 on ADMIN OPTION for both roles", l.which)
	case db.adds() && !mayLogIn:
		return probe.Failure("the role for the %s password may not log in: give it LOGIN", l.which)
	case db.adds() && !valid:
		return probe.Failure("the role for the %s password is past its VALID UNTIL", l.which)
	}
	return nil
}

func (db *postgres) change() error {
	switch db.Action {
	case wire.Add:
		const saltSize = 16
		verifier, err := hashes.SCRAM(db.candidate().password(), db.salt(db.candidate())[:saltSize])
		if err != nil {
			return err
		}
		return db.setPassword(db.candidate(), "'"+verifier+"'")
	case wire.Discard:
		return db.setPassword(db.candidate(), "NULL")
	}
	// If the role has another password by now, that may be the one in use.
	switch outcome := db.try(db.old()); {
	case probe.RefusedPassword(outcome):
		return nil
	case outcome.Verdict != wire.Up:
		return db.failLogin(db.old(), outcome)
	}
	return db.setPassword(db.old(), "NULL")
}

// setPassword commits in a message of its own. A statement that reaches the server after the step has given up
// is then never committed. If the COMMIT is late, its lock on the role makes the next step wait.
func (db *postgres) setPassword(l login, password string) error {
	const durably = "SELECT set_config('synchronous_commit', 'local', true) " +
		"WHERE current_setting('synchronous_commit') = 'off'; "
	role := `"` + strings.ReplaceAll(l.user(), `"`, `""`) + `"`
	// The encoding must be set before the server reads a message with the name in it.
	_, err := db.Ask(postgresBegin + durably)
	if err == nil {
		_, err = db.Ask("ALTER ROLE " + role + " PASSWORD " + password)
	}
	if codeOf(err) == "25006" {
		return probe.Failure("the server is read-only: put the primary in the rotation's addresses")
	}
	if err != nil {
		return err
	}
	db.touch()
	_, err = db.Ask("COMMIT")
	return err
}
