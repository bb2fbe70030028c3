// Package rotate takes one step of a password's rotation, on a database server
// or through the node's own commands. Start at Rotator.Take.
//
// The hub says only which step, where, and with which logins. Every statement is
// written here, and carries a hash in place of the password. A restored hub can be wrong
// about the server. So each step first logs in with the password that must stay, and
// changes nothing if that fails.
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

// Any reports whether p allows any step.
func (p Permission) Any() bool { return !p.Servers.Empty() || len(p.Commands) > 0 }

// Rotator takes steps. It is safe for concurrent use.
type Rotator struct {
	// Guard is shared with the node's checks, since a server counts the failures of both together.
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

// Take runs the step in a. It gives up before the hub may send the next step. The caller clears logins.
func (r *Rotator) Take(ctx context.Context, a *wire.Attempt, logins seal.Logins, may Permission) wire.Result {
	started := time.Now()
	// A step that has waited in the queue has that much less time.
	startBy := min(a.Expiry, cmp.Or(a.Step.StartBy, a.Expiry))
	timeLeft := time.Duration(a.Step.TimeoutMS)*time.Millisecond - max(0, started.Sub(startBy.Time()))
	ctx, cancel := context.WithTimeout(ctx, timeLeft)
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
	if outcome.Verdict != wire.Up && timeLeft > 0 && errors.Is(ctx.Err(), context.DeadlineExceeded) {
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

// doneBut is a success with a caveat for the operator.
func doneBut(reason string) wire.Outcome { return wire.Outcome{Verdict: wire.Up, Reason: reason} }

func failed(format string, args ...any) wire.Outcome {
	return wire.Outcome{Verdict: wire.Unmeasured, Reason: fmt.Sprintf(format, args...)}
}

// touch records that a password may have changed. Call it before anything that can change one.
func (s *step) touch() { s.result.Untouched = false }

func (s *step) twoUsers() bool { return !s.Old.User.Equal(s.New.User) }

// login is the old or the new credential. Reasons name it by which, since a user's name may be a secret's value.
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

// errLogin ends a step whose reason is in loginFailure.
var errLogin = errors.New("a login had an unexpected result")

func (s *step) failLogin(l login, outcome wire.Outcome) error {
	outcome.Reason = fmt.Sprintf("logging in with the %s password: %s", l.which, outcome.Reason)
	s.loginFailure = &outcome
	return errLogin
}

// requireWorking fails unless l can log in, and the server really checked its password.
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

// proveRefused logs in once with the old password, and succeeds if the server refuses it.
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

// salt is the same whenever a step is repeated. Otherwise the hash would change,
// and a pooler that has copied the first hash could no longer log in.
func (s *step) salt(l login) []byte {
	input := wire.Frame([]byte("postern-salt-v1"), []byte(s.attempt.Rule), []byte(s.Turn), []byte(l.which))
	digest := sha256.Sum256(input)
	return digest[:]
}

func isPlainASCII(text []byte) bool {
	return len(text) > 0 && !bytes.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}
