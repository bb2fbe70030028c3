package apply

import (
	"slices"

	"postern/internal/names"
	"postern/internal/node/ledger"
)

// Plan is what a [Preview] found. It has names and paths, and no value.
type Plan struct {
	Targets []TargetPlan `json:"targets"`
	// Leftovers are the files that would newly be left over, and Deleted those that on_remove would delete.
	Leftovers []LeftFile `json:"leftovers"`
	Deleted   []LeftFile `json:"deleted"`
}

// IsEmpty reports whether the files would surely stay as they are, and no target would stop working.
func (p Plan) IsEmpty() bool {
	changes := func(t TargetPlan) bool { return t.Outcome != Unchanged }
	return len(p.Leftovers)+len(p.Deleted) == 0 && !slices.ContainsFunc(p.Targets, changes)
}

// Outcome is what would become of a target.
type Outcome string

// The outcomes.
const (
	Unchanged     Outcome = "unchanged"
	Changes       Outcome = "changes"
	Unknown       Outcome = "unknown"
	NeedsApproval Outcome = "held"
	Fails         Outcome = "fails"
)

// TargetPlan is one target's part of a Plan.
type TargetPlan struct {
	Name    string       `json:"name"`
	Path    string       `json:"path"`
	Outcome Outcome      `json:"outcome"`
	Reason  string       `json:"reason,omitempty"`
	Files   []FileChange `json:"files,omitempty"`
	// Unsent has the selectors whose values the hub has yet to send for this target.
	// They make it Unknown, unless it is held.
	Unsent []names.Selector `json:"unsent,omitempty"`

	// The hooks that would run. For an Unknown target they run only if its content changes.
	Validate     []string `json:"validate,omitempty"`
	Reload       []string `json:"reload,omitempty"`
	ReloadUnits  []string `json:"reload_units,omitempty"`
	RestartUnits []string `json:"restart_units,omitempty"`
}

// FileAction is a [ledger.ChangeKind], or SetAccess.
type FileAction ledger.ChangeKind

// SetAccess changes only a file's owner, group or mode.
const SetAccess FileAction = "access"

// FileChange is one file that a target would touch.
type FileChange struct {
	Path   string     `json:"path"`
	Action FileAction `json:"action"`
}

// LeftFile is a file that its target would no longer update.
type LeftFile struct {
	Path   string `json:"path"`
	Target string `json:"target"`
	Reason string `json:"reason"`
}
