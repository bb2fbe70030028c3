package api

import "time"

// VaultState is whether the vault can be used.
type VaultState string

// The states.
const (
	Uninitialised VaultState = "uninitialised"
	Locked        VaultState = "locked"
	Unlocked      VaultState = "unlocked"
)

// Version is all that is known of one value without the master key.
type Version struct {
	Name   string `json:"name"`
	Number uint64 `json:"version"`
	// ID is random, so a hash of ids says nothing about content.
	ID       [16]byte  `json:"-"`
	Size     int       `json:"size"`
	Revision uint64    `json:"revision"`
	Time     time.Time `json:"time"`
	Actor    string    `json:"actor"`
	// Removed marks the version that `rm` makes. It has no value.
	Removed bool    `json:"removed,omitempty"`
	Origin  *Origin `json:"origin,omitempty"`
	Fate
}

// Fate says whether a version was taken back, denied or retired. It is set only in a history.
type Fate struct {
	// State is RolloutHalted or RolloutAborted if its change was taken back, at the revision TakenBackAt,
	// and RolloutTakenOver if a later version replaced it before its rollout had ended.
	State       RolloutPhase `json:"state,omitempty"`
	TakenBackAt uint64       `json:"taken_back_at,omitempty"`
	// DeniedBy is who last refused it an approval.
	DeniedBy string `json:"denied_by,omitempty"`
	// Retired says that the server no longer accepts this password, because a rotation replaced it.
	Retired bool `json:"retired,omitempty"`
}
