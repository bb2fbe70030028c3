// Package daemon is `postern serve`: it joins a Hub to its state directory,
// its sockets and its config file.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"

	"postern/internal/durable"
	"postern/internal/hub"
	"postern/internal/hub/appliance"
	"postern/internal/hub/backup"
	"postern/internal/hub/config"
	"postern/internal/hub/metrics"
	"postern/internal/hub/port"
	"postern/internal/localapi"
	"postern/internal/pinnedtls"
	"postern/internal/service"
)

type daemon struct {
	storage *hub.Storage
	seat    hub.Seat
	port    *port.Port
	hub     *hub.Hub

	log   *slog.Logger
	level slog.LevelVar
	// ownSocket is false if systemd made the admin socket, and so decides its mode.
	ownSocket bool

	// started is the config with which the process began. The hub has the one in force.
	started *config.Hub

	reloading sync.Mutex
}

// Run serves until ctx ends or a signal says to stop.
func Run(ctx context.Context, cfg *config.Hub) (err error) {
	service.Starting()
	d := &daemon{started: cfg}
	d.level.Set(cfg.LogLevel)
	d.log = service.NewLogger(&d.level)

	dir, err := durable.OpenState(durable.OS{}, cfg.StateDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Lock(); err != nil {
		return err
	}
	if err := backup.Unfinished(dir); err != nil {
		return err
	}
	if d.storage, err = hub.OpenStorage(dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.storage.Close()) }()
	d.port = port.New(d.storage, &d.seat, alone{}, d.log)
	if d.hub, err = d.openHub(); err != nil {
		return err
	}

	sockets, err := service.InheritSockets()
	if err != nil {
		return err
	}
	nodes, err := sockets.TCP(ctx, cfg.Listen)
	if err != nil {
		return err
	}
	defer nodes.Close()
	admin := sockets["unix"]
	if admin == nil {
		if admin, err = localapi.Listen(ctx, cfg.AdminSocket); err != nil {
			return err
		}
		d.ownSocket = true
	}
	if err := d.shareSocket(cfg); err != nil {
		return err
	}

	tasks := []func(context.Context) error{d.storage.DB.AwaitDoubt}
	if cfg.MetricsListen != "" {
		endpoint, err := metrics.Listen(ctx, cfg.MetricsListen, &d.seat)
		if err != nil {
			return err
		}
		tasks = append(tasks, endpoint.Serve)
	}

	if err := d.unlockUnattended(); err != nil {
		d.log.Error("unattended unlock failed", "error", err)
		d.hub.UnlockFailure = err.Error()
	}
	if err := appliance.EndHandover(); err != nil {
		return err
	}
	vacate := d.seat.Take(d.hub)
	d.log.Info("serving", "listen", nodes.Addr().String(), "admin_socket", cfg.AdminSocket, "state", d.hub.Summary())
	return service.Daemon{
		Log: d.log, Reload: d.reload, Status: d.hub.Summary, Changed: d.hub.LockChanged,
		Tasks: append(tasks,
			func(ctx context.Context) error { return d.port.Serve(ctx, nodes, pinnedtls.Hubs{}) },
			func(ctx context.Context) error { return d.serveTerm(ctx, d.hub, vacate) },
			func(ctx context.Context) error { return localapi.ServeAdmitted(ctx, admin, d.hub.Admit, d.routes()) },
		),
	}.Run(ctx)
}

// reload puts in force all of an edit that needs no restart.
func (d *daemon) reload() error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	cfg, err := config.Load(d.started.Path)
	if err != nil {
		d.hub.NoteRefusedConfig(err)
		return err
	}
	cfg.KeepFrom(d.started, appliance.InUnit())
	if err := d.hub.Configure(cfg); err != nil {
		return err
	}
	d.level.Set(cfg.LogLevel)
	d.log.Info("reloaded the config")
	if cfg.NeedsRestart != nil {
		d.log.Warn("part of the config needs a restart", "keys", strings.Join(cfg.NeedsRestart, ", "))
	}
	d.hub.LockChanged.Raise() // for the line in `systemctl status`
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
