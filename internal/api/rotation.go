package api

import (
	"fmt"
	"strings"
	"time"

	"postern/internal/localapi"
)

// The calls on the rotation of passwords.
const (
	ListRotations   localapi.Call[none, []Rotation]                  = "rotations"
	RotateSecret    localapi.Call[RotationRequest, RotationAsked]    = "rotations/start"
	TryRotation     localapi.Call[RotationRequest, RotationForecast] = "rotations/try"
	AbandonRotation localapi.Call[string, Rotation]                  = "rotations/abandon"
	AwaitRotation   localapi.Stream[RotationWait, Rotation]          = "rotations/wait"
)

// RotationStep is how far a rotation has come.
type RotationStep string

// The steps, in their order. Discard takes the place of the last two if the old password stays.
const (
	StepIdle         RotationStep = "idle"
	StepAdd          RotationStep = "add"
	StepProve        RotationStep = "prove"
	StepDeliver      RotationStep = "deliver"
	StepKeepOld      RotationStep = "keep-old"
	StepRetire       RotationStep = "retire"
	StepProveRetired RotationStep = "prove-retired"
	StepDiscard      RotationStep = "discard"
)

// Rotation is one [[rotation]], and how it stands.
type Rotation struct {
	Name   string `json:"name"`
	Secret string `json:"secret"`
	// UserSecret is set if the user changes with the password.
	UserSecret string        `json:"user_secret,omitempty"`
	Every      time.Duration `json:"every_ns,omitempty"`
	Window     string        `json:"window,omitempty"`
	Step       RotationStep  `json:"step"`
	// Last is when a new password was last delivered for good, and Next when the schedule begins another.
	Last time.Time `json:"last,omitzero"`
	Next time.Time `json:"next,omitzero"`
	// Due says that the schedule wants a turn that has not begun yet. Asked says the same of `postern rotate`.
	Due      bool   `json:"due,omitempty"`
	Asked    bool   `json:"asked,omitempty"`
	WaitsFor string `json:"waits_for,omitempty"`
	// Lacking is the targets that it waits for. CutOff is those that the last `--now` did not wait for.
	Lacking Laggards `json:"lacking,omitzero"`
	CutOff  Laggards `json:"cut_off,omitzero"`
	// Failure is why the last turn went wrong. It stays until one goes well.
	Failure  string    `json:"failure,omitempty"`
	FailedAt time.Time `json:"failed_at,omitzero"`
	// Overdue says that it should have delivered by now, and Stuck that it cannot remove a password from the server.
	Overdue bool `json:"overdue,omitempty"`
	Stuck   bool `json:"stuck,omitempty"`
	// Restored says that the fleet may have a newer password than the backup had.
	Restored bool `json:"restored,omitempty"`
	// Removed says that the config no longer has it, and only its last turn is being finished.
	Removed bool `json:"removed,omitempty"`
}

// NeedsWatching is false for a rotation that only waits for its time.
func (r Rotation) NeedsWatching() bool {
	return r.Step != StepIdle || r.Asked || r.WaitsFor != "" || r.Failure != "" || r.Overdue
}

// IsTroubled reports whether it needs an operator.
func (r Rotation) IsTroubled() bool { return r.Failure != "" || r.Overdue || r.Stuck }

// Notes returns a phrase for each failure, wait or warning.
func (r Rotation) Notes() (notes []string) {
	if r.Failure != "" {
		notes = append(notes, "its last turn failed: "+r.Failure)
	}
	if r.WaitsFor != "" {
		notes = append(notes, "it waits for "+r.WaitsFor)
	}
	if r.Overdue && r.WaitsFor == "" && r.Failure == "" {
		notes = append(notes, "it has missed its time, and begins in the next window")
	}
	if r.Restored && r.WaitsFor != "" {
		notes = append(notes, "if a node has a newer password than the hub, "+
			"store the login from a node's file with --verify before you approve")
	}
	if r.Removed {
		notes = append(notes, "the config no longer has it")
	}
	return notes
}

// Laggards is the targets that do not have the current password: their number, and the first few.
type Laggards struct {
	Count int       `json:"count"`
	First []Laggard `json:"first"`
}

// String names a few, and counts the rest.
func (l Laggards) String() string {
	const most = 5
	var named []string
	for _, one := range l.First[:min(len(l.First), most)] {
		named = append(named, fmt.Sprintf("%s/%s (%s)", one.Node, one.Target, one.Why))
	}
	switch rest := l.Count - len(named); {
	case rest == 0:
		return strings.Join(named, ", ")
	case named == nil:
		return fmt.Sprint(rest, " that you may not see")
	default:
		return fmt.Sprintf("%s and %d more", strings.Join(named, ", "), rest)
	}
}

// Laggard is one such target.
type Laggard struct {
	Node   string `json:"node"`
	Target string `json:"target"`
	// Secret is the name under which it takes the password.
	Secret string `json:"secret"`
	Why    string `json:"why"`
}

// RotationRequest asks for one turn of a rotation.
type RotationRequest struct {
	Name string `json:"name"`
	// Now is for a leak. It skips the rollout, and waits neither for offline targets nor for keep_old.
	Now bool `json:"now,omitempty"`
}

// RotationAsked is a rotation, and the number of the turn that will carry out the request.
type RotationAsked struct {
	Rotation
	Turn uint64 `json:"turn"`
}

// RotationWait follows a turn until every target has its password.
type RotationWait struct {
	Name    string        `json:"name"`
	Turn    uint64        `json:"turn"`
	Timeout time.Duration `json:"timeout_ns"`
}

// RotationForecast is the result of a dry run that passed: what a turn would do.
type RotationForecast struct {
	// Nodes have tried the admin's login and the present one.
	Nodes []string `json:"nodes"`
	// WaitsFor is what it would wait for first, and Copies the secrets that would keep the old password.
	WaitsFor string   `json:"waits_for,omitempty"`
	Copies   []string `json:"copies,omitempty"`
	Change   Edited   `json:"change"`
}
