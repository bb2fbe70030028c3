package daemon

import (
	"net/http"

	"postern/internal/api"
	"postern/internal/hub"
	"postern/internal/hub/access"
	"postern/internal/hub/admin"
	"postern/internal/hub/admin/gate"
	"postern/internal/hub/audit"
	"postern/internal/hub/cluster"
	"postern/internal/localapi"
	"postern/internal/wire"
)

type (
	caller = localapi.Caller
	none   = localapi.None
)

// ownRoutes are the calls that concern this member. They work on a standby, and without a majority.
func (d *daemon) ownRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	localapi.Handle(mux, api.State, func(caller, none) (api.VaultState, error) { return d.vaultState(), nil })
	localapi.Handle(mux, api.Unlock, d.unlock)
	localapi.Handle(mux, api.BootKey, d.bootKey)
	localapi.HandleSlow(mux, api.Lock, d.lockAll)
	localapi.Handle(mux, api.Reload, d.reloadFor)
	localapi.HandleSlow(mux, api.JoinHub, d.join)
	localapi.HandleSlow(mux, api.RecoverHub, d.recoverAlone)
	return mux
}

// isJoining reports whether this member has yet to be sent the vault.
func (d *daemon) isJoining() bool {
	return d.cluster.Several() && d.cluster.Keys.State() == api.Uninitialised && !d.cluster.Erased()
}

// checkHasVault is for the calls that open the vault of a member.
func (d *daemon) checkHasVault() error {
	switch {
	case d.cluster.Erased():
		return cluster.ErrRemoved
	case d.isJoining():
		return errJoining
	}
	return nil
}

var errJoining = api.CodeConflict.Errorf("this hub is still being sent the vault: see `postern hub ls`, and try again")

// vaultState calls a member that is joining or erased locked, so that nobody is told to run `postern init` on it.
func (d *daemon) vaultState() api.VaultState {
	if d.checkHasVault() != nil {
		return api.Locked
	}
	return d.cluster.Keys.State()
}

func (d *daemon) admit(c caller) error { return (&gate.Gate{Config: d.config.Load}).Admit(c) }

// authorise is the Gate's Perform, for an administrator's command that may have no Hub to record its refusal.
func (d *daemon) authorise(c caller, action string, command func(audit.Act) error) error {
	a := gate.ActOf(c, action)
	err := gate.ErrForbidden
	if access.Of(d.config.Load(), c).All {
		err = command(a)
	}
	if err != nil {
		a.Refused = wire.Printable(err.Error())
		d.record(a.Row)
	}
	return err
}

// administer is authorise for a command that records nothing itself.
func (d *daemon) administer(c caller, action string, command func() error) error {
	return d.authorise(c, action, func(a audit.Act) error {
		err := command()
		if err == nil {
			d.record(a.Row)
		}
		return err
	})
}

func (d *daemon) unlock(c caller, phrase api.Plain) (none, error) {
	if err := d.checkHasVault(); err != nil {
		return none{}, err
	}
	return none{}, d.withHub(func(h *hub.Hub) error { return d.keysOf(h).unlock(c, phrase) })
}

func (d *daemon) bootKey(c caller, phrase api.Plain) (master api.Plain, err error) {
	if err := d.checkHasVault(); err != nil {
		return master, err
	}
	err = d.withHub(func(h *hub.Hub) (err error) {
		if h != nil {
			master, err = h.BootKey(c, phrase)
			return err
		}
		return d.administer(c, "boot-key", func() (err error) {
			master.Value, err = d.cluster.Keys.BootKey(phrase.Value)
			return err
		})
	})
	return master, err
}

func (d *daemon) reloadFor(c caller, _ none) (api.ConfigGaps, error) {
	err := d.withHub(func(h *hub.Hub) error {
		reload := func() error { return d.reloadInto(h) }
		if h != nil {
			return h.Administer(c, "reload", reload)
		}
		return d.administer(c, "reload", reload)
	})
	return admin.GapsOf(d.config.Load()), err
}
