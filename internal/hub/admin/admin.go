// Package admin answers the operator. It authorises and audits each command,
// cuts each answer down to the caller's scope, and keeps no state.
// The commands on secrets are in package secretadmin.
package admin

import (
	"os"

	"postern/internal/backoff"
	"postern/internal/hub/admin/gate"
	"postern/internal/hub/admin/secretadmin"
	"postern/internal/hub/alerts"
	"postern/internal/hub/approvals"
	"postern/internal/hub/audit"
	"postern/internal/hub/backup"
	"postern/internal/hub/checks"
	"postern/internal/hub/expiry"
	"postern/internal/hub/fleet"
	"postern/internal/hub/journald"
	"postern/internal/hub/members"
	"postern/internal/hub/nodeserver"
	"postern/internal/hub/registry"
	"postern/internal/hub/rollout"
	"postern/internal/hub/rotation"
	"postern/internal/hub/uploads"
	"postern/internal/hub/vault"
	"postern/internal/localapi"
)

// Admin has a method for each call of the admin API.
type Admin struct {
	gate.Gate
	secretadmin.Secrets

	Vault     *vault.Vault
	Registry  *registry.Registry
	Fleet     *fleet.Fleet
	Rollouts  *rollout.Rollouts
	Rotations *rotation.Rotations
	Approvals *approvals.Approvals
	Members   *members.Members
	Uploads   *uploads.Uploads
	Server    *nodeserver.Server
	Checks    *checks.Board
	Alerts    *alerts.Alerts
	Backups   *backup.Runner
	Calendar  *expiry.Calendar
	Journal   *journald.Copier
	// Membership is set before the other parts are made.
	Membership Membership
	// LockChanged is raised when the vault is locked or unlocked.
	LockChanged backoff.Signal
	// UnlockFailure is set before the first call, if unattended unlock had a fault.
	UnlockFailure string
}

// Caller is the operator behind an admin call.
type Caller = localapi.Caller

// Itself is the caller for what the hub does unasked.
func Itself() Caller { return Caller{UID: os.Geteuid(), Name: audit.Hub} }

type none = localapi.None
