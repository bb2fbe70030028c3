package rotate

import (
	"errors"

	"postern/internal/node/probe"
	"postern/internal/wire"
)

// server is one kind of database, on a session as the admin user.
type server interface {
	// inspect changes no password. It fails if it can tell that the step would fail or do harm.
	inspect() error
	// change follows inspect, and does what is left to do of an Add, a Discard or a Retire.
	change() error
	// countsFailures follows inspect, and is whether a wrong password could lock the old user.
	countsFailures() bool
}

func (s *step) driver(session probe.Session) server {
	switch s.attempt.Probe.Kind {
	case wire.Postgres:
		return &postgres{step: s, Session: session}
	case wire.MySQL:
		return &mysql{step: s, Session: session}
	default:
		return &redis{step: s, Session: session}
	}
}

func (s *step) checkLogins() error {
	const longestPassword = 256 // MySQL's limit
	for _, user := range []string{s.old().user(), s.candidate().user()} {
		if wire.Printable(user) != user || user == "" && s.attempt.Probe.Kind != wire.Redis {
			return errors.New("a user's name must be printable, and not empty")
		}
	}
	switch {
	case s.Old.Password.Len() == 0:
		return errors.New("the password in use is empty: set one by hand first")
	case !isPlainASCII(s.New.Password.Expose()) || s.New.Password.Len() > longestPassword:
		return errors.New("a new password must be 1 to 256 printable ASCII characters, with no space")
	case s.New.Password.Equal(s.Old.Password):
		return errors.New("the new password is the same as the old")
	case s.twoUsers() && (s.Admin.User.Equal(s.Old.User) || s.Admin.User.Equal(s.New.User)):
		return errors.New("admin_user is one of users, and would lock itself out: give the rotation a user of its own")
	}
	return nil
}

func (s *step) onServers() wire.Outcome {
	if s.may.Servers.Empty() {
		return failed("this node allows no rotations: add %s to allow_rotations in node.toml",
			s.Servers(s.attempt.Probe)[0].Address)
	}
	if err := s.checkLogins(); err != nil {
		return failed("%v", err)
	}
	if s.Action == wire.ProveRetired {
		return s.proveOnServers()
	}
	// No server is changed unless all can be.
	if len(s.Addresses) > 1 {
		if outcome := s.onEach(server.inspect); outcome.Verdict != wire.Up {
			return outcome
		}
	}
	stays, _ := s.roles()
	proven := false
	return s.onEach(func(db server) error {
		if err := db.inspect(); err != nil {
			return err
		}
		if !proven {
			if err := s.requireWorking(stays); err != nil {
				return err
			}
		}
		proven = true
		if s.Action == wire.Rehearse {
			return nil
		}
		return db.change()
	})
}

// errNothingToDo is inspect's answer to a Discard of a candidate that the server does not have.
// Then it does not matter whether the old password works.
var errNothingToDo = errors.New("nothing to do")

func (s *step) proveOnServers() wire.Outcome {
	// PostgreSQL locks no user, and shows its hashes only to a superuser.
	if s.attempt.Probe.Kind == wire.Postgres {
		return s.proveRefused()
	}
	mayLock := false
	outcome := s.onEach(func(db server) error {
		err := db.inspect()
		mayLock = mayLock || db.countsFailures()
		return err
	})
	switch {
	case outcome.Verdict != wire.Up:
		return outcome
	case mayLock:
		return doneBut("the server has no hash of the old password; no login was tried, since failures lock this user")
	}
	return s.proveRefused()
}

var errStillStored = probe.Failure("the server still has the old password")

// onEach does work on one server after another, and stops at the first error other than errNothingToDo.
func (s *step) onEach(work func(server) error) wire.Outcome {
	for _, p := range s.Servers(s.attempt.Probe) {
		p.TimeoutMS, p.Inspect = min(s.TimeoutMS, wire.MaxProbeTimeout.Milliseconds()), false
		if p.Kind != wire.Postgres {
			p.Database = "" // the admin user needs no right to it
		} else if p.Database == "" {
			p.Database = "postgres"
		}
		prefix := "logging in as the admin user: "
		outcome := s.Guard.Do(s.ctx, p, s.Admin, s.may.Servers, func(session probe.Session) error {
			prefix = ""
			if err := work(s.driver(session)); !errors.Is(err, errNothingToDo) {
				return err
			}
			return nil
		})
		if s.loginFailure != nil {
			return *s.loginFailure
		}
		if len(s.Addresses) > 1 {
			prefix = p.Address + ": " + prefix
		}
		if outcome.Verdict != wire.Up {
			outcome.Reason = prefix + outcome.Reason
			return outcome
		}
	}
	return done
}

// codeOf is the code with which a server refused a statement, if it did.
func codeOf(err error) string {
	if refusal, ok := errors.AsType[*probe.Refusal](err); ok {
		return refusal.Code
	}
	return ""
}

// askRow runs a query that must return one row with that many columns.
func askRow(session probe.Session, columns int, query string) ([]string, error) {
	rows, err := session.Ask(query)
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 || len(rows[0]) != columns {
		return nil, errUnexpectedRows
	}
	return rows[0], nil
}

var errUnexpectedRows = probe.Failure("the server's answer has the wrong number of rows or columns")
