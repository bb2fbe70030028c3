package api

import (
	"slices"

	"postern/internal/wire"
)

// TargetStates and Verdicts are all that there are, the most urgent first.
var (
	TargetStates = []wire.TargetState{
		wire.Failed, wire.Blocked, Halted, wire.Drifted, wire.Held, wire.Denied,
		Behind, wire.Applying, wire.Waiting, Staged, wire.WouldChange, wire.Current,
	}
	Verdicts = []wire.Verdict{wire.Down, wire.Rejected, wire.Unmeasured, wire.Up}
)

// Urgency ranks a target: 0 is the most urgent, and all that are Good are equal.
func (t Target) Urgency() int {
	if t.Good() {
		return len(TargetStates)
	}
	return slices.Index(TargetStates, t.State)
}

// Cloned is the Standing of a node whose keys several machines have.
const Cloned NodeState = "cloned"

// Standing returns State, but Cloned in place of Online if the node is cloned.
func (n Node) Standing() NodeState {
	if n.Cloned && n.State == Online {
		return Cloned
	}
	return n.State
}

// HasProblem reports whether the node itself needs attention, whatever its targets do.
func (n Node) HasProblem() bool {
	return n.Standing() != Online || n.Reason != "" || n.ConfigFault != ""
}

// Urgency ranks a node by its worst target. One that is only offline comes
// after those with a failure, so that a power cut does not bury a bad change.
func (n Node) Urgency() int {
	urgency := len(TargetStates)
	if n.HasProblem() {
		urgency = Target{State: Halted}.Urgency()
	}
	for _, t := range n.Targets {
		urgency = min(urgency, t.Urgency())
	}
	return urgency
}

// SortTargets puts problems first, and otherwise keeps the order of the node's config.
func (n Node) SortTargets() {
	slices.SortStableFunc(n.Targets, func(a, b Target) int { return a.Urgency() - b.Urgency() })
}
