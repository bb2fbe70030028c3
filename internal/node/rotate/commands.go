package rotate

import (
	"bytes"
	"slices"
	"sync"

	"postern/internal/node/units"
	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/wire"
)

// Commands is a [[rotation]] table of node.toml: the node's own way to add and retire a value.
type Commands struct {
	Name   string   `toml:"name"`
	Add    []string `toml:"add"`
	Retire []string `toml:"retire"`
	// MakesValue says that Add reads the value in use, and prints the new one.
	MakesValue bool `toml:"makes_value"`
}

func (s *step) withCommands() wire.Outcome {
	i := slices.IndexFunc(s.may.Commands, func(c Commands) bool { return c.Name == s.Commands })
	if i < 0 {
		return failed("this node has no commands named %q: add a [[rotation]] of that name to node.toml", s.Commands)
	}
	commands := s.may.Commands[i]
	checkLogsIn := s.attempt.Probe.Kind != "" && s.attempt.Probe.Kind != wire.TCP
	stays, changes := s.roles()
	switch {
	case s.Admin.Password.Len() > 0:
		return failed("commands are given no admin_secret: remove it, and deliver it to a file that they read")
	case s.New.Password.Equal(s.Old.Password):
		return failed("the new value is the same as the old")
	case s.Action == wire.ProveRetired && checkLogsIn:
		return s.proveRefused()
	case s.Action == wire.ProveRetired:
		return doneBut("the rotation has no check that logs in, so the old value was not tried")
	}
	if checkLogsIn {
		if err := s.requireWorking(stays); err != nil {
			return *s.loginFailure
		}
	}
	switch {
	case s.Action == wire.Rehearse:
		return done
	case s.Action == wire.Add && commands.MakesValue:
		return s.makeValue(commands.Add)
	case s.Action == wire.Add:
		output, outcome := s.run("add", commands.Add, changes, changes.Password)
		output.Clear()
		return outcome
	}

	value := changes.Password
	if made, found := s.made.of(s.attempt); found && s.Action == wire.Discard {
		defer made.Clear()
		value = made // the hub may never have received it
	}
	output, outcome := s.run("retire", commands.Retire, changes, value)
	output.Clear()
	if outcome.Verdict == wire.Up {
		s.made.forget(s.attempt)
	}
	return outcome
}

// run returns what the command printed. A reason never quotes its output or its stderr, which may contain a value.
func (s *step) run(key string, argv []string, l login, input secret.Value) (secret.Value, wire.Outcome) {
	env := []string{"POSTERN_TURN=" + s.Turn}
	if s.twoUsers() {
		env = append(env, "POSTERN_USER="+l.user())
	}
	s.touch()
	const lineEnd = len("\r\n")
	output, err := units.Filter(s.ctx, argv, env, input, wire.MaxMadeValue+lineEnd+1)
	if err != nil {
		output.Clear()
		return secret.Value{}, failed("the %s command of %q failed: %v", key, s.Commands, err)
	}
	return output, done
}

func (s *step) makeValue(argv []string) wire.Outcome {
	if s.AnswerKey == (wire.SealKey{}) {
		return failed("the hub gave no key to seal the new value to")
	}
	value, found := s.made.of(s.attempt)
	if !found {
		output, outcome := s.run("add", argv, s.candidate(), s.Old.Password)
		if outcome.Verdict != wire.Up {
			return outcome
		}
		defer output.Clear()
		value = secret.New(bytes.TrimSuffix(bytes.TrimSuffix(output.Expose(), []byte("\n")), []byte("\r")))
		if value.Len() == 0 || value.Len() > wire.MaxMadeValue {
			return failed("the add command of %q must print the new value, of 1 to %d bytes",
				s.Commands, wire.MaxMadeValue)
		}
		if value.Equal(s.Old.Password) {
			return failed("the add command of %q printed the value in use", s.Commands)
		}
		s.made.keep(s.attempt, value)
	}
	defer value.Clear()
	s.touch()
	var err error
	if s.result.Envelope, err = seal.Made(s.attempt, value); err != nil {
		return failed("%v", err)
	}
	return done
}

// madeValues keeps in memory the last value that was made for each rotation. An Add that is
// repeated because its answer was lost then does not create a second key at the vendor.
type madeValues struct {
	mu         sync.Mutex
	byRotation map[string]madeValue
}

type madeValue struct {
	turn  string
	value secret.Value
}

func clone(value secret.Value) secret.Value { return secret.New(bytes.Clone(value.Expose())) }

// of returns a copy of the value that was made in a's turn.
func (m *madeValues) of(a *wire.Attempt) (secret.Value, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if made := m.byRotation[a.Rule]; made.turn == a.Step.Turn {
		return clone(made.value), true
	}
	return secret.Value{}, false
}

func (m *madeValues) keep(a *wire.Attempt, value secret.Value) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byRotation == nil {
		m.byRotation = map[string]madeValue{}
	}
	m.byRotation[a.Rule].value.Clear()
	m.byRotation[a.Rule] = madeValue{a.Step.Turn, clone(value)}
}

func (m *madeValues) forget(a *wire.Attempt) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if made := m.byRotation[a.Rule]; made.turn == a.Step.Turn {
		made.value.Clear()
		delete(m.byRotation, a.Rule)
	}
}
