package api

import "postern/internal/wire"

// TargetStates and Verdicts are all that there are, the most urgent first.
var (
	TargetStates = []wire.TargetState{
		wire.Failed, wire.Blocked, Halted, wire.Drifted, wire.Held, wire.Denied,
		Behind, wire.Applying, wire.Waiting, Staged, wire.WouldChange, wire.Current,
	}
	Verdicts = []wire.Verdict{wire.Down, wire.Rejected, wire.Unmeasured, wire.Up}
)
