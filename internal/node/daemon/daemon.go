// Package daemon is `postern-node run`: it joins an Agent to its state
// directory, its files, its transport and its config file.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/localapi"
	"postern/internal/node"
	"postern/internal/node/apply"
	"postern/internal/node/attempts"
	"postern/internal/node/config"
	"postern/internal/node/dial"
	"postern/internal/node/identity"
	"postern/internal/node/listen"
	"postern/internal/node/units"
	"postern/internal/service"
)

// ErrRevoked ends a node that the hub has revoked.
var ErrRevoked = errors.New("the hub has revoked this node, which deleted its identity and left its files: enrol it again to use it")

type daemon struct {
	agent  *node.Agent
	files  *apply.Engine
	checks *attempts.Runner
	level  slog.LevelVar

	reloading sync.Mutex
	config    atomic.Pointer[config.Node]
}

type task = func(context.Context) error

// Run serves until ctx ends, a signal says to stop, or the node is revoked.
func Run(ctx context.Context, cfg *config.Node) error {
	state, err := durable.OpenState(durable.OS{}, cfg.StateDir)
	if err != nil {
		return err
	}
	defer state.Close()
	if err := state.Lock(); err != nil {
		return err
	}
	id, err := identity.Load(state)
	if err != nil {
		return err
	}
	defer id.Close()

	err = run(ctx, cfg, state, id)
	if errors.Is(err, ErrRevoked) {
		err = errors.Join(err, apply.Forget(state))
	}
	return err
}

func run(ctx context.Context, cfg *config.Node, state *durable.Dir, id *identity.Identity) (err error) {
	d := new(daemon)
	d.config.Store(cfg)
	d.level.Set(cfg.LogLevel)
	log, news := service.NewLogger(&d.level), backoff.NewSignal()
	if id.SealingErr != nil {
		log.Error("without a sealing key no secret can be opened: mend the file, or enrol again", "error", id.SealingErr)
	}
	d.files, err = apply.Open(apply.Options{Disk: durable.OS{}, State: state, Identity: id, Units: units.Systemd{}, Launch: units.Launcher(), Log: log, News: news}, cfg.Targets)
	if err != nil {
		return err
	}
	defer d.files.Close()
	d.checks = attempts.New(ctx, id, cfg.Allowed, news)
	d.agent = node.NewAgent(id, d.files, d.checks, news, cfg.Endpoint(), log)
	d.agent.Reconfigure(cfg.ApproverFingerprints(), func() {})

	transport, err := d.transport(ctx, cfg)
	if err != nil {
		return err
	}
	control, err := localapi.Listen(ctx, cfg.ControlSocket())
	if err != nil {
		return err
	}
	log.Info("running", "node", id.Name, "mode", cfg.Mode, "targets", len(cfg.Targets))
	return service.Daemon{
		Log: log, Reload: d.reload, Status: func() string { return d.status().Summary() }, Pulse: &d.files.Pulse,
		Tasks: []task{
			d.files.Run, transport, d.awaitRevocation,
			func(ctx context.Context) error { return localapi.Serve(ctx, control, d.routes()) },
		},
	}.Run(ctx)
}

func (d *daemon) transport(ctx context.Context, cfg *config.Node) (task, error) {
	id := d.agent.Identity
	hubURL := cmp.Or(cfg.HubURL, id.Hub.URL)
	sockets, err := service.InheritSockets()
	if err != nil {
		return nil, err
	}
	if cfg.Mode == config.Dial {
		return func(ctx context.Context) error { return dial.Run(ctx, d.agent, hubURL) }, nil
	}
	listener, err := sockets.TCP(ctx, cfg.Listen)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		if id.Endpoint != cfg.Advertise {
			go dial.Announce(ctx, d.agent, hubURL, cfg.Advertise)
		}
		return listen.Serve(ctx, listener, d.agent, func(source netip.Addr) bool { return d.config.Load().Admits(source) })
	}, nil
}

func (d *daemon) awaitRevocation(ctx context.Context) error {
	select {
	case <-d.agent.Revoked:
		return ErrRevoked
	case <-ctx.Done():
		return nil
	}
}

func (d *daemon) reload() error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	running := d.config.Load()
	cfg, err := config.Load(running.Path)
	if err != nil {
		return err
	}
	if err := cfg.CanReplace(running); err != nil {
		return err
	}
	d.config.Store(cfg)
	d.level.Set(cfg.LogLevel)
	d.checks.Allow(cfg.Allowed)
	d.agent.Reconfigure(cfg.ApproverFingerprints(), func() { d.files.Configure(cfg.Targets) })
	d.agent.Log.Info("reloaded the config", "targets", len(cfg.Targets))
	return nil
}
