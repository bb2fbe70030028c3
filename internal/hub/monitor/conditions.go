// Package monitor turns the state of the hub and its fleet into alerts, and sends the heartbeat.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/alerts"
	"postern/internal/hub/backup"
	"postern/internal/hub/checks"
	"postern/internal/hub/config"
	"postern/internal/hub/expiry"
	"postern/internal/hub/fleet"
	"postern/internal/hub/registry"
	"postern/internal/hub/rollout"
	"postern/internal/hub/rotation"
	"postern/internal/hub/store"
	"postern/internal/hub/uploads"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Monitor only reads the hub's other parts.
type Monitor struct {
	DB        *store.DB
	Vault     *vault.Vault
	Registry  *registry.Registry
	Fleet     *fleet.Fleet
	Checks    *checks.Board
	Rollouts  *rollout.Rollouts
	Rotations *rotation.Rotations
	Uploads   *uploads.Uploads
	Backups   *backup.Runner
	Calendar  *expiry.Calendar
	Alerts    *alerts.Alerts
	Config    func() *config.Hub
	Log       *slog.Logger
	Started   time.Time
	// Reconfigured wakes the heartbeat.
	Reconfigured backoff.Signal
	// Hubs lists the members, and may be nil if there can be none.
	Hubs func() api.Hubs

	members memberWatch
}

// RaiseAlerts compares the fleet with the alerts that are firing, each second
// and when a check changes. It spends at most a hundredth of the time on that.
func (m *Monitor) RaiseAlerts(ctx context.Context) error {
	for backoff.Sleep(ctx, time.Second, m.Checks.Changed) {
		cfg := m.Config()
		if len(cfg.Webhooks) == 0 {
			continue
		}
		started := time.Now()
		conditions := slices.Concat(m.checkConditions(cfg), m.hubConditions(cfg), m.expiryConditions(cfg), m.stoppedConditions(),
			m.rolloutConditions(cfg), m.rotationConditions(), m.nodeConditions(cfg))
		rest := 100 * time.Since(started)
		if err := m.Alerts.Update(conditions); err != nil {
			m.Log.Error("cannot raise alerts", "error", err)
			rest = 10 * time.Second
		}
		backoff.Sleep(ctx, min(rest, 10*time.Second), nil)
	}
	return nil
}

func (m *Monitor) checkConditions(cfg *config.Hub) (conditions []alerts.Condition) {
	within := time.Duration(cfg.AlertCertWithin)
	for _, t := range m.Checks.Troubles(time.Now().Add(within)) {
		subject := t.Check
		if t.Node != "" {
			subject += " on " + t.Node
		}
		// Only a verdict ends an alert: losing sight of a service is no recovery.
		add := func(kind config.AlertKind, class config.AlertClass, holds, over bool, format string, args ...any) {
			c := alerts.Condition{Kind: kind, Class: class, Subject: subject, Undecided: !holds || t.Muted}
			if !c.Undecided {
				c.Message = "check " + subject + " " + fmt.Sprintf(format, args...)
			}
			if !over || t.Stale {
				conditions = append(conditions, c)
			}
		}
		up := t.Last.Verdict == wire.Up
		add("check", config.Outage, !t.Stale && t.Failures >= t.AlertAfter, up,
			"is %s, as seen from %s: %s", t.Failure.Verdict, t.Failure.Node, t.Failure.Reason)
		add("unmeasured", config.Monitoring, t.Blind >= t.AlertAfter && !m.isAway(t.Node), t.Last.Verdict != wire.Unmeasured,
			"is unmeasured: %s", t.Last.Reason)
		// One alert covers both certificates.
		certificates := describeExpiring(t, within)
		expiring := certificates != ""
		add("certificate", config.Attention, !t.Stale && expiring, !expiring && (up || !t.CertExpiry.IsZero()), "%s", certificates)
	}
	return conditions
}

func (m *Monitor) hubConditions(cfg *config.Hub) (conditions []alerts.Condition) {
	// A restart forgets that backup_command fails, until it has been tried again.
	untried := cfg.BackupCommand != nil && m.Backups.OwedSince(m.Started)
	failure := m.Backups.Status().Failure
	if idle := m.Vault.CheckCanSend(); idle != nil && m.Vault.State() != vault.Uninitialised {
		message := "the hub is locked, so it delivers and checks nothing: run `postern unlock`"
		if errors.Is(idle, vault.ErrUnconfirmed) {
			message = idle.Error()
		}
		conditions = append(conditions, alerts.Condition{
			Kind: "locked", Class: config.Monitoring, Subject: "hub", Message: message,
			Undecided: time.Since(m.Vault.Since()) < time.Duration(cfg.AlertLockedAfter),
		})
	}
	if cfg.BackupCommand != nil && (failure != "" || untried) {
		conditions = append(conditions, alerts.Condition{
			Kind: "backup", Class: config.Attention, Subject: "hub", Undecided: failure == "", Message: failure,
		})
	}
	conditions = append(conditions, configConditions(cfg)...)
	if m.Hubs != nil {
		conditions = append(conditions, m.members.conditions(m.Hubs(), time.Duration(cfg.AlertMemberAfter))...)
	}
	for name, refused := range m.Alerts.Refused() {
		conditions = append(conditions, alerts.Condition{
			Kind: "webhook", Class: config.Monitoring, Subject: name,
			Message: "the webhook " + name + " has missed alerts, which the hub's log has: " + refused,
		})
	}
	return conditions
}

// rolloutConditions has at most one of each kind for a prefix: that of its oldest rollout.
func (m *Monitor) rolloutConditions(cfg *config.Hub) (conditions []alerts.Condition) {
	for _, s := range m.Rollouts.Standstills() {
		c := alerts.Condition{Kind: "rollout", Class: config.Attention, Subject: s.Prefix, Message: fmt.Sprintf("the rollout of %s has halted: %s", s.Prefix, s.Reason)}
		if !s.Halted {
			c.Kind, c.Message = "paused", fmt.Sprintf("the rollout of %s is paused: %s", s.Prefix, s.Reason)
			// After a restart or a resume it may pause again. A locked hub has an alert of its own.
			stoodStill := min(time.Since(s.PausedAt), time.Since(m.Vault.Since()))
			c.Undecided = s.PausedAt.IsZero() || m.Vault.CheckCanSend() != nil || stoodStill < time.Duration(cfg.AlertSilentAfter)
		}
		if !slices.ContainsFunc(conditions, func(other alerts.Condition) bool { return other.Kind == c.Kind && other.Subject == c.Subject }) {
			conditions = append(conditions, c)
		}
	}
	return conditions
}

// SendHeartbeats pings heartbeat_url while the hub can send and can write its database.
func (m *Monitor) SendHeartbeats(ctx context.Context) error {
	var notBefore time.Time // the end of a Retry-After
	for failing := false; backoff.Sleep(ctx, time.Duration(m.Config().HeartbeatEvery), m.Reconfigured); {
		address := m.Config().HeartbeatURL
		if address == "" || m.Vault.CheckCanSend() != nil || time.Now().Before(notBefore) {
			continue
		}
		m.Fleet.Count() // it hangs if the hub does
		err := m.DB.Update(func(store.Tx) error { return nil })
		if err == nil {
			err = alerts.Ping(ctx, address)
		}
		if err != nil && !failing && ctx.Err() == nil {
			m.Log.Warn("cannot ping heartbeat_url", "error", err)
		}
		failing, notBefore = err != nil, time.Now().Add(alerts.AskedWait(err))
	}
	return nil
}

func configConditions(cfg *config.Hub) (conditions []alerts.Condition) {
	if cfg.Refused != "" {
		conditions = append(conditions, alerts.Condition{
			Kind: "file", Class: config.Attention, Subject: "config",
			Message: "the hub runs on its earlier config, and could not start again: " + cfg.Refused,
		})
	}
	for _, fault := range cfg.Unusable {
		conditions = append(conditions, alerts.Condition{
			Kind: "file", Class: config.Attention, Subject: fault.Key,
			Message: "the hub cannot use the " + fault.Error() +
				"; once the file is back, run `postern reload`, or restart the hub if only root may read it",
		})
	}
	return conditions
}
