// Package hub joins the hub's parts. docs/architecture.md says what each owns.
//
// Locks are taken in this order: configuring, a session's asking or receiving, the approvals' deciding or the
// members' rotating, the vault's keys, the registry's changes, the database's writer, the checks'
// board, the fleet, a session's mu.
package hub

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/hub/admin"
	"postern/internal/hub/admin/secretadmin"
	"postern/internal/hub/alerts"
	"postern/internal/hub/approvals"
	"postern/internal/hub/audit"
	"postern/internal/hub/backup"
	"postern/internal/hub/change"
	"postern/internal/hub/checks"
	"postern/internal/hub/config"
	"postern/internal/hub/expiry"
	"postern/internal/hub/exposure"
	"postern/internal/hub/fleet"
	"postern/internal/hub/holdings"
	"postern/internal/hub/journald"
	"postern/internal/hub/members"
	"postern/internal/hub/monitor"
	"postern/internal/hub/nodeserver"
	"postern/internal/hub/portkeys"
	"postern/internal/hub/registry"
	"postern/internal/hub/rollout"
	"postern/internal/hub/rotation"
	"postern/internal/hub/steps"
	"postern/internal/hub/store"
	"postern/internal/hub/uploads"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Hub is safe for concurrent use. Admin has its parts, and the operator's commands.
type Hub struct {
	admin.Admin
	monitor *monitor.Monitor
	config  atomic.Pointer[config.Hub]
	// configuring keeps a reload apart from SettleLimits.
	configuring sync.Mutex
	// limitedBy is the hubs that limited the config when checks and rotations last got it.
	limitedBy []string
	// forgotten counts the nodes that have been removed since shrink last looked.
	forgotten atomic.Int64
}

// Itself is the caller for what the hub does unasked.
func Itself() admin.Caller { return admin.Itself() }

// Open loads the hub's state from s. It is locked.
func Open(s *Storage, cfg *config.Hub, log *slog.Logger) (*Hub, error) {
	h := new(Hub)
	h.config.Store(cfg)
	h.DB, h.Membership, h.Config, h.Log, h.LockChanged = s.DB, s.Membership, h.config.Load, log, s.LockChanged
	err := h.openStorage(s.Dir)
	if err == nil {
		err = h.join(s.Keys)
	}
	if err == nil {
		err = h.Configure(cfg)
	}
	if err == nil {
		err = h.assumeExposure()
	}
	if err != nil {
		return nil, err
	}
	return h, nil
}

func (h *Hub) openStorage(dir *durable.Dir) (err error) {
	if err := audit.ImportJournal(dir, h.DB); err != nil {
		return err
	}
	if h.Vault, err = vault.Open(h.DB); err != nil {
		return err
	}
	if err := h.Vault.RecordEarlierPurges(h.DB); err != nil {
		return err
	}
	if h.Registry, err = registry.Open(dir, h.DB, h.Log); err != nil {
		return err
	}
	toJournal := func() bool { return h.Config().AuditTo == config.AuditToJournal }
	if h.Journal, err = journald.Open(h.DB, toJournal, journald.Dial, h.Log); err != nil {
		return err
	}
	h.Alerts, err = alerts.Open(h.DB, h.Log)
	return err
}

// join makes the other parts, from the lowest up, and gives each its hooks into those above it.
func (h *Hub) join(keyring *portkeys.Ring) (err error) {
	h.Fleet = fleet.New(h.Vault, time.Now)
	h.Members = &members.Members{
		DB: h.DB, Vault: h.Vault, Registry: h.Registry, Fleet: h.Fleet, Keyring: keyring, Config: h.Config, Log: h.Log,
		PinsMoved: backoff.NewSignal(),
	}
	h.Rights = h.Members.Rights
	if err := h.Members.FollowGrants(h.Config(), h.Membership.Hubs()); err != nil {
		return err
	}
	if err := h.loadFleet(); err != nil {
		return err
	}
	if h.Checks, err = checks.Open(h.DB, checkFleet{h.Fleet, h.Vault}, h.Registry.Nodes()); err != nil {
		return err
	}
	h.Changes = &change.Writer{
		DB: h.DB, Vault: h.Vault, Fleet: h.Fleet, Config: h.Config, Rights: h.Rights, OnChange: h.Checks.SecretsChanged,
	}
	h.Rollouts, err = rollout.Open(rollout.Parts{DB: h.DB, Vault: h.Vault, Fleet: h.Fleet, Changes: h.Changes, Checks: h.Checks, Config: h.Config, Log: h.Log})
	if err != nil {
		return err
	}
	h.joinRotations()
	h.Secrets = secretadmin.Secrets{
		Gate: &h.Gate, Vault: h.Vault, Registry: h.Registry, Fleet: h.Fleet, Changes: h.Changes, Rollouts: h.Rollouts, Checks: h.Checks,
		Exposure: &exposure.Ledger{Public: func() map[string]bool { return h.Config().RotatedUserSecrets() }},
	}
	h.Calendar = new(expiry.Calendar)
	h.Approvals = approvals.New(h.DB, h.Vault, h.Fleet, h.Log)
	h.Members.OnRenew, h.Members.OnRemove = h.renew, h.forgetNodes
	h.Uploads = &uploads.Uploads{
		DB: h.DB, Registry: h.Registry, Fleet: h.Fleet, Changes: h.Changes, Config: h.Members.Rights, Log: h.Log, Grants: h.Members.Grants,
	}
	h.Server = nodeserver.New(nodeserver.Parts{
		DB: h.DB, Vault: h.Vault, Registry: h.Registry, Members: h.Members, Fleet: h.Fleet,
		Approvals: h.Approvals, Uploads: h.Uploads, Checks: h.Checks, Steps: h.Rotations.Desk, Log: h.Log,
	})
	h.Backups = &backup.Runner{DB: h.DB, Vault: h.Vault, Members: h.Members, Config: h.Config, Log: h.Log, Soon: backoff.NewSignal()}
	h.monitor = &monitor.Monitor{
		DB: h.DB, Vault: h.Vault, Registry: h.Registry, Fleet: h.Fleet, Checks: h.Checks, Rollouts: h.Rollouts, Uploads: h.Uploads,
		Rotations: h.Rotations, Calendar: h.Calendar,
		Backups: h.Backups, Alerts: h.Alerts, Config: h.Config, Log: h.Log, Started: time.Now(), Reconfigured: backoff.NewSignal(),
	}
	h.joinMembership()
	h.Changes.Stager, h.Vault.OnUnlock, h.Fleet.OnWork, h.Registry.OnChange = h.Rollouts, h.Approvals.Load, h.Server.Wake, h.followRecord
	return errors.Join(h.DB.View(h.Uploads.Load), h.DB.View(h.Server.LoadMarks))
}

// joinMembership keeps a restart or a failover from showing in backups, alerts and the history of checks.
func (h *Hub) joinMembership() {
	h.Backups.Shared, h.Alerts.MaySend, h.monitor.Hubs = h.Membership.Several, h.Membership.Verify, h.Membership.Hubs
	h.Checks.Expected = h.Fleet.Expected
}

func (h *Hub) joinRotations() {
	h.Rotations = rotation.New(rotation.Parts{
		DB: h.DB, Vault: h.Vault, Registry: h.Registry, Fleet: h.Fleet, Changes: h.Changes, Rollouts: h.Rollouts,
		Checks: h.Checks, Desk: steps.NewDesk(h.Fleet), Config: h.Config, Log: h.Log,
	})
	h.Changes.Guard = h.Rotations.Guard
	h.Changes.OnChange = func(secrets []string) {
		h.Checks.SecretsChanged(secrets)
		h.Rotations.SecretsChanged(secrets)
	}
}

// renew has each part encrypt its own rows under the vault's new keys.
func (h *Hub) renew(tx store.Tx, renewal *vault.Renewal) error {
	return errors.Join(h.Approvals.Renew(tx, renewal), h.Rotations.Renew(tx, renewal))
}

func (h *Hub) loadFleet() error {
	var ids []wire.NodeID
	for _, node := range h.Registry.Nodes() {
		h.Fleet.SetMember(h.Members.MemberOf(node))
		ids = append(ids, node.ID)
	}
	err := h.DB.Update(func(tx store.Tx) error {
		pins, err := rollout.PinsOfFormat1(tx)
		return errors.Join(err, holdings.Migrate(tx, h.Vault, ids, pins))
	})
	if err != nil {
		return err
	}
	return h.DB.View(func(tx store.Tx) error { return holdings.Load(tx, h.Fleet, ids) })
}

// followRecord tells the parts of a node's new record.
func (h *Hub) followRecord(node *registry.Node) {
	h.Fleet.SetMember(h.Members.MemberOf(node))
	h.Checks.SetNode(node)
	h.Server.StartPolling(node)
	if !node.Active() {
		h.Members.PinsMoved.Raise()
	}
}

// checkFleet is the hub as checks.Fleet.
type checkFleet struct {
	*fleet.Fleet
	vault *vault.Vault
}

func (f checkFleet) LastPolled(id wire.NodeID) time.Time {
	link, _ := f.Last(id)
	return link.LastPolled
}

func (f checkFleet) Idle() (reason string) {
	switch err := f.vault.CheckCanSend(); {
	case errors.Is(err, vault.ErrUnconfirmed):
		return checks.HubUnconfirmed
	case err != nil:
		return checks.HubLocked
	}
	return ""
}

// Configure puts a config in force, also one with files that cannot be used. The vault stays as it is.
func (h *Hub) Configure(cfg *config.Hub) error {
	if !cfg.Loaded() {
		cfg.LoadFiles()
	}
	for _, fault := range cfg.Unusable {
		h.Log.Error("cannot use a file that the config names", "error", fault)
	}
	h.configuring.Lock()
	defer h.configuring.Unlock()
	if err := h.Members.FollowGrants(cfg, h.Membership.Hubs()); err != nil {
		return err
	}
	if err := h.followRights(); err != nil {
		return err
	}
	h.config.Store(cfg)
	h.monitor.Reconfigured.Raise()
	h.Journal.Reconfigured.Raise()
	h.Backups.Soon.Raise()
	h.Members.PinsMoved.Raise()
	return h.Alerts.Configure(cfg.Webhooks)
}

// SettleLimits puts more of the config in force, once the hubs that gave less have the same.
func (h *Hub) SettleLimits(hubs api.Hubs) error {
	h.configuring.Lock()
	defer h.configuring.Unlock()
	if err := h.Members.SettleGrants(hubs); err != nil || slices.Equal(h.limitedBy, h.Members.GrantsLimitedBy()) {
		return err
	}
	return h.followRights()
}

// followRights gives checks, rotations and uploads the part of the config that is in force.
func (h *Hub) followRights() error {
	inForce := h.Members.Rights()
	if err := h.Checks.Configure(inForce.Checks); err != nil {
		return err
	}
	if err := h.Rotations.Configure(inForce); err != nil {
		return err
	}
	h.limitedBy = h.Members.GrantsLimitedBy()
	h.Fleet.WakeAll() // [[upload]] may follow other files now
	return nil
}

// NoteRefusedConfig has status and alerts say that a reload failed, until one works.
func (h *Hub) NoteRefusedConfig(cause error) {
	h.config.Store(h.Config().Refusing(cause))
	h.monitor.Reconfigured.Raise()
}

// Process takes a node's beat.
func (h *Hub) Process(ctx context.Context, in nodeserver.Arrival) (nodeserver.Answer, error) {
	return h.Server.Process(ctx, in)
}

// Enroll takes a new node's request.
func (h *Hub) Enroll(request []byte) ([]byte, error) { return h.Members.Enroll(request) }

// Tasks is the hub's own work. Each runs until its context ends.
func (h *Hub) Tasks() []func(context.Context) error {
	return []func(context.Context) error{
		h.tidyLazily, h.Checks.Plan, h.monitor.RaiseAlerts, h.Alerts.Deliver, h.monitor.SendHeartbeats, h.Rollouts.Drive,
		h.Rotations.Run, h.Members.RetireKeys, h.Members.ExpireNodes, h.Backups.Run, h.Journal.Run,
		func(ctx context.Context) error { return h.Changes.KeepCatchingUp(ctx, h.Log) },
	}
}

// tidyLazily stores what a crash may lose, the marks of idle beats and the checks' history, and deletes what is of no more use.
func (h *Hub) tidyLazily(ctx context.Context) error {
	sweeper := holdings.Sweeper{DB: h.DB, Active: func(id wire.NodeID) bool { return h.Registry.Node(id).Active() }}
	if err := audit.Free(ctx, h.DB); err != nil && ctx.Err() == nil { // the last process may have stopped half way
		h.Log.Error("cannot delete the audit rows that have been archived", "error", err)
	}
	for minute := 1; backoff.Sleep(ctx, time.Minute, nil); minute++ {
		err := errors.Join(h.Server.SaveMarks(), sweeper.Sweep(), h.Approvals.Sweep(), h.shrink())
		if minute%5 == 1 {
			err = errors.Join(err, h.Checks.Save())
		}
		if err != nil {
			h.Log.Error("cannot save replay marks or check history, or tidy the database", "error", err)
		}
	}
	return nil
}

// Close saves what was kept lazily, and forgets the keys. The Storage stays open.
func (h *Hub) Close() error {
	h.Vault.Lock()
	h.Registry.Flush()
	return errors.Join(h.Server.SaveMarks(), h.Checks.Save())
}
