// Package api is the hub's admin API: its calls, their JSON and their error
// codes. The listings of `postern --json` are these types. It imports no hub code.
package api

import (
	"encoding/base64"
	"slices"
	"time"

	"postern/internal/localapi"
	"postern/internal/secret"
	"postern/internal/wire"
)

type none = localapi.None

// The calls on the vault and its audit log.
const (
	Init     localapi.Call[Plain, Plain]            = "init"
	Unlock   localapi.Call[Plain, none]             = "unlock"
	BootKey  localapi.Call[Plain, Plain]            = "boot-key"
	Lock     localapi.Call[none, Locking]           = "lock"
	State    localapi.Call[none, VaultState]        = "state"
	Reload   localapi.Call[none, ConfigGaps]        = "reload"
	Set      localapi.Call[SetRequest, Edited]      = "set"
	Get      localapi.Call[Ref, Plain]              = "get"
	List     localapi.Call[string, []Listed]        = "ls"
	Complete localapi.Call[string, []string]        = "complete"
	History  localapi.Call[string, []Version]       = "history"
	Remove   localapi.Call[RemoveRequest, Edited]   = "rm"
	Rollback localapi.Call[RollbackRequest, Edited] = "rollback"
	Wait     localapi.Stream[WaitRequest, []Use]    = "wait"
	Who      localapi.Call[string, Usage]           = "who"

	Audit       localapi.Stream[AuditRequest, []AuditEntry] = "audit"
	VerifyAudit localapi.Call[wire.Digest, AuditHead]       = "audit/verify"
)

// Plain is a secret on the admin socket, the one place where it is marshalled.
// In JSON it is base64.
type Plain struct{ secret.Value }

// MarshalJSON exposes the value.
func (p Plain) MarshalJSON() ([]byte, error) {
	quoted := make([]byte, 0, base64.StdEncoding.EncodedLen(p.Len())+2)
	return append(base64.StdEncoding.AppendEncode(append(quoted, '"'), p.Expose()), '"'), nil
}

// UnmarshalText undoes MarshalJSON, which is no MarshalText because a logger would call that.
func (p *Plain) UnmarshalText(text []byte) error {
	value, err := base64.StdEncoding.AppendDecode(nil, text)
	p.Value = secret.New(value)
	return err
}

// Values is secrets by name.
type Values map[string]Plain

// ValuesOf shares the bytes of set.
func ValuesOf(set secret.Set) Values {
	values := make(Values, len(set))
	for name, value := range set {
		values[name] = Plain{value}
	}
	return values
}

// Set undoes ValuesOf.
func (v Values) Set() secret.Set {
	set := make(secret.Set, len(v))
	for name, value := range v {
		set[name] = value.Value
	}
	return set
}

// Clear clears every value.
func (v Values) Clear() {
	for _, value := range v {
		value.Clear()
	}
}

// SetRequest stores values as one revision.
type SetRequest struct {
	Values     `json:"values"`
	AllowEmpty bool `json:"allow_empty,omitempty"`
	// AllowNewEmpty allows an empty value, unless it would replace one that is not empty.
	AllowNewEmpty bool `json:"allow_new_empty,omitempty"`
	// IfVersion is the versions that names must have now, or 0 for not set.
	IfVersion map[string]uint64 `json:"if_version,omitempty"`
	// IfMissing leaves the names that are set as they are.
	IfMissing bool `json:"if_missing,omitempty"`
	// Unlink allows a derived value to be replaced, and so to stop following its sources.
	Unlink bool `json:"unlink,omitempty"`
	// NoFolders refuses a new name that is already the name of a folder.
	NoFolders bool `json:"no_folders,omitempty"`
	// Generated says that the values were just made at random, so that no node had them before a restore.
	Generated bool `json:"generated,omitempty"`
	// Details apply to every name, except those that IfMissing skips.
	Details
	Care
}

// RollbackRequest makes earlier values current again, as one revision.
type RollbackRequest struct {
	// Ref is one secret's version, or with Version 0 the one before its current one.
	Ref
	// Revision is a whole change to undo. Give either this or Ref.
	Revision uint64 `json:"revision,omitempty"`
	Care
}

// Care is the options that every change takes.
type Care struct {
	// Verify first has nodes log in with the values, through the checks that use them.
	Verify bool `json:"verify,omitempty"`
	// NoRollout sends the change to every node at once.
	NoRollout bool `json:"no_rollout,omitempty"`
	// DryRun only says what would change.
	DryRun bool `json:"dry_run,omitempty"`
}

// Ref is a secret's version. Version 0 is the current one for Get.
type Ref struct {
	Name    string `json:"name"`
	Version uint64 `json:"version,omitempty"`
}

// RemoveRequest removes names as one revision.
type RemoveRequest struct {
	Names []string `json:"names"`
	// Force removes a name that is in use.
	Force bool `json:"force,omitempty"`
	// Purge deletes every version too, and leaves none of their ciphertext in the database.
	Purge bool `json:"purge,omitempty"`
	// Recursive also removes everything below each name.
	Recursive bool `json:"recursive,omitempty"`
	DryRun    bool `json:"dry_run,omitempty"`
}

// Effect is what an edit does to one name.
type Effect string

// The effects.
const (
	Created   Effect = "created"
	Changed   Effect = "changed"
	Unchanged Effect = "unchanged"
	Removed   Effect = "removed"
)

// Edited is the result of an edit.
type Edited struct {
	Revision uint64       `json:"revision"`
	Secrets  []EditedName `json:"secrets"`
	// Changed says whether anything was stored, or in a dry run would be.
	Changed bool `json:"changed"`
	// Hidden counts the derived values that it changes outside the caller's scope.
	Hidden int `json:"hidden,omitempty"`
	// Erased lists the other names that lost old versions in a purge, because those had the same values.
	Erased []string `json:"erased,omitempty"`
	// Remains is the other names that still have a purged value, now or in their history.
	Remains []string `json:"remains,omitempty"`
	// LostBy lists the targets and checks that still use a name which was moved away.
	LostBy []string `json:"lost_by,omitempty"`
	// NeedsForce says that the change of a dry run would be refused without Force.
	NeedsForce bool `json:"needs_force,omitempty"`
	// Targets lists those that select a changed name. In a dry run, each has its Effect.
	Targets []Use `json:"targets,omitempty"`
	// Checks is those that a dry run would run again.
	Checks []string `json:"checks,omitempty"`
	// Trials is the results of the checks that Verify ran.
	Trials []Trial `json:"trials,omitempty"`
	// Rollouts is the prefixes whose rollouts the edit began.
	Rollouts []string `json:"rollouts,omitempty"`
	// Queued says that its rollout waits for an earlier one.
	Queued bool `json:"queued,omitempty"`
	// TakenOver is the revisions of the open rollouts that the edit took over. Carried is the other names in those
	// rollouts, which are now delivered with this edit.
	TakenOver []uint64     `json:"taken_over,omitempty"`
	Carried   []EditedName `json:"carried,omitempty"`
	// StillHalted is the revisions of halted rollouts that have another value for a name which the edit left
	// unchanged.
	StillHalted []uint64 `json:"still_halted,omitempty"`
}

// Names lists the names in the edit, changed or not.
func (e Edited) Names() (names []string) {
	for _, secret := range e.Secrets {
		names = append(names, secret.Name)
	}
	return names
}

// EditedName is one name in an edit.
type EditedName struct {
	Name    string  `json:"name"`
	Version uint64  `json:"version"`
	Effect  Effect  `json:"effect"`
	Origin  *Origin `json:"origin,omitempty"`
	// LostExpiry says that the previous value had a date from `set --expires`, and the new one has none.
	LostExpiry bool `json:"lost_expiry,omitempty"`
}

// Versions returns the version that the edit leaves each of its names at, or 0 for one that is not set.
func (e Edited) Versions() map[string]uint64 {
	versions := make(map[string]uint64, len(e.Secrets))
	for _, secret := range slices.Concat(e.Secrets, e.Carried) {
		versions[secret.Name] = secret.Version
		if secret.Effect == Removed {
			versions[secret.Name] = 0
		}
	}
	return versions
}

// WaitRequest waits for the targets that use the names in Versions, until each has the change at Revision.
type WaitRequest struct {
	Versions map[string]uint64 `json:"versions"`
	Revision uint64            `json:"revision"`
	Timeout  time.Duration     `json:"timeout_ns"`
}

// Use is a target that uses a secret.
type Use struct {
	Node string `json:"node"`
	Target
	// Version is the version of the secret that the target has, in Who.
	Version uint64 `json:"version,omitempty"`
	// Unknown says that the target has values which this hub has no record of sending it.
	Unknown bool `json:"unknown,omitempty"`
	// OverriddenBy is the secret that the file has instead, because a later selector has the same key.
	OverriddenBy string `json:"overridden_by,omitempty"`
	// Away says that a wait has given up on the target, since its node is ephemeral and offline.
	Away bool `json:"away,omitempty"`
	// Effect is what the change in a dry run would do to the target, and Why is the reason.
	Effect TargetEffect `json:"effect,omitempty"`
	Why    string       `json:"why,omitempty"`
}

// TargetEffect is what a change would do to one target.
type TargetEffect string

// The effects.
const (
	Rewritten  TargetEffect = "rewritten"
	Untouched  TargetEffect = "untouched"
	WouldHold  TargetEffect = "held"
	WouldBlock TargetEffect = "blocked"
	WouldFail  TargetEffect = "failed"
)

// Usage is everything that uses one secret.
type Usage struct {
	Name      string       `json:"name"`
	Version   uint64       `json:"version"`
	Targets   []Use        `json:"targets"`
	Checks    []string     `json:"checks"`
	Leftovers []LeftoverOn `json:"leftovers,omitempty"`
	// AdminOf is the rotations that have it as their admin_secret.
	AdminOf []string `json:"admin_of,omitempty"`
	// Origin is that of the current version, and Derived the secrets that follow it, directly or not.
	Origin  *Origin  `json:"origin,omitempty"`
	Derived []string `json:"derived,omitempty"`
	// Stopped is those of Derived that have kept an earlier value.
	Stopped []string `json:"stopped,omitempty"`
	// ReachedThroughDerived lists the targets and checks that use the Derived secrets.
	ReachedThroughDerived []string `json:"reached_through_derived,omitempty"`
}

// LeftoverOn is a leftover, and the node that has it.
type LeftoverOn struct {
	Node string `json:"node"`
	wire.Leftover
}
