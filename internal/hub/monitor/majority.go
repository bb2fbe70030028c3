package monitor

import (
	"context"
	"fmt"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/alerts"
	"postern/internal/hub/config"
)

// Majority speaks up when its member knows of no active hub. No Monitor runs
// then, and nothing can be committed, so each member that is left speaks for itself.
type Majority struct {
	Hubs   func() api.Hubs
	Config func() *config.Hub
	Alert  *alerts.Direct
}

// Watch runs until ctx ends, on a standby too.
func (m Majority) Watch(ctx context.Context) error {
	for lastActive := time.Now(); backoff.Sleep(ctx, time.Second, nil); {
		cfg := m.Config()
		if len(cfg.Webhooks) == 0 {
			lastActive = time.Now()
			continue
		}
		hubs := m.Hubs()
		if len(hubs.Members) == 0 || hubs.Active != "" {
			lastActive = time.Now()
			m.Alert.End(ctx, cfg.Webhooks)
		} else if time.Since(lastActive) >= time.Duration(cfg.AlertLockedAfter) {
			m.Alert.Raise(ctx, cfg.Webhooks, noMajority(hubs))
		}
	}
	return nil
}

func noMajority(hubs api.Hubs) alerts.Condition {
	return alerts.Condition{
		Kind: "majority", Class: config.Monitoring, Subject: hubs.Asked,
		Message: fmt.Sprintf("hub %s reaches no majority of the %d hubs; unless the others have one, nothing is delivered or checked: "+
			"run `postern hub ls` there", hubs.Asked, len(hubs.Members)),
	}
}
