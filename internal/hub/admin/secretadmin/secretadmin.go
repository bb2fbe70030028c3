// Package secretadmin answers the operator's commands that read and change secrets.
package secretadmin

import (
	"postern/internal/hub/admin/gate"
	"postern/internal/hub/change"
	"postern/internal/hub/checks"
	"postern/internal/hub/exposure"
	"postern/internal/hub/fleet"
	"postern/internal/hub/registry"
	"postern/internal/hub/rollout"
	"postern/internal/hub/vault"
)

// Secrets has a method for each of those calls.
type Secrets struct {
	*gate.Gate
	Vault    *vault.Vault
	Registry *registry.Registry
	Fleet    *fleet.Fleet
	Changes  *change.Writer
	Rollouts *rollout.Rollouts
	Checks   *checks.Board
	Exposure *exposure.Ledger
}

// Caller is the operator behind an admin call.
type Caller = gate.Caller

// checksUsing names the checks that log in with any of the secrets.
func (ad *Secrets) checksUsing(secrets []string) []string {
	using := []string{}
	for _, rule := range ad.Checks.Using(secrets) {
		using = append(using, rule.Name)
	}
	return using
}

// rotationsAdministeredBy names the rotations whose admin_secret is any of the secrets.
func (ad *Secrets) rotationsAdministeredBy(secrets []string) (using []string) {
	byAdmin := map[string][]string{}
	for _, rotation := range ad.Config().Rotations {
		byAdmin[rotation.AdminSecret] = append(byAdmin[rotation.AdminSecret], rotation.Name)
	}
	for _, name := range secrets {
		using = append(using, byAdmin[name]...)
	}
	return using
}
