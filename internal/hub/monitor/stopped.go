package monitor

import (
	"postern/internal/hub/alerts"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
)

// stoppedConditions has one alert for all, since one person's leaving may stop thousands.
func (m *Monitor) stoppedConditions() []alerts.Condition {
	var stopped []string
	err := m.DB.View(func(tx store.Tx) error {
		for _, v := range vault.Stopped(tx) {
			stopped = append(stopped, v.Name)
		}
		return nil
	})
	var message string
	switch {
	case err != nil:
		message = "the hub cannot tell whether derived values have stopped: " + err.Error()
	case stopped != nil:
		message = "derived values have stopped following their sources, and keep their earlier values: " + names.Summarise(stopped)
	default:
		return nil
	}
	return []alerts.Condition{{Kind: "stopped", Class: config.Attention, Subject: "derived values", Message: message}}
}
