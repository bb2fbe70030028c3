package api

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"postern/internal/localapi"
	"postern/internal/names"
)

// The calls on the hubs that share a vault.
const (
	InviteHub localapi.Call[HubInviteRequest, HubInvited] = "hub/invite"
	JoinHub   localapi.Call[HubJoinRequest, Hubs]         = "hub/join"
	ListHubs  localapi.Call[none, Hubs]                   = "hub/ls"
	// TransferHub takes a member's name, or "" for the best standby.
	TransferHub localapi.Call[string, Hubs]            = "hub/transfer"
	RemoveHub   localapi.Call[string, Hubs]            = "hub/remove"
	RecoverHub  localapi.Call[HubRecoverRequest, Hubs] = "hub/recover"
)

// HubInviteRequest fixes a new member's Name.
type HubInviteRequest struct {
	Name string        `json:"name"`
	Life time.Duration `json:"life_ns"`
	// Own is the name for the inviting hub, if that is still alone. The default is its host name.
	Own string `json:"own_name,omitempty"`
	// OwnAddress is the host and port at which other hubs reach it. The default is from its url.
	OwnAddress string `json:"own_address,omitempty"`
}

// HubJoinRequest uses a token. Address is the host and port at which the other hubs reach the new one.
type HubJoinRequest struct {
	Token   Plain  `json:"token"`
	Address string `json:"address,omitempty"`
}

// Clear clears the token.
func (r HubJoinRequest) Clear() { r.Token.Clear() }

// HubInvited is a token for one hub, shown once.
type HubInvited struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// HubRecoverRequest makes the hub that takes it the only member.
type HubRecoverRequest struct {
	// DryRun only checks that a recovery is allowed, and lists the members.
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
	// MayFail is how many more members can be lost while a majority is left, with one unlocked hub in it.
	MayFail int         `json:"may_fail"`
	Members []HubMember `json:"members"`
	// Invites is the tokens with which a hub can still join. Only `hub/ls` has them, for an administrator.
	Invites []OpenHubInvite `json:"invites,omitempty"`
	// Stale is set if the active hub did not give this list.
	Stale *Stale `json:"stale,omitempty"`
}

// OpenHubInvite is a token for a hub that has not been spent.
type OpenHubInvite struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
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
	// Fault is the error that keeps it from following the active hub, if it has reported one.
	Fault string `json:"fault,omitempty"`
	// ConfigDiffers is the keys in which its config is not the active hub's.
	ConfigDiffers []string `json:"config_differs,omitempty"`
	// Upkeep has a sentence for each part of its own config that is not in force, and for a failed unattended unlock.
	Upkeep []string `json:"upkeep,omitempty"`
	// ShutOutBy lists the listening nodes that would refuse it, because it is not in their hub_addresses.
	ShutOutBy []string `json:"shut_out_by,omitempty"`
}

// Stale marks an answer from a member's own copy of the database.
type Stale struct {
	// AsOf is when the copy was last known to be current. It is zero if not since the member started.
	AsOf time.Time `json:"as_of,omitzero"`
	// Why is the reason that the member cannot ask the active hub.
	Why string `json:"why"`
	// Removed says that the hub is no longer a member. The answer is then otherwise empty. Erased says that it has
	// also deleted its copy.
	Removed bool `json:"removed,omitempty"`
	Erased  bool `json:"erased,omitempty"`
}

// Locking is the result of Lock.
type Locking struct {
	// Locked is the members that are now locked, and Unreached those that could not be told.
	Locked    []string `json:"locked,omitempty"`
	Unreached []string `json:"unreached,omitempty"`
}

// NeedsAttention reports whether any member is not as it should be.
func (h Hubs) NeedsAttention() bool {
	return slices.ContainsFunc(h.Members, func(m HubMember) bool {
		return m.Role == HubUnreachable || m.Vault != Unlocked || m.Fault != "" ||
			len(m.ConfigDiffers)+len(m.Upkeep)+len(m.ShutOutBy) > 0
	})
}

// Describe is one line on the members, for a reader who does not see their list.
func (h Hubs) Describe() string {
	if h.Active != "" && h.NeedsAttention() {
		return strings.TrimSuffix(h.Count(), ".") + "; some need attention in `postern hub ls`."
	}
	return h.Count()
}

// Count says how many members answer, and how many may fail.
func (h Hubs) Count() string {
	answering := 0
	for _, m := range h.Members {
		if m.Role != HubUnreachable {
			answering++
		}
	}
	line := fmt.Sprintf("%d of %d hubs answer", answering, len(h.Members))
	switch {
	case h.Active == "":
		return line + ", and none is active. Start the others; if they are lost for good, see `postern hub recover`."
	case h.MayFail == 0:
		line += ", " + h.Active + " is active, and none may fail"
	default:
		line += fmt.Sprintf(", %s is active, and %d may fail", h.Active, h.MayFail)
	}
	return line + "."
}

// Notes has a sentence for each thing that would go wrong if m took over.
func (m HubMember) Notes() (notes []string) {
	if m.Role == HubUnreachable {
		notes = append(notes, m.Name+" does not answer.")
	}
	if m.Fault != "" {
		notes = append(notes, m.Name+": "+m.Fault+".")
	}
	if m.Vault == Locked && m.Role != HubUnreachable {
		notes = append(notes, m.Name+" is locked, so it cannot deliver: run `postern unlock` on it.")
	}
	if m.ConfigDiffers != nil {
		notes = append(notes, "The config of "+m.Name+" differs in "+strings.Join(m.ConfigDiffers, ", ")+".")
	}
	for _, line := range m.Upkeep {
		notes = append(notes, "On "+m.Name+": "+line)
	}
	if m.ShutOutBy != nil {
		notes = append(notes, m.Name+" is not in the hub_addresses of "+names.Summarise(m.ShutOutBy)+".")
	}
	return notes
}

// Describe says how old an answer is. ago formats a time.
func (s Stale) Describe(ago func(time.Time) string) string {
	switch {
	case s.Erased:
		return "This hub serves nothing: it has been removed from the hubs, and has erased its copy of the database. " +
			"Stop it and delete its state directory, or have it join again."
	case s.Removed:
		return "This hub serves nothing: it has been removed from the hubs. " +
			"It still has an old copy of the database, which no purge reaches. " +
			"Stop it and delete its state directory, or have it join again."
	case s.AsOf.IsZero():
		return "This answer is from this hub's own copy, which has not been current since the hub started: " + s.Why + "."
	}
	return "This answer is from this hub's own copy, which was last current " + ago(s.AsOf) + ": " + s.Why + "."
}

// OutcomeUnknown is the error of a change whose answer was lost because of cause.
func OutcomeUnknown(cause error) error {
	return CodeOutcomeUnknown.Errorf(
		"the change may or may not have been made, so see `postern audit` before you try again: %w", cause)
}

const lockedStandby = "standby"

// ErrLockedStandby is returned by a locked standby. It needs the master key to pass a call to the active hub.
var ErrLockedStandby error = &localapi.Error{
	Code: string(CodeLocked), Detail: lockedStandby,
	Err: errors.New("this hub is a locked standby, so it cannot pass commands on: " +
		"run `postern unlock` here, or use another hub"),
}

// IsLockedStandby reports whether err is ErrLockedStandby, also after it has crossed the socket.
func IsLockedStandby(err error) bool {
	code, detail := localapi.Explain(err)
	return Code(code) == CodeLocked && string(detail) == strconv.Quote(lockedStandby)
}
