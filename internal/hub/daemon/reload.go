package daemon

import (
	"os"
	"strings"

	"postern/internal/hub"
	"postern/internal/hub/appliance"
	"postern/internal/hub/config"
)

func (d *daemon) reload() error { return d.withHub(d.reloadInto) }

// reloadInto puts in force all of an edit that needs no restart. h is nil on a standby.
func (d *daemon) reloadInto(h *hub.Hub) error {
	cfg, err := config.Load(d.started.Path)
	if err != nil {
		d.config.Store(d.config.Load().Refusing(err))
		if h != nil {
			h.NoteRefusedConfig(err)
		}
		return err
	}
	cfg.KeepFrom(d.started, appliance.InUnit())
	cfg.LoadFiles()
	if h != nil {
		err = h.Configure(cfg)
		cfg = h.Config() // it may be in force though a last step failed
	}
	d.config.Store(cfg)
	if err != nil {
		return err
	}
	d.level.Set(cfg.LogLevel)
	d.log.Info("reloaded the config")
	if cfg.NeedsRestart != nil {
		d.log.Warn("part of the config needs a restart", "keys", strings.Join(cfg.NeedsRestart, ", "))
	}
	d.storage.LockChanged.Raise() // for the line in `systemctl status`
	return d.shareSocket(cfg)
}

// shareSocket lets other users connect if the config names any. The hub then tells them apart.
func (d *daemon) shareSocket(cfg *config.Hub) error {
	switch {
	case !d.ownSocket:
		return nil
	case len(cfg.Access) > 0 || cfg.AdminGroup != "":
		return os.Chmod(cfg.AdminSocket, 0o666)
	}
	return os.Chmod(cfg.AdminSocket, 0o600)
}
