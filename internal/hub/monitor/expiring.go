package monitor

import (
	"fmt"
	"time"

	"postern/internal/hub/alerts"
	"postern/internal/hub/config"
	"postern/internal/hub/expiry"
)

// mostExpiring is how many secrets have an alert of their own, so that one date on a whole folder floods no webhook.
const mostExpiring = 20

// expiryConditions has one more alert for all the secrets beyond those that expire first.
func (m *Monitor) expiryConditions(cfg *config.Hub) (conditions []alerts.Condition) {
	due, err := m.Calendar.Due(m.DB, time.Duration(cfg.AlertCertWithin))
	add := func(subject, message string) {
		conditions = append(conditions, alerts.Condition{Kind: "expiring", Class: config.Attention, Subject: subject, Message: message})
	}
	if err != nil {
		add("any secret", "the hub cannot tell which secrets expire: "+err.Error())
	}
	for _, s := range due[:min(len(due), mostExpiring)] {
		add(s.Name, describeSecret(s))
	}
	if more := len(due) - mostExpiring; more > 0 {
		add("other secrets", fmt.Sprintf("%d more secrets have expired or soon will: see `postern status`", more))
	}
	return conditions
}

func describeSecret(s expiry.Secret) string {
	message := "the secret " + s.Name + " " + describeExpiry(s.Expiry)
	if !s.Start.IsZero() {
		message = "a certificate in " + message
	}
	if s.Owner != "" {
		message += "; its owner is " + s.Owner
	}
	return message
}
