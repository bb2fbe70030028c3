package api

import (
	"time"

	"postern/internal/localapi"
	"postern/internal/names"
	"postern/internal/wire"
)

// The calls on the fleet.
const (
	GetStatus localapi.Call[StatusRequest, Status]  = "status"
	Invite    localapi.Call[InviteRequest, Invited] = "invite"
	ListNodes localapi.Call[none, []Node]           = "node/ls"
	ShowNode  localapi.Call[string, NodeDetail]     = "node/show"
	Grant     localapi.Call[Amendment, Amended]     = "node/grant"
	Label     localapi.Call[Amendment, Amended]     = "node/label"
	Endpoint  localapi.Call[EndpointRequest, Node]  = "node/endpoint"
	Poll      localapi.Call[string, Node]           = "node/poll"
	ResetMark localapi.Call[string, Node]           = "node/reset-mark"
	Revoke    localapi.Call[string, Departed]       = "node/revoke"
	Retry     localapi.Call[[]string, []Use]        = "retry"

	PollAndWait localapi.Call[string, Node]       = "node/poll-and-wait"
	Unmatched   localapi.Call[[]string, []string] = "unmatched"
)

// StatusRequest is for the fleet's status, or the rollouts'.
type StatusRequest struct {
	// RolloutSecrets lists the names in each rollout, which may be the whole vault's.
	RolloutSecrets bool `json:"rollout_secrets,omitempty"`
}

// Status is the whole fleet.
type Status struct {
	Vault    VaultState     `json:"vault"`
	Revision uint64         `json:"revision"`
	Nodes    []Node         `json:"nodes"`
	Checks   []CheckSummary `json:"checks"`
	Rollouts []Rollout      `json:"rollouts"`
	// Rotations leaves out those that only wait for their time.
	Rotations []Rotation   `json:"rotations,omitempty"`
	Backup    BackupStatus `json:"backup,omitzero"`
	// FailingWebhooks is why alerts do not go out, by the webhook's name.
	FailingWebhooks map[string]string `json:"failing_webhooks,omitempty"`
	Upkeep
	Overdue Overdue `json:"overdue,omitzero"`
	// Unconfirmed is a hub that was restored, and sends nothing until its nodes are confirmed.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Hubs is nil for a hub that is alone.
	Hubs  *Hubs  `json:"hubs,omitempty"`
	Stale *Stale `json:"stale,omitempty"`
}

// NodeState says whether the hub is in contact with a node.
type NodeState string

// The states of a node.
const (
	Online  NodeState = "online"
	Offline NodeState = "offline"
	Revoked NodeState = "revoked"
	// StateUnknown is the state of every node in a Stale answer.
	StateUnknown NodeState = "unknown"
)

// Node is a node's record and its last report.
type Node struct {
	Name            string            `json:"name"`
	ID              wire.NodeID       `json:"id"`
	Mode            string            `json:"mode"`
	Endpoint        string            `json:"endpoint,omitempty"`
	Labels          map[string]string `json:"labels"`
	Grants          []string          `json:"grants"`
	RequireApproval bool              `json:"require_approval"`
	State           NodeState         `json:"state"`
	Reason          string            `json:"reason,omitempty"`
	// GrantedBy says where each of Grants comes from.
	GrantedBy []GrantOrigin `json:"granted_by,omitempty"`
	// Ephemeral, if set, is how long the node may be offline before the hub removes it.
	Ephemeral time.Duration `json:"ephemeral_ns,omitempty"`
	// Cloned says that several machines report with its keys.
	Cloned bool `json:"cloned,omitempty"`
	// Rotating says that the node has not yet switched to new keys, its own or the hub's.
	Rotating bool `json:"rotating,omitempty"`
	// ConfigFault is the error in its config. It then runs on its last good config.
	ConfigFault string `json:"config_fault,omitempty"`
	// Leftovers are files that it wrote, and that no target updates any more.
	Leftovers []wire.Leftover `json:"leftovers,omitempty"`
	// Sources are the files that it can upload.
	Sources    []wire.Source `json:"sources,omitempty"`
	Enrolled   time.Time     `json:"enrolled"`
	LastSeen   time.Time     `json:"last_seen,omitzero"`
	LastPolled time.Time     `json:"last_polled,omitzero"`
	Host       wire.Host     `json:"host,omitzero"`
	Targets    []Target      `json:"targets"`
}

// GrantOrigin is one reason for which a node may receive a prefix.
type GrantOrigin struct {
	Prefix string `json:"prefix"`
	// Config is the FILE:LINE of a [[grant]], and To the name or label by which that picks the node.
	// Both are empty for a grant of the node's own, from `invite` or `node grant`.
	Config string `json:"config,omitempty"`
	To     string `json:"to,omitempty"`
}

// Behind is a target whose node has not taken the latest values. Only the hub
// can know this state.
const Behind wire.TargetState = "behind"

// Target is one target as the hub sees it.
type Target struct {
	Name      string           `json:"target"`
	Selectors []names.Selector `json:"secrets"`
	State     wire.TargetState `json:"state"`
	Reason    string           `json:"reason,omitempty"`
	// Revision is the vault's revision when the target was sent the values that it has.
	Revision uint64 `json:"revision"`
	// Hooks says what the node reloads or restarts when the target changes.
	Hooks string `json:"hooks,omitempty"`
}

// Good reports whether the target needs nobody's attention.
func (t Target) Good() bool { return t.State == wire.Current || t.State == wire.WouldChange }

// Underway reports whether the target's outcome is yet to come.
func (t Target) Underway() bool {
	return t.State == Behind || t.State == Staged || t.State == wire.Applying ||
		t.State == wire.Waiting && !t.WaitsForPartner()
}

// WaitsForPartner reports whether the node has the target's values, and holds them back until another
// target can change too. That needs a person. A target that only has no values yet gives no reason.
func (t Target) WaitsForPartner() bool { return t.State == wire.Waiting && t.Reason != "" }

// NodeDetail adds every secret that the node was ever sent.
type NodeDetail struct {
	Node
	Received []string `json:"received"`
}

// InviteRequest fixes a new node's name, labels and grants.
type InviteRequest struct {
	Name            string        `json:"name"`
	Labels          []string      `json:"labels,omitempty"`
	Grants          []string      `json:"grants,omitempty"`
	Life            time.Duration `json:"life_ns"`
	RequireApproval bool          `json:"require_approval,omitempty"`
	// Count is how many nodes may enrol with the token. Each is named Name-HOSTNAME.
	Count int `json:"count,omitempty"`
	// HubURL is the one address to put in the token, in place of those of all the hubs.
	HubURL string `json:"hub_url,omitempty"`
	// Adopt leaves the hub's address out, so that the node prints its request.
	Adopt   bool `json:"adopt,omitempty"`
	Replace bool `json:"replace,omitempty"`
	// Ephemeral, if set, is how long the node may be offline before the hub removes it.
	Ephemeral time.Duration `json:"ephemeral_ns,omitempty"`
	// IfNeeded makes no token if an active node has the name.
	IfNeeded bool `json:"if_needed,omitempty"`
}

// Invited is an invite's token, shown once.
type Invited struct {
	Token string `json:"token"`
	URL   string `json:"url"`
	// OtherURLs are those of the other hubs, if the token has them.
	OtherURLs []string  `json:"other_urls,omitempty"`
	Grants    []string  `json:"grants"`
	Expires   time.Time `json:"expires,omitzero"`
	// Places are the rules in the config that will apply to the node because of its name.
	Places []string `json:"places,omitempty"`
	// Changed is false if no token was needed. Grants are then the node's own.
	Changed bool `json:"changed"`
}

// Amendment adds grants or labels to a node, or removes them.
type Amendment struct {
	Node   string   `json:"node"`
	Words  []string `json:"words"`
	Remove bool     `json:"remove,omitempty"`
}

// Amended is a node after an Amendment.
type Amended struct {
	Node
	// Changed is false if there was nothing to add or remove.
	Changed bool `json:"changed"`
}

// EndpointRequest says where to poll a node. An empty URL means that it dials.
type EndpointRequest struct {
	Node string `json:"node"`
	URL  string `json:"url"`
}
