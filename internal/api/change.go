package api

import (
	"strconv"
	"time"

	"postern/internal/approval"
	"postern/internal/localapi"
	"postern/internal/wire"
)

// The calls on approvals and rollouts.
const (
	ListHeld           localapi.Call[HeldRequest, []Held]      = "held"
	GetHeldValues      localapi.Call[[]HeldRef, HeldValues]    = "held/values"
	Decide             localapi.Call[Decision, none]           = "held/decide"
	SetRequireApproval localapi.Call[ApprovalSetting, Node]    = "node/approval"
	ListRollouts       localapi.Call[StatusRequest, []Rollout] = "rollout/status"
	ResumeRollout      localapi.Call[string, none]             = "rollout/resume"
	AbortRollout       localapi.Call[string, Edited]           = "rollout/abort"
)

// HeldRequest picks the pushes that have one of the Words among their [Held.Names]. Without words it picks all.
type HeldRequest struct {
	Words []string `json:"words,omitempty"`
}

// HeldRef is one held push. Its stamp changes with the values, so a decision
// never covers values other than those that were seen.
type HeldRef struct {
	NodeID wire.NodeID `json:"node_id"`
	Target string      `json:"target"`
	Stamp  wire.Digest `json:"stamp"`
	// Review is a digest of the rest that the approver saw: what the target has, and earlier decisions.
	Review wire.Digest `json:"review"`
}

// Held is a push that awaits approval, was denied, or is approved and not yet written.
type Held struct {
	// Change is the newest revision in which the push differs from what the target has.
	Change uint64 `json:"change"`
	Node   string `json:"node"`
	HeldRef
	State  wire.TargetState `json:"state"`
	Reason string           `json:"reason"`
	// Secrets are the versions that it carries, and Removed those that the target would lose.
	Secrets []HeldSecret `json:"secrets"`
	Removed []HeldSecret `json:"removed,omitempty"`
	// Approvers are the fingerprints of SSH keys. If there are any, only they can approve the push.
	Approvers []string `json:"approvers,omitempty"`
}

// Names are the words that name the push: CHANGE, NODE and NODE/TARGET.
func (h Held) Names() []string {
	return []string{strconv.FormatUint(h.Change, 10), h.Node, h.Node + "/" + h.Target}
}

// HeldSecret is a version in a held push.
type HeldSecret struct {
	Ref
	// New is whether the target's file gets another version than it has, and Difference says how.
	New        bool       `json:"new"`
	Difference Difference `json:"difference,omitempty"`
	// Revision is that of the change which made the difference.
	Revision uint64 `json:"revision,omitempty"`
	// DeniedBy is who denied this version earlier. To release it, a Decision must list it in Denied.
	DeniedBy string `json:"denied_by,omitempty"`
}

// String is NAME:VERSION.
func (r Ref) String() string { return r.Name + ":" + strconv.FormatUint(r.Version, 10) }

// Difference is how a name in a push differs from what the target has.
type Difference string

// The differences.
const (
	NameAdded   Difference = "added"
	NameChanged Difference = "changed"
	NamePutBack Difference = "put back"
	NameRemoved Difference = "removed"
	// NameUnknown is for a file whose content the hub does not know, and the node has not compared, or that has drifted.
	NameUnknown Difference = "may change"
	// NameOverridden goes to the node, and not into the file.
	NameOverridden Difference = "overridden"
)

// HeldValue is a version's value.
type HeldValue struct {
	Ref
	Value Plain `json:"value"`
}

// HeldValues is the values of some held pushes.
type HeldValues []HeldValue

// Clear clears every value.
func (values HeldValues) Clear() {
	for _, v := range values {
		v.Value.Clear()
	}
}

// Decision approves or denies held pushes.
type Decision struct {
	Pushes []HeldRef `json:"pushes"`
	Deny   bool      `json:"deny,omitempty"`
	// Denied names the versions that were denied before, and are to be released all the same.
	Denied []Ref `json:"denied,omitempty"`
	// Signed is an approver's own signature, with a leaf for each push. If it is nil, the hub signs an approval
	// that lasts for Life.
	Signed *approval.Batch `json:"signed,omitempty"`
	Life   time.Duration   `json:"life_ns,omitempty"`
}

// Clear clears the seed of the signature's salts.
func (d Decision) Clear() {
	if d.Signed != nil {
		clear(d.Signed.Seed)
	}
}

// ApprovalSetting says whether the hub holds every push to a node.
type ApprovalSetting struct {
	Node    string `json:"node"`
	Require bool   `json:"require"`
}

// RolloutPhase is how far a rollout is.
type RolloutPhase string

// The phases. RolloutPaused is a running rollout that waits for something.
const (
	RolloutRunning RolloutPhase = "running"
	RolloutQueued  RolloutPhase = "queued"
	RolloutPaused  RolloutPhase = "paused"
	RolloutHalted  RolloutPhase = "halted"
	RolloutDone    RolloutPhase = "done"
	RolloutAborted RolloutPhase = "aborted"
	// RolloutForced went to every node at once, by --no-rollout or a purge.
	RolloutForced RolloutPhase = "forced"
	// RolloutTakenOver goes on as part of a later change.
	RolloutTakenOver RolloutPhase = "taken-over"
)

// Open reports whether a rollout in this phase is in progress.
func (p RolloutPhase) Open() bool {
	return p == RolloutRunning || p == RolloutQueued || p == RolloutPaused || p == RolloutHalted
}

// Rollout is one staged change, known by its revision.
type Rollout struct {
	Prefix   string       `json:"prefix"`
	State    RolloutPhase `json:"state"`
	Reason   string       `json:"reason,omitempty"`
	Started  time.Time    `json:"started"`
	Revision uint64       `json:"revision"`
	Secrets  []string     `json:"secrets,omitempty"`
	Wave     int          `json:"wave"`
	Waves    int          `json:"waves"`
	// Nodes counts the nodes whose files the change alters. Released is how many of them have it.
	Released int `json:"released"`
	Nodes    int `json:"nodes"`
	// TakenBack says that the change was undone. Holders are the first few nodes that still have it.
	TakenBack bool     `json:"taken_back,omitempty"`
	Holders   []string `json:"holders,omitempty"`
	// WaitsFor is the target that pauses it until someone approves its push or repairs its file.
	WaitsFor Blocker `json:"waits_for,omitzero"`
}

// Blocker is a target that is held, denied or drifted.
type Blocker struct {
	Node   string           `json:"node"`
	Target string           `json:"target"`
	State  wire.TargetState `json:"state"`
}

// The states of a target that a rollout keeps on the previous values.
const (
	Staged wire.TargetState = "staged"
	Halted wire.TargetState = "halted"
)

// Approved is the state of a push that has an approval, and has yet to be written.
const Approved wire.TargetState = "approved"

// Trial is a check's result with candidate values.
type Trial struct {
	Check string `json:"check"`
	CheckResult
}
