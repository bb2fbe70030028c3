package monitor

import (
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/alerts"
	"postern/internal/hub/config"
	"postern/internal/hub/redundancy"
)

var weaknessAlerts = map[redundancy.Kind]config.AlertKind{
	redundancy.Away: "member", redundancy.LockedStandby: "standby", redundancy.ConfigDiffers: "mismatch",
}

// allHubs is the subject of an alert that is about no one member.
const allHubs = "hubs"

// memberWatch remembers since when each weakness has lasted, so that a reboot or an edit of each hub in turn is quiet.
type memberWatch struct{ since map[alertKey]time.Time }

type alertKey struct {
	kind    config.AlertKind
	subject string
}

func (w *memberWatch) conditions(hubs api.Hubs, grace time.Duration) (conditions []alerts.Condition) {
	// After `postern lock` all are locked, which is one alert.
	allLocked := !slices.ContainsFunc(hubs.Members, func(m api.HubMember) bool { return m.Vault == api.Unlocked })
	since := map[alertKey]time.Time{}
	for _, weakness := range redundancy.Weaknesses(hubs) {
		key := alertKey{weaknessAlerts[weakness.Kind], weakness.Member}
		if key.kind == "" {
			continue
		}
		if key.subject == "" {
			key.subject = allHubs
		}
		began, known := w.since[key]
		if !known || allLocked && weakness.Kind == redundancy.LockedStandby {
			began = time.Now()
		}
		since[key] = began
		conditions = append(conditions, alerts.Condition{
			Kind: key.kind, Class: config.Attention, Subject: key.subject,
			Message: weakness.Problem + "; " + weakness.Fix, Undecided: time.Since(began) < grace,
		})
	}
	w.since = since
	return append(conditions, unheard(hubs)...)
}

// unheard keeps the alerts about a member that says nothing of itself from ending, as just after a failover.
func unheard(hubs api.Hubs) (conditions []alerts.Condition) {
	for _, m := range hubs.Members {
		if m.Role != api.HubUnreachable && m.Vault != "" {
			continue
		}
		for _, key := range []alertKey{{"member", m.Name}, {"standby", m.Name}, {"mismatch", allHubs}} {
			conditions = append(conditions, alerts.Condition{Kind: key.kind, Subject: key.subject, Undecided: true})
		}
	}
	return conditions
}
