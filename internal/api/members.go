package api

import (
	"time"

	"postern/internal/localapi"
)

// The calls that clean up the fleet.
const (
	RevokeNodes   localapi.Call[NodesRequest, []Departed] = "node/revoke-many"
	RemoveNodes   localapi.Call[NodesRequest, []Departed] = "node/rm"
	RenameNode    localapi.Call[RenameRequest, Node]      = "node/rename"
	ListInvites   localapi.Call[none, []OpenInvite]       = "invite/ls"
	CancelInvites localapi.Call[[]string, []OpenInvite]   = "invite/cancel"
)

// NodesRequest picks the nodes to revoke or remove.
type NodesRequest struct {
	// Nodes is either names, or key=value labels that a node must all have.
	Nodes []string `json:"nodes"`
	// Offline leaves out those that are online.
	Offline bool `json:"offline,omitempty"`
	DryRun  bool `json:"dry_run,omitempty"`
	// Force removes a node though the config names it.
	Force bool `json:"force,omitempty"`
}

// Departed is a node that was revoked or removed.
type Departed struct {
	NodeDetail
	// Untold says that the node was removed before the hub could tell it that it is revoked.
	Untold bool `json:"untold,omitempty"`
	// InviteCancelled says that an open --replace token for the node was cancelled too.
	InviteCancelled bool `json:"invite_cancelled,omitempty"`
}

// RenameRequest gives Node another Name.
type RenameRequest struct {
	Node string `json:"node"`
	Name string `json:"name"`
	// Force renames the node even if other rules of the config then apply to it.
	Force bool `json:"force,omitempty"`
}

// OpenInvite is a token that can still be used. The hub does not keep the token itself.
type OpenInvite struct {
	Name            string            `json:"name"`
	Labels          map[string]string `json:"labels"`
	Grants          []string          `json:"grants"`
	RequireApproval bool              `json:"require_approval"`
	Ephemeral       time.Duration     `json:"ephemeral_ns,omitempty"`
	// Count is how many more nodes may enrol with a token for several.
	Count   int       `json:"count,omitempty"`
	Replace bool      `json:"replace,omitempty"`
	Expires time.Time `json:"expires"`
}
