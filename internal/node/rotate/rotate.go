// Package rotate takes one step of a password's rotation, on a database server
// or through the node's own commands. Start at Rotator.Take.
//
// The hub says only which step, where, and with which logins. Every statement is
// written here, and carries a hash. No step trusts the hub's idea of the server,
// which a restored hub has wrong: each first sees that the password which must
// stay does work, and changes nothing otherwise.
package rotate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"postern/internal/node/probe"
	"postern/internal/seal"
	"postern/internal/wire"
)

// Permission is what a node's config lets steps do. The zero value allows nothing.
type Permission struct {
	// Servers is allow_rotations. Checks is allow_checks, where a step may only try a login.
	Servers, Checks probe.Allowlist
	Commands        []Commands
}

// Any is whether there is a step that p allows.
func (p Permission) Any() bool { return !p.Servers.Empty() || len(p.Commands) > 0 }

// Rotator is safe for concurrent use.
type Rotator struct {
	// Guard is that of the node's checks, since a server counts the failures of both together.
	Guard *probe.Guard
	made  madeValues
}

// step is the state of one Take.
type step struct {
	*Rotator
	*wire.Step
	seal.Logins
	ctx     context.Context
	attempt *wire.Attempt
	may     Permission

	result wire.Result
	// loginFailure is why a login as the old or the new user has ended the step.
	loginFailure *wire.Outcome
}

// Take takes the step in a. It gives up by the time at which the hub may send the next. The caller clears logins.
func (r *Rotator) Take(ctx context.Context, a *wire.Attempt, logins seal.Logins, may Permission) wire.Result {
	started := time.Now()
	// A step that has waited in the queue has that much less time.
	late := max(0, started.Sub(min(a.Expiry, cmp.Or(a.Step.StartBy, a.Expiry)).Time()))
	ctx, cancel := context.WithTimeout(ctx, time.Duration(a.Step.TimeoutMS)*time.Millisecond-late)
	defer cancel()
	s := &step{Rotator: r, Step: a.Step, Logins: logins, ctx: ctx, attempt: a, may: may}
	s.result.Untouched = true

	var outcome wire.Outcome
	switch err := s.Check(a.Probe); {
	case err != nil:
		outcome = failed("invalid rotation: %v", err)
	case ctx.Err() != nil:
		outcome = failed("the step came too late")
	case s.Commands != "":
		outcome = s.withCommands()
	default:
		outcome = s.onServers()
	}
	if outcome.Verdict != wire.Up && late < time.Duration(s.TimeoutMS)*time.Millisecond && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		outcome.Verdict, outcome.Reason = wire.Down, wire.NoAnswer+": the step took longer than the rotation's timeout"
	}
	s.result.Attempt = a.ID
	s.result.Untouched = s.result.Untouched && outcome.Verdict != wire.Up
	s.result.Outcome = wire.Outcome{
		Verdict: outcome.Verdict, Reason: wire.Printable(outcome.Reason), Penalty: outcome.Penalty,
		Unanswered: outcome.Unanswered, LatencyUS: time.Since(started).Microseconds(),
	}
	return s.result
}

var done = wire.Outcome{Verdict: wire.Up}

func failed(format string, args ...any) wire.Outcome {
	return wire.Outcome{Verdict: wire.Unmeasured, Reason: fmt.Sprintf(format, args...)}
}

// touch comes before anything that may change a password.
func (s *step) touch() { s.result.Untouched = false }

func (s *step) twoUsers() bool { return !s.Old.User.Equal(s.New.User) }

// login is one of a step's two, with the word for it in a reason. Its user's name may be a secret's value.
type login struct {
	seal.Credential
	which string
}

func (l login) user() string     { return string(l.User.Expose()) }
func (l login) password() []byte { return l.Password.Expose() }

func (s *step) old() login       { return login{s.Old, "old"} }
func (s *step) candidate() login { return login{s.New, "new"} }

// roles returns the login that must work before and after the step, and the one that it adds or removes.
func (s *step) roles() (stays, changes login) {
	if s.Action == wire.Retire || s.Action == wire.ProveRetired {
		return s.candidate(), s.old()
	}
	return s.old(), s.candidate()
}

func (s *step) adds() bool { return s.Action == wire.Add || s.Action == wire.Rehearse }

// try logs in as the rotation's check does.
func (s *step) try(l login) wire.Outcome {
	return s.Guard.Run(s.ctx, s.attempt.Probe, l.Credential, s.may.Checks.Plus(s.may.Servers))
}

var errLogin = errors.New("a login did not go as it must")

func (s *step) failLogin(l login, outcome wire.Outcome) error {
	outcome.Reason = fmt.Sprintf("logging in with the %s password: %s", l.which, outcome.Reason)
	s.loginFailure = &outcome
	return errLogin
}

// requireWorking fails unless l's password is what lets its user in.
func (s *step) requireWorking(l login) error {
	outcome := s.try(l)
	if outcome.Verdict == wire.Up && outcome.Reason == "" {
		return nil
	}
	if outcome.Verdict == wire.Up {
		outcome.Verdict = wire.Unmeasured
	}
	return s.failLogin(l, outcome)
}

// proveRefused makes one login with the old password.
func (s *step) proveRefused() wire.Outcome {
	outcome := s.try(s.old())
	switch {
	case outcome.Verdict == wire.Up:
		return failed("the server still takes the old password")
	case probe.RefusedPassword(outcome), s.Commands != "" && outcome.Verdict == wire.Rejected:
		return done
	}
	_ = s.failLogin(s.old(), outcome)
	return *s.loginFailure
}

// salt is the same whenever a step is repeated. A pooler that has the first hash cannot log in with a second.
func (s *step) salt(l login) []byte {
	digest := sha256.Sum256(wire.Frame([]byte("postern-salt-v1"), []byte(s.attempt.Rule), []byte(s.Turn), []byte(l.which)))
	return digest[:]
}

func isPlainASCII(text []byte) bool {
	return len(text) > 0 && !bytes.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}
