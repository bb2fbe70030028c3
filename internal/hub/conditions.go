package hub

import (
	"context"
	"fmt"
	"slices"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/alerts"
	"postern/internal/hub/checks"
	"postern/internal/hub/config"
	"postern/internal/hub/registry"
	"postern/internal/hub/rollout"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// raiseAlerts compares the fleet with the alerts that are firing, each second
// and when a check changes. It spends at most a hundredth of the time on that.
func (h *Hub) raiseAlerts(ctx context.Context) error {
	for backoff.Sleep(ctx, time.Second, h.checks.Changed) {
		cfg := h.config.Load()
		if len(cfg.Webhooks) == 0 {
			continue // so that a webhook that is added later hears of what is wrong then
		}
		started := time.Now()
		conditions := slices.Concat(h.checkConditions(cfg), h.hubConditions(cfg), h.nodeConditions(cfg))
		rest := 100 * time.Since(started)
		if err := h.alerts.Update(conditions); err != nil {
			h.log.Error("cannot raise alerts", "error", err)
			rest = 10 * time.Second
		}
		backoff.Sleep(ctx, min(rest, 10*time.Second), nil)
	}
	return nil
}

func (h *Hub) checkConditions(cfg *config.Hub) (conditions []alerts.Condition) {
	soon := time.Now().Add(time.Duration(cfg.AlertCertWithin))
	h.checks.EachTrouble(soon, func(t checks.Trouble) {
		subject := t.Check
		if t.Node != "" {
			subject += " on " + t.Node
		}
		add := func(kind string, class alerts.Class, decided bool, format string, args ...any) {
			conditions = append(conditions, alerts.Condition{
				Kind: kind, Class: class, Subject: subject, Undecided: !decided || t.Muted,
				Message: "check " + subject + " " + fmt.Sprintf(format, args...),
			})
		}
		// Only `up` ends an outage: losing sight of a service is no recovery.
		if t.LastResult.Verdict != wire.Up {
			add("check", alerts.Outage, t.Failures >= t.AlertAfter, "is %s, as seen from %s: %s", t.Failure.Verdict, t.Failure.Node, t.Failure.Reason)
		}
		if t.LastResult.Verdict == wire.Unmeasured {
			add("unmeasured", alerts.Monitoring, t.Blind >= t.AlertAfter, "is unmeasured: %s", t.LastResult.Reason)
		}
		if !t.CertExpiry.IsZero() && t.CertExpiry.Before(soon) {
			add("certificate", alerts.Attention, true, "meets a certificate that expires on %s", t.CertExpiry.Format(time.DateOnly))
		}
	})
	return conditions
}

var targetAlerts = map[wire.TargetState]string{wire.Failed: "apply", wire.Blocked: "blocked", wire.Drifted: "drift", wire.Held: "held"}

func (h *Hub) hubConditions(cfg *config.Hub) (conditions []alerts.Condition) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.vault.State() == vault.Locked {
		conditions = append(conditions, alerts.Condition{
			Kind: "locked", Class: alerts.Monitoring, Subject: "hub", Undecided: time.Since(h.lockedAt) < time.Duration(cfg.AlertLockedAfter),
			Message: "the hub is locked, so it delivers and checks nothing: run `postern unlock`",
		})
	}
	if cfg.BackupCommand != nil && (h.backupFailure != "" || h.sending() != nil) {
		conditions = append(conditions, alerts.Condition{
			Kind: "backup", Class: alerts.Attention, Subject: "hub", Undecided: h.backupFailure == "", Message: h.backupFailure,
		})
	}
	for prefix, s := range h.stagings {
		if s.Phase == rollout.Halted {
			conditions = append(conditions, alerts.Condition{
				Kind: "rollout", Class: alerts.Attention, Subject: prefix, Message: fmt.Sprintf("the rollout of %s has halted: %s", prefix, s.Reason),
			})
		}
	}
	return conditions
}

func (h *Hub) nodeConditions(cfg *config.Hub) (conditions []alerts.Condition) {
	h.eachSession(func(node *registry.Node, s *session) {
		if !s.online() && !s.lastSeen.IsZero() {
			conditions = append(conditions, alerts.Condition{
				Kind: "silent", Class: alerts.Monitoring, Subject: node.Name,
				Undecided: min(time.Since(s.lastSeen), time.Since(h.started)) < time.Duration(cfg.AlertSilentAfter),
				Message:   fmt.Sprintf("node %s is silent: %s", node.Name, s.whyOffline()),
			})
		}
		if s.failure != "" {
			conditions = append(conditions, alerts.Condition{
				Kind: "upload", Class: alerts.Attention, Subject: node.Name, Message: fmt.Sprintf("cannot follow a file of %s: %s", node.Name, s.failure),
			})
		}
		for _, t := range s.targets {
			// A target that is being tried again has not recovered yet.
			trying := t.State == wire.Applying || t.State == wire.Waiting
			if !trying && targetAlerts[t.State] == "" {
				continue
			}
			for state, kind := range targetAlerts {
				if subject := node.Name + "/" + t.Name; trying || state == t.State {
					conditions = append(conditions, alerts.Condition{
						Kind: kind, Class: alerts.Attention, Subject: subject, Undecided: trying,
						Message: fmt.Sprintf("target %s is %s: %s", subject, t.State, t.Reason),
					})
				}
			}
		}
	})
	return conditions
}

// sendHeartbeats pings heartbeat_url while the hub is unlocked and can write its database.
func (h *Hub) sendHeartbeats(ctx context.Context) error {
	for failing := false; backoff.Sleep(ctx, time.Duration(h.config.Load().HeartbeatEvery), h.reconfigured); {
		address := h.config.Load().HeartbeatURL
		if address == "" || h.vault.State() != vault.Unlocked {
			continue
		}
		h.Summary() // it hangs if the hub does
		err := h.db.Update(func(store.Tx) error { return nil })
		if err == nil {
			err = alerts.Ping(ctx, address)
		}
		if err != nil && !failing && ctx.Err() == nil {
			h.log.Warn("cannot ping heartbeat_url", "error", err)
		}
		failing = err != nil
	}
	return nil
}
