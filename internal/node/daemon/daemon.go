// Package daemon is `postern-node run`: it joins an Agent to its state
// directory, its files, its transport and its config file. Start at Run.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/localapi"
	"postern/internal/node/config"
	"postern/internal/node/hubnames"
	"postern/internal/node/identity"
	"postern/internal/service"
)

// ErrRevoked ends a node that the hub has revoked.
var ErrRevoked = errors.New("the hub has revoked this node, which deleted its identity: " +
	"enrol it again to use it, or see `postern-node status` for the files that it has left")

// memoryLimit makes the collector run before the heap grows to twice the largest reply or file.
// It does not count the program's own code.
const memoryLimit = 56 << 20

type daemon struct {
	state *durable.Dir
	log   *slog.Logger
	level slog.LevelVar
	// listener is nil for a node that dials.
	listener net.Listener
	// underUnits is whether the shipped units run it. Root then saves the config, and looks up the hub's names.
	underUnits bool
	// ownBook has the addresses of the hub's names, if not underUnits.
	ownBook  atomic.Pointer[hubnames.Book]
	reloaded backoff.Signal

	// changing is locked while the config or the instance is replaced.
	changing sync.Mutex
	config   atomic.Pointer[config.Node]
	instance atomic.Pointer[instance]
}

// Run serves until ctx ends, a signal says to stop, or the node is revoked.
func Run(ctx context.Context, cfg *config.Node) (err error) {
	service.IgnoreEarlyReload()
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
	d := &daemon{underUnits: os.Getenv("POSTERN_LAST_GOOD") == "units", reloaded: backoff.NewSignal()}
	d.config.Store(cfg)
	d.level.Set(cfg.LogLevel)
	d.log = service.NewLogger(&d.level)
	if cfg.Fallback != "" {
		d.log.Error("starting from the last good config: run `postern-node doctor`, correct the config, and reload",
			"reason", string(cfg.Fallback))
	}
	d.logBrokenDropIns(cfg)
	if d.state, err = durable.OpenState(durable.OS{}, cfg.StateDir); err != nil {
		return err
	}
	defer d.state.Close()
	if err := d.state.Lock(); err != nil {
		return err
	}
	err = d.openInstance()
	if errors.Is(err, identity.ErrNotEnrolled) {
		// A crash may have interrupted the clean-up after a revocation.
		return errors.Join(err, forgetValues(d.state, d.log))
	}
	if err != nil {
		return err
	}
	sockets, err := service.InheritSockets()
	if err == nil && cfg.Mode == config.Listen {
		d.listener, err = sockets.TCP(ctx, cfg.Listen)
	}
	if err != nil {
		return err
	}
	control, err := localapi.Listen(ctx, cfg.ControlSocket())
	if err != nil {
		return err
	}
	d.saveLastGood(cfg)
	d.log.Info("running", "node", d.instance.Load().identity.Name, "mode", cfg.Mode, "targets", len(cfg.Targets))
	tasks := []func(context.Context) error{
		d.runInstances, service.ReturnIdleMemory,
		func(ctx context.Context) error { return localapi.Serve(ctx, control, d.routes()) },
	}
	d.ownBook.Store(new(d.ownStore().Read(cfg.FollowedNames())))
	if cfg.Mode == config.Listen && !d.underUnits {
		tasks = append(tasks, d.followNames)
	}
	return service.Daemon{
		Log: d.log, Reload: d.reload, Status: func() string { return d.status().Summary() }, Pulse: d, Tasks: tasks,
	}.Run(ctx)
}

// Overdue tells the watchdog how late the loop that writes the files is.
func (d *daemon) Overdue() time.Duration { return d.instance.Load().files.Pulse.Overdue() }

// runInstances runs one instance after another. Each change of keys starts a new one.
func (d *daemon) runInstances(ctx context.Context) error {
	for {
		switch err := d.runInstance(ctx, d.instance.Load()); {
		case errors.Is(err, ErrRevoked):
			return errors.Join(err, forgetValues(d.state, d.log))
		case !errors.Is(err, errRenewed):
			return err
		}
		d.log.Info("the node's keys or its hub's have changed")
		if err := d.openInstance(); err != nil {
			return err
		}
	}
}

func (d *daemon) reload() error {
	d.changing.Lock()
	defer d.changing.Unlock()
	running := d.config.Load()
	cfg, err := running.Reload()
	if err == nil {
		cfg, err = cfg.ForNode(d.instance.Load().identity.Name)
	}
	if noted := running.Refusing(err); noted != nil {
		d.config.Store(noted)
		d.instance.Load().configure(noted)
	}
	if err != nil {
		return err
	}
	cfg.KeepFrom(running)
	d.config.Store(cfg)
	d.level.Set(cfg.LogLevel)
	d.instance.Load().configure(cfg)
	d.reloaded.Raise()
	// Until the restart, commands find this process through the state_dir in the old copy.
	if !slices.Contains(cfg.NeedsRestart, "state_dir") {
		d.saveLastGood(cfg)
	}
	d.logBrokenDropIns(cfg)
	d.log.Info("reloaded the config", "targets", len(cfg.Targets))
	if cfg.NeedsRestart != nil {
		d.log.Warn("part of the config needs a restart", "keys", strings.Join(cfg.NeedsRestart, ", "))
	}
	return nil
}

func (d *daemon) logBrokenDropIns(cfg *config.Node) {
	if reason := cfg.DropInReason(); reason != "" {
		d.log.Error("a drop-in has an error: run `postern-node check-config`, correct it, and reload",
			"reason", string(reason))
	}
}

func (d *daemon) saveLastGood(cfg *config.Node) {
	if d.underUnits || cfg.Fallback != "" {
		return
	}
	if err := cfg.SaveLastGood(-1); err != nil {
		d.log.Warn("cannot keep this config as the last good one", "error", err)
	}
}
