package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"postern/internal/names"
)

// RotationLevel says which features of rotation a node supports. The hub must send no step to a node at level 0.
type RotationLevel int

// RotatesPasswords is the level that has Step.
const RotatesPasswords RotationLevel = 1

// Action is what a step of a password's rotation does. Each is safe to repeat. Throughout
// one rotation, "old" is the login from before it and "new" is the candidate.
type Action string

// The actions.
const (
	// Rehearse changes nothing. It fails if it can tell that Add would fail.
	Rehearse Action = "rehearse"
	// Add makes the new login work beside the old. It changes nothing unless the old one works.
	Add Action = "add"
	// Discard undoes Add, and succeeds if Add never ran. It changes nothing unless the old login works.
	Discard Action = "discard"
	// Retire removes the old password. It changes nothing unless the new login works.
	Retire Action = "retire"
	// ProveRetired succeeds if the server refuses the old login. It may cost one failed login.
	ProveRetired Action = "prove-retired"
)

const (
	// MaxStepAddresses is how many servers one step may change.
	MaxStepAddresses = 32
	// MaxStepTimeout is the longest that one step may take.
	MaxStepTimeout = 10 * time.Minute
	// MaxMadeValue is the most bytes in a value that a node's command makes.
	MaxMadeValue = 8 << 10
)

// Step makes an attempt a step of a rotation. The attempt's Rule is then the rotation's name, and
// its Probe the check's. The logins are in its envelope: see seal.Step.
//
// The result is Up if the step is done. Otherwise the step may be partly done, unless the result says Untouched. A
// node ends a step within its timeout, counted at the latest from StartBy or from the attempt's expiry. The hub
// must send no other step of that rotation to any node until it has the result, or that time has passed.
type Step struct {
	Action Action `json:"action"`
	// Turn is the same in all steps about one candidate, and is never used for another.
	Turn      string `json:"turn"`
	TimeoutMS int64  `json:"timeout_ms"`
	// StartBy, if set, is the latest time at which the step may start, by the node's clock. The attempt's expiry
	// can be minutes later.
	StartBy Millis `json:"start_by,omitempty"`
	// Addresses are the servers to change. With none, that is the probe's.
	Addresses []string `json:"addresses,omitempty"`
	// Commands is the name of a [[rotation]] in the node's config, whose commands do the work. The probe may be
	// zero.
	Commands string `json:"commands,omitempty"`
	// AnswerKey is what the node seals to if its command makes the new value itself.
	AnswerKey SealKey `json:"answer_key,omitzero"`
}

// StepResult is what a step's result has besides its outcome.
type StepResult struct {
	// Untouched says that a step which failed has certainly changed nothing.
	Untouched bool `json:"untouched,omitempty"`
	// Envelope holds the value that the command of an Add has made. It replaces the hub's candidate: see seal.Made.
	Envelope []byte `json:"envelope,omitempty"`
}

// Check returns the first error in a step for the check p.
func (s Step) Check(p Probe) error {
	switch {
	case !slices.Contains([]Action{Rehearse, Add, Discard, Retire, ProveRetired}, s.Action):
		return errors.New("this node does not know the step: upgrade it")
	case len(s.Turn) > 64 || !isWord(s.Turn, "-_"):
		return errors.New("a turn is 1 to 64 letters, digits, - and _")
	case s.TimeoutMS < 1 || s.TimeoutMS > MaxStepTimeout.Milliseconds():
		return fmt.Errorf("timeout must be from 1ms to %.0fm", MaxStepTimeout.Minutes())
	case s.Commands != "":
		return s.checkCommands(p)
	case p.Kind != Postgres && p.Kind != MySQL && p.Kind != Redis:
		return errors.New("only a check of kind postgres, mysql or redis can be rotated without commands")
	case p.Kind == Postgres && len(s.Addresses) > 1:
		return errors.New("addresses: list only PostgreSQL's primary, which passes a password on to its replicas")
	case len(s.Addresses) > MaxStepAddresses:
		return fmt.Errorf("a rotation can list at most %d addresses", MaxStepAddresses)
	}
	for _, server := range s.Servers(p) {
		if err := server.Check(); err != nil {
			return err
		}
	}
	return nil
}

func (s Step) checkCommands(p Probe) error {
	if err := names.CheckShort(s.Commands); err != nil {
		return fmt.Errorf("commands: the name %w", err)
	}
	switch {
	case len(s.Addresses) > 0:
		return errors.New("addresses mean nothing with commands: remove one or the other")
	case p.Kind == "":
		return nil
	}
	return p.Check()
}

// Servers returns a copy of p for each address that the step changes. The copy for a socket has no TLS.
func (s Step) Servers(p Probe) []Probe {
	if len(s.Addresses) == 0 {
		return []Probe{p}
	}
	servers := make([]Probe, len(s.Addresses))
	for i, address := range s.Addresses {
		servers[i] = p
		servers[i].Address = address
		if strings.HasPrefix(address, "/") {
			servers[i].TLS, servers[i].CA, servers[i].ServerName = TLSAuto, "", ""
		}
	}
	return servers
}
