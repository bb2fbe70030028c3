package api

import (
	"time"

	"postern/internal/localapi"
	"postern/internal/wire"
)

// The calls on keys, backups and files from nodes.
const (
	Rotate      localapi.Call[RotateRequest, Rotated]  = "rotate"
	RotateNodes localapi.Call[[]string, Rotated]       = "node/rotate"
	Adopt       localapi.Call[[]byte, Node]            = "node/adopt"
	Backup      localapi.Stream[none, []byte]          = "backup"
	Recall      localapi.Call[RecallRequest, Recalled] = "confirm/recall"
	Confirm     localapi.Call[[]wire.NodeID, none]     = "confirm"
	Pull        localapi.Call[PullRequest, Edited]     = "pull"
	Export      localapi.Call[string, Values]          = "export"
)

// Key is one of the hub's keys.
type Key string

// The keys that can be rotated.
const (
	Certificate  Key = "certificate"
	TransportKey Key = "transport-key"
	ApprovalKey  Key = "approval-key"
	Passphrase   Key = "passphrase"
	RecoveryKey  Key = "recovery-key"
)

// RotateRequest replaces a key. Phrase, the passphrase or the recovery key, is needed to replace either.
type RotateRequest struct {
	Key           Key   `json:"key"`
	Phrase        Plain `json:"phrase"`
	NewPassphrase Plain `json:"new_passphrase"`
}

// Clear clears the phrases.
func (r RotateRequest) Clear() {
	r.Phrase.Clear()
	r.NewPassphrase.Clear()
}

// Rotated is the result of a rotation.
type Rotated struct {
	// RecoveryKey is set when the master key has changed.
	RecoveryKey Plain        `json:"recovery_key"`
	Backup      BackupStatus `json:"backup"`
}

// Clear clears the recovery key.
func (r Rotated) Clear() { r.RecoveryKey.Clear() }

// BackupStatus is the last backup that was written to its end.
type BackupStatus struct {
	Last time.Time `json:"last,omitzero"`
	// Outdated says that keys have changed since, so that restoring it would lock nodes out.
	Outdated bool `json:"outdated,omitempty"`
	// LacksRevocation says that a node has been revoked since, or has lost a grant or a label.
	LacksRevocation bool `json:"lacks_revocation,omitempty"`
	// Failure is why backup_command last failed.
	Failure string `json:"failure,omitempty"`
}

// RecallRequest has a restored or recovered hub repeat what the hub before it took from its nodes.
type RecallRequest struct {
	// NodesFile, if set, is the content of that hub's nodes.json. One that the restore found is always read.
	NodesFile []byte `json:"nodes_file,omitempty"`
}

// Recalled names the nodes that a Recall has changed.
type Recalled struct {
	Revoked []string `json:"revoked,omitempty"`
	// Narrowed have lost a grant or a label, or need approval again.
	Narrowed []string `json:"narrowed,omitempty"`
	// Damaged says why a nodes.json that the restore found could not be read.
	Damaged []string `json:"damaged,omitempty"`
}

// PullRequest fetches source targets of one node. Name, if set, is where the
// one target goes; otherwise the node names each, within what [[upload]] allows.
type PullRequest struct {
	Node    string        `json:"node"`
	Targets []string      `json:"targets"`
	Name    string        `json:"name,omitempty"`
	Timeout time.Duration `json:"timeout_ns"`
}
