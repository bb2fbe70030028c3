package api

import (
	"time"

	"postern/internal/localapi"
)

// The calls on the hubs that share a vault.
const (
	InviteHub localapi.Call[HubInviteRequest, HubInvited] = "hub/invite"
	// JoinHub takes the token.
	JoinHub  localapi.Call[Plain, Hubs] = "hub/join"
	ListHubs localapi.Call[none, Hubs]  = "hub/ls"
	// TransferHub takes a member's name, or "" for the best standby.
	TransferHub localapi.Call[string, Hubs]            = "hub/transfer"
	RemoveHub   localapi.Call[string, Hubs]            = "hub/remove"
	RecoverHub  localapi.Call[HubRecoverRequest, Hubs] = "hub/recover"
)

// HubInviteRequest fixes a new member's Name.
type HubInviteRequest struct {
	Name string        `json:"name"`
	Life time.Duration `json:"life_ns"`
	// Own names the hub that invites, if it is still alone. The default is its host name.
	Own string `json:"own_name,omitempty"`
}

// HubInvited is a token for one hub, shown once.
type HubInvited struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// HubRecoverRequest makes the hub that takes it the only member.
type HubRecoverRequest struct {
	// DryRun only says whether it may, and lists the members as they are.
	DryRun bool `json:"dry_run,omitempty"`
}

// HubRole is a member's part at the moment.
type HubRole string

// The roles.
const (
	HubActive  HubRole = "active"
	HubStandby HubRole = "standby"
	// HubJoining is still being sent the database, and has no vote yet.
	HubJoining HubRole = "joining"
	// HubUnreachable does not answer the hub that made the list.
	HubUnreachable HubRole = "unreachable"
)

// Hubs is the members. A hub that is alone has none.
type Hubs struct {
	// Asked is the member that took the command.
	Asked string `json:"asked,omitempty"`
	// Active is empty if there is no majority.
	Active string `json:"active,omitempty"`
	Term   uint64 `json:"term,omitempty"`
	// MayFail is how many more members can be lost, with a majority left and one of that unlocked.
	MayFail int         `json:"may_fail"`
	Members []HubMember `json:"members"`
	// Stale is set if the active hub did not give this list.
	Stale *Stale `json:"stale,omitempty"`
}

// HubMember is one hub, as it last described itself.
type HubMember struct {
	Name    string     `json:"name"`
	URL     string     `json:"url"`
	Role    HubRole    `json:"role"`
	Vault   VaultState `json:"vault,omitempty"`
	Version string     `json:"version,omitempty"`
	// Lag is how many commits it is behind.
	Lag         uint64    `json:"lag"`
	LastContact time.Time `json:"last_contact,omitzero"`
	// Fault is why it cannot keep up, if it has said.
	Fault string `json:"fault,omitempty"`
	// ConfigDiffers is the keys in which its config is not the active hub's.
	ConfigDiffers []string `json:"config_differs,omitempty"`
	// ShutOutBy is the listening nodes whose hub_addresses would refuse it.
	ShutOutBy []string `json:"shut_out_by,omitempty"`
}

// Stale marks an answer from a member's own copy of the database.
type Stale struct {
	// AsOf is when the copy was last known to be current. It is zero if not since the member started.
	AsOf time.Time `json:"as_of,omitzero"`
	// Why says what keeps the member from asking the active hub.
	Why string `json:"why"`
}

// Locking is the result of Lock.
type Locking struct {
	// Locked is the members that are now locked, and Unreached those that could not be told.
	Locked    []string `json:"locked,omitempty"`
	Unreached []string `json:"unreached,omitempty"`
}
