package daemon

import (
	"context"
	"maps"
	"net"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub"
	"postern/internal/hub/admin"
	"postern/internal/hub/cluster"
	"postern/internal/hub/config"
	"postern/internal/service"
	"postern/internal/wire"
)

// hubs is the members as this one knows them. It never waits.
func (d *daemon) hubs() api.Hubs {
	hubs := api.Hubs{Members: []api.HubMember{}}
	if !d.cluster.Several() {
		return hubs
	}
	status := d.cluster.Status()
	hubs.Asked, hubs.Active, hubs.Term, hubs.MayFail = status.Name, status.Active, status.Term, max(0, status.MayFail)
	standard, newest, unlocked := d.config.Load().Digests(), uint64(0), 0
	for _, m := range status.Members {
		newest = max(newest, m.Applied)
		if m.Active && m.Config != nil {
			standard = m.Config
		}
	}
	shutOuts := d.shutOuts.Load()
	for _, m := range status.Members {
		member := api.HubMember{
			Name: m.Name, URL: m.URL, Role: roleOf(m), Vault: m.Vault, Version: m.Version,
			LastContact: m.Seen.UTC().Truncate(time.Millisecond), Fault: m.Problem, Upkeep: m.Upkeep,
		}
		if m.Vault != "" {
			member.Lag, member.ConfigDiffers = newest-m.Applied, differing(standard, m.Config)
		}
		if shutOuts != nil {
			member.ShutOutBy = (*shutOuts)[m.Name]
		}
		if m.Reachable && m.Voter && m.Vault == api.Unlocked {
			unlocked++
		}
		hubs.Members = append(hubs.Members, member)
	}
	hubs.MayFail = min(hubs.MayFail, max(0, unlocked-1))
	return hubs
}

// describe is what this member tells the others of itself. listening is its node port.
func (d *daemon) describe(listening net.Addr) cluster.Self {
	const mostLines = 8 // it is sent twice a second
	cfg := d.config.Load()
	self := cluster.Self{Version: service.Version, URL: cfg.URL, Listen: listening.String(), Config: cfg.Digests()}
	lines := api.Upkeep{ConfigGaps: admin.GapsOf(cfg), UnlockFailure: d.unlockFailure()}.Lines()
	for _, line := range lines[:min(len(lines), mostLines)] {
		self.Upkeep = append(self.Upkeep, wire.Printable(line))
	}
	return self
}

// hubsAsked is hubs for a caller who may be on another member.
func (d *daemon) hubsAsked(c caller) api.Hubs {
	hubs := d.hubs()
	hubs.Asked = c.Hub
	return hubs
}

func roleOf(m cluster.MemberStatus) api.HubRole {
	switch {
	case m.Active:
		return api.HubActive
	case !m.Reachable:
		return api.HubUnreachable
	case !m.Voter:
		return api.HubJoining
	}
	return api.HubStandby
}

// differing leaves out the keys that only one side knows, as during an upgrade.
func differing(a, b map[string]string) []string {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(key string) bool { return b[key] == "" || a[key] == b[key] })
	if len(keys) == 0 {
		return nil
	}
	return keys
}

func (d *daemon) listHubs(ctx context.Context, h *hub.Hub, c caller) (api.Hubs, error) {
	sees, err := h.Authorise(c, "hubs", config.See)
	if err != nil {
		return api.Hubs{}, err
	}
	if !sees.All {
		return sees.TrimHubs(d.hubsAsked(c)), nil
	}
	d.findShutOuts(ctx, h)
	hubs := d.hubsAsked(c)
	hubs.Invites = d.cluster.OpenInvites()
	return hubs, nil
}

// watchShutOuts keeps the answer at hand for status and alerts, since finding it may need the DNS.
func (d *daemon) watchShutOuts(ctx context.Context, h *hub.Hub) error {
	defer d.shutOuts.Store(nil)
	for backoff.Sleep(ctx, 30*time.Second, nil) {
		d.findShutOuts(ctx, h)
	}
	return nil
}

func (d *daemon) findShutOuts(ctx context.Context, h *hub.Hub) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	found := map[string][]string{}
	for _, m := range d.cluster.Members() {
		found[m.Name] = h.Server.ShutOut(ctx, m.URL)
	}
	d.shutOuts.Store(&found)
}

// summary is the line for `systemctl status`.
func (d *daemon) summary() string {
	h, _, leave := d.seat.Enter(context.Background())
	defer leave()
	status := d.cluster.Status()
	state := string(d.vaultState())
	if state == string(api.Locked) {
		state = "LOCKED: run `postern unlock`"
	}
	switch {
	case h != nil && status.Several:
		return "active, " + h.Summary()
	case h != nil:
		return h.Summary()
	case status.Removed:
		return "REMOVED from the hubs: stop it, and delete its state directory"
	case status.Several && status.Active == "":
		return "NO MAJORITY: see `postern hub ls`; " + state
	case status.Active != status.Name:
		return "standby, " + state + "; " + status.Active + " is active"
	}
	return "taking or handing over, " + state
}
