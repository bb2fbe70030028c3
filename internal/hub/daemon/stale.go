package daemon

import (
	"log/slog"
	"net/http"

	"postern/internal/api"
	"postern/internal/hub"
	"postern/internal/hub/access"
	"postern/internal/hub/admin"
	"postern/internal/hub/admin/gate"
	"postern/internal/hub/cluster"
	"postern/internal/hub/config"
	"postern/internal/localapi"
)

// staleRoutes answer from this member's own copy.
func (d *daemon) staleRoutes(stale api.Stale) http.Handler {
	if d.cluster.Status().Removed {
		return d.removedRoutes(stale)
	}
	mux := http.NewServeMux()
	localapi.Handle(mux, api.ListHubs, func(c caller, _ none) (api.Hubs, error) {
		sees := access.Of(d.config.Load(), c, config.See)
		if !sees.All && sees.Prefixes == nil {
			return api.Hubs{}, gate.ErrForbidden
		}
		hubs := sees.TrimHubs(d.hubs())
		hubs.Stale = &stale
		return hubs, nil
	})
	localapi.Handle(mux, api.GetStatus, func(c caller, request api.StatusRequest) (status api.Status, err error) {
		err = d.peek(stale, func(h *hub.Hub) error {
			status, err = h.Status(c, request)
			return err
		})
		status.Vault = d.vaultState()
		return status, err
	})
	localapi.Handle(mux, api.GetOverview, func(c caller, request api.OverviewRequest) (overview api.Overview, err error) {
		request.Held = api.Query{} // reviews need the keys
		err = d.peek(stale, func(h *hub.Hub) error {
			overview, err = h.Overview(c, request)
			return err
		})
		overview.Vault = d.vaultState()
		return overview, err
	})
	return mux
}

// removedRoutes say nothing of the fleet: what a removed hub knows of it will never be current again.
func (d *daemon) removedRoutes(stale api.Stale) http.Handler {
	stale.Removed, stale.Erased = true, d.cluster.Erased()
	mux := http.NewServeMux()
	localapi.Handle(mux, api.ListHubs, func(caller, none) (api.Hubs, error) {
		return api.Hubs{Members: []api.HubMember{}, Stale: &stale}, nil
	})
	localapi.Handle(mux, api.GetStatus, func(caller, api.StatusRequest) (api.Status, error) {
		return api.Status{Vault: d.vaultState(), Nodes: []api.Node{}, Checks: []api.CheckSummary{}, Rollouts: []api.Rollout{}, Stale: &stale}, nil
	})
	localapi.Handle(mux, api.GetOverview, func(caller, api.OverviewRequest) (api.Overview, error) {
		return api.Overview{}, cluster.ErrRemoved
	})
	return mux
}

// peek opens a locked Hub that runs no task, and whose writes are dropped.
func (d *daemon) peek(stale api.Stale, look func(*hub.Hub) error) error {
	d.peeking.Lock()
	defer d.peeking.Unlock()
	storage, err := d.storage.Through(d.storage.DB.Rehearsal(), admin.Membership{List: d.hubs, Stale: &stale})
	if err != nil {
		return err
	}
	h, err := hub.Open(storage, d.config.Load(), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	h.UnlockFailure = d.unlockFailure()
	return look(h)
}
