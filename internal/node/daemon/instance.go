package daemon

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/node"
	"postern/internal/node/apply"
	"postern/internal/node/attempts"
	"postern/internal/node/config"
	"postern/internal/node/dial"
	"postern/internal/node/identity"
	"postern/internal/node/listen"
	"postern/internal/node/proxy"
	"postern/internal/node/sources"
	"postern/internal/node/units"
	"postern/internal/service"
)

// instance is the running node with one set of keys. When they change, a new instance
// is built, so keys are loaded in only one way: the same as after a crash.
type instance struct {
	identity   *identity.Identity
	agent      *node.Agent
	files      *apply.Engine
	systemd    units.Systemd
	checks     *attempts.Runner
	sources    *sources.Keeper
	stopChecks context.CancelFunc
	started    time.Time
	// hubURL is empty for an adopted node that was given none.
	hubURL string
	routes *proxy.Routes
}

var errRenewed = errors.New("the identity has changed")

func (d *daemon) openInstance() (err error) {
	d.changing.Lock()
	defer d.changing.Unlock()
	l := &instance{started: time.Now()}
	cfg := d.config.Load()
	news := backoff.NewSignal()
	if l.identity, err = identity.Load(d.state); err != nil {
		return err
	}
	if cfg, err = cfg.ForNode(l.identity.Name); err != nil {
		return errors.Join(err, l.identity.Close())
	}
	d.config.Store(cfg)
	l.hubURL = cmp.Or(cfg.HubURL, l.identity.Hub.URL)
	l.routes = cfg.Routes()
	if err := l.identity.SealingErr; err != nil {
		d.log.Error("without a sealing key no secret can be opened: "+
			"repair the file, or run `postern node rotate` on the hub", "error", err)
	}
	l.files, err = apply.Open(apply.Options{
		Disk: durable.OS{}, State: d.state, Identity: l.identity,
		Units: &l.systemd, Launch: units.Launcher(), Log: d.log, News: news,
	}, cfg)
	if err != nil {
		return errors.Join(err, l.identity.Close())
	}
	checking, stopChecks := context.WithCancel(context.Background())
	l.checks, l.stopChecks = attempts.New(checking, l.identity, cfg.Allowed, news), stopChecks
	l.sources = sources.New(l.identity, cfg.Targets, news)
	parts := node.Parts{Files: l.files, Checks: l.checks, Sources: l.sources}
	l.agent = node.NewAgent(l.identity, parts, news, cfg.Endpoint(), d.log)
	l.agent.Admitted = d.admitted
	l.configure(cfg)
	d.instance.Store(l)
	return nil
}

func (l *instance) configure(cfg *config.Node) {
	l.agent.Reconfigure(cfg.ApproverFingerprints(), string(cmp.Or(cfg.Fallback, cfg.DropInReason())), func() {
		l.files.Configure(cfg)
		l.sources.Configure(cfg.Targets)
		l.checks.Allow(cfg.Allowed)
		l.checks.AllowRotations(cfg.MayRotate)
		l.checks.Pause(cfg.Paused)
	})
}

func (d *daemon) runInstance(ctx context.Context, l *instance) error {
	defer l.identity.Close()
	defer l.files.Close()
	defer l.systemd.Close()
	defer l.stopChecks()
	transport := func(ctx context.Context) error { return d.transport(ctx, l) }
	return service.RunTasks(ctx, l.files.Run, l.sources.Run, l.awaitEnd, transport)
}

func (l *instance) awaitEnd(ctx context.Context) error {
	select {
	case <-l.agent.Revoked:
		return ErrRevoked
	case <-l.agent.Renewed:
		return errRenewed
	case <-ctx.Done():
		return nil
	}
}

func (d *daemon) transport(ctx context.Context, l *instance) error {
	cfg, id := d.config.Load(), l.identity
	if cfg.Mode == config.Dial {
		if l.hubURL == "" {
			return errors.New("this node was adopted, and knows no address of its hub: listen, or set hub_url")
		}
		return dial.RunOver(ctx, dial.HTTPS(l.routes), l.agent, l.hubURL)
	}
	// Serve closes its listener, and the next instance needs the socket. So give Serve a duplicate.
	socket, err := d.listener.(*net.TCPListener).File()
	if err != nil {
		return err
	}
	listener, err := net.FileListener(socket)
	if err := errors.Join(err, socket.Close()); err != nil {
		return err
	}
	if id.Endpoint != cfg.Advertise && l.hubURL != "" {
		go dial.Announce(ctx, dial.HTTPS(l.routes), l.agent, l.hubURL, cfg.Advertise)
	}
	return listen.Serve(ctx, listener, l.agent, d.admits)
}
