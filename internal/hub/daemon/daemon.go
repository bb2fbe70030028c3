// Package daemon is `postern serve`. It holds the state directory, the sockets and the config for as long
// as the process runs, and a Hub for each term in which this member is the active one (term.go).
// A hub that is alone has one term.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"postern/internal/durable"
	"postern/internal/hub"
	"postern/internal/hub/alerts"
	"postern/internal/hub/appliance"
	"postern/internal/hub/backup"
	"postern/internal/hub/cluster"
	"postern/internal/hub/config"
	"postern/internal/hub/forward"
	"postern/internal/hub/metrics"
	"postern/internal/hub/monitor"
	"postern/internal/hub/port"
	"postern/internal/hub/registry"
	"postern/internal/localapi"
	"postern/internal/pinnedtls"
	"postern/internal/service"
)

type daemon struct {
	storage *hub.Storage
	cluster *cluster.Cluster
	port    *port.Port
	router  *forward.Router
	backlog backlog

	log   *slog.Logger
	level slog.LevelVar
	// ownSocket is false if systemd made the admin socket, and so decides its mode.
	ownSocket bool

	// started is the config with which the process began, and config the one in force.
	started *config.Hub
	config  atomic.Pointer[config.Hub]

	// boot tries the unattended unlock, and may set bootFault.
	boot      sync.Once
	bootFault atomic.Value

	// turning keeps a reload or an unlock from falling between the opening of a Hub and its taking the seat.
	turning sync.Mutex
	seat    hub.Seat
	// office belongs to the Hub in the seat.
	office atomic.Pointer[forward.Office]
	// shutOuts is the nodes that would refuse each member, by its name.
	shutOuts atomic.Pointer[map[string][]string]
	// peeking lets one stale answer at a time load the whole fleet.
	peeking sync.Mutex
}

type task = func(context.Context) error

// Run serves until ctx ends or a signal says to stop.
func Run(ctx context.Context, cfg *config.Hub) (err error) {
	service.IgnoreEarlyReload()
	d := &daemon{started: cfg}
	cfg.LoadFiles()
	d.config.Store(cfg)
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
	if err := errors.Join(backup.Unfinished(dir), d.backlog.open(dir)); err != nil {
		return err
	}
	if d.storage, err = hub.OpenStorage(dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.storage.Close()) }()

	nodes, admin, err := d.listen(ctx)
	if err != nil {
		return err
	}
	defer nodes.Close()
	defer admin.Close()
	self := func() cluster.Self { return d.describe(nodes.Addr()) }
	d.cluster, err = cluster.Open(cluster.Config{Dir: dir, DB: d.storage.DB, Log: d.log, Self: self, Derived: []string{registry.File}})
	if err != nil {
		return err
	}
	defer d.cluster.Keys.Lock()
	if status := d.cluster.Status(); !status.Several && !status.Removed {
		if err := registry.CheckNotOlder(dir, d.storage.DB); err != nil {
			return err
		}
	}
	d.port = port.New(d.storage, &d.seat, relayCluster{d.cluster}, d.log)
	d.router = &forward.Router{
		Cluster: d.cluster, Config: d.config.Load, Enter: d.enter,
		Own: d.ownRoutes(), Ending: d.endingRoutes(), Peers: d.peerRoutes(), Stale: d.staleRoutes,
	}
	tasks, err := d.tasks(ctx, nodes, admin)
	if err != nil {
		return err
	}
	return d.serve(ctx, nodes.Addr(), tasks)
}

func (d *daemon) listen(ctx context.Context) (nodes, admin net.Listener, err error) {
	sockets, err := service.InheritSockets()
	if err != nil {
		return nil, nil, err
	}
	if nodes, err = sockets.TCP(ctx, d.started.Listen); err != nil {
		return nil, nil, err
	}
	admin = sockets["unix"]
	if d.ownSocket = admin == nil; d.ownSocket {
		admin, err = localapi.Listen(ctx, d.started.AdminSocket)
	}
	if err == nil {
		err = d.shareSocket(d.started)
	}
	return nodes, admin, err
}

// tasks is the work of every member, active or not.
func (d *daemon) tasks(ctx context.Context, nodes, admin net.Listener) ([]task, error) {
	members := pinnedtls.Hubs{Protocol: cluster.Protocol, TLS: d.cluster.TLSConfig, Serve: d.cluster.ServeConn}
	majority := monitor.Majority{Hubs: d.hubs, Config: d.config.Load, Alert: alerts.OpenDirect(d.storage.Dir, d.log)}
	tasks := []task{
		d.router.ServeMembers, d.clearBacklog, d.followRole, majority.Watch, service.LimitGarbage,
		func(ctx context.Context) error { return d.port.Serve(ctx, nodes, members) },
		func(ctx context.Context) error { return localapi.ServeAdmitted(ctx, admin, d.admit, d.router) },
	}
	if d.started.MetricsListen != "" {
		endpoint, err := metrics.Listen(ctx, d.started.MetricsListen, &d.seat, d.hubs)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, endpoint.Serve)
	}
	return tasks, nil
}

// serve keeps the sockets up until this member has handed over, and its callers have their answers.
func (d *daemon) serve(ctx context.Context, listening net.Addr, tasks []task) error {
	lasting := context.WithoutCancel(ctx)
	standing, resign := context.WithCancel(lasting)
	defer resign()
	ended, err := d.stand(standing)
	if err == nil {
		err = appliance.EndHandover()
	}
	if err != nil {
		resign()
		return errors.Join(err, <-ended)
	}
	d.log.Info("serving", "listen", listening.String(), "admin_socket", d.started.AdminSocket, "state", d.summary())
	all := func(ctx context.Context) error {
		return service.RunTasks(lasting, append(tasks, func(others context.Context) error {
			select {
			case err := <-ended:
				return err
			case <-ctx.Done():
			case <-others.Done():
			}
			d.finishCalls(others)
			resign()
			return <-ended
		})...)
	}
	return service.Daemon{Log: d.log, Reload: d.reload, Status: d.summary, Changed: d.storage.LockChanged, Tasks: []task{all}}.Run(ctx)
}

// finishCalls takes no more calls. A member waits for those that it has, which may be on their way to another.
func (d *daemon) finishCalls(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	if !d.cluster.Several() {
		cancel()
	}
	d.router.Finish(ctx)
}

// stand has this member serve each term that it wins. A hub that is alone has begun its term when stand returns.
func (d *daemon) stand(ctx context.Context) (ended chan error, err error) {
	several := d.cluster.Several()
	if several && !d.cluster.Erased() {
		d.boot.Do(func() { d.unlockUnattended(standbyKeys{d}) })
	}
	ended, seated := make(chan error, 1), d.seat.Changed()
	go func() {
		defer close(ended)
		ended <- d.cluster.Run(ctx, d.serveTerm)
	}()
	if !several {
		select {
		case <-seated:
		case err = <-ended:
		}
	}
	return ended, err
}

// followRole keeps the line in `systemctl status` up to date.
func (d *daemon) followRole(ctx context.Context) error {
	for {
		select {
		case <-d.cluster.Changed():
		case <-d.seat.Changed():
		case <-ctx.Done():
			return nil
		}
		d.storage.LockChanged.Raise()
	}
}
