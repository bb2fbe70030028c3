package monitor

import (
	"strings"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/alerts"
	"postern/internal/hub/config"
)

// rotationConditions lets an alert end only when its rotation has moved on, and not while that takes another try.
func (m *Monitor) rotationConditions() (conditions []alerts.Condition) {
	canSend := m.Vault.CheckCanSend() == nil // or the hub has an alert of its own
	for _, r := range m.Rotations.List(access.Everything) {
		add := func(kind config.AlertKind, holds, mayHold bool, what string) {
			if holds || mayHold {
				message := "rotation " + r.Name + " " + what + ": " + strings.Join(r.Notes(), "; ")
				conditions = append(conditions, alerts.Condition{Kind: kind, Class: config.Attention, Subject: r.Name, Message: message, Undecided: !holds})
			}
		}
		delivered := r.Step != api.StepIdle && r.Step != api.StepAdd && r.Step != api.StepProve
		add("rotation", r.Failure != "", false, "needs attention")
		add("overdue", r.Overdue && canSend, !delivered && (r.Step != api.StepIdle || r.Asked || r.Restored || r.Due), "is held up")
		add("unretired", r.Stuck && canSend, delivered && r.Step != api.StepKeepOld, "cannot take a password off the server")
	}
	return conditions
}
