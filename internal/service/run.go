package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
)

// Version is set by the build.
var Version = "dev"

// Sockets are the listeners that systemd passed, by network: "tcp" or "unix".
type Sockets map[string]net.Listener

// InheritSockets takes them from the environment. It is empty outside systemd.
func InheritSockets() (Sockets, error) {
	listeners, err := activation.Listeners()
	if err != nil {
		return nil, err
	}
	sockets := Sockets{}
	for _, listener := range listeners {
		if listener == nil || sockets[listener.Addr().Network()] != nil {
			return nil, errors.New("systemd must pass at most one TCP and one Unix stream socket")
		}
		sockets[listener.Addr().Network()] = listener
	}
	return sockets, nil
}

// TCP returns the inherited TCP socket, or else listens on address.
func (s Sockets) TCP(ctx context.Context, address string) (net.Listener, error) {
	if listener := s["tcp"]; listener != nil {
		return listener, nil
	}
	config := net.ListenConfig{KeepAlive: -1} // every connection has a deadline of its own
	config.SetMultipathTCP(false)
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: change `listen` in the config, or stop what holds the port", err)
	}
	return listener, nil
}

// Daemon is a running hub or node.
type Daemon struct {
	Log *slog.Logger
	// Tasks each run until their context ends. The first to return ends all.
	Tasks []func(context.Context) error
	// Reload rereads the config, on SIGHUP.
	Reload func() error
	// Status is the line for `systemctl status`. It must pass through the
	// daemon's main locks and loops: if it hangs, systemd's watchdog restarts the daemon.
	Status func() string
	// Changed says that Status may have a new answer. Without it, Status is polled.
	Changed <-chan struct{}
	// Pulse, if set, watches a loop that Status cannot wait for.
	Pulse interface{ Overdue() time.Duration }
}

// Run runs the tasks until one returns, or until SIGINT or SIGTERM.
func (d Daemon) Run(ctx context.Context) error {
	ctx, stopSignals := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stopSignals()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)

	finished := make(chan error, 1)
	go func() {
		finished <- RunTasks(ctx, append(d.Tasks, func(ctx context.Context) error {
			<-ctx.Done()
			stop()
			return nil
		})...)
	}()
	if notify(daemon.SdNotifyReady) {
		go d.report(ctx)
	}
	for ctx.Err() == nil {
		select {
		case <-hangup:
			if err := d.Reload(); err != nil {
				d.Log.Error("reload failed, so the running config stays", "error", err)
			}
		case <-ctx.Done():
		}
	}
	notify(daemon.SdNotifyStopping)
	stopSignals() // a second signal ends the process at once
	return <-finished
}

func (d Daemon) report(ctx context.Context) {
	every := 30 * time.Second
	if d.Changed == nil {
		every = 5 * time.Second
	}
	watchdog, _ := daemon.SdWatchdogEnabled(false)
	if watchdog > 0 {
		every = min(every, watchdog/3)
	}
	for {
		if d.Pulse != nil && watchdog > 0 && d.Pulse.Overdue() > watchdog {
			notify("STATUS=the main loop is stuck")
		} else {
			notify(daemon.SdNotifyWatchdog + "\nSTATUS=" + strings.ReplaceAll(d.Status(), "\n", " "))
		}
		time.Sleep(min(every, time.Second)) // a busy daemon changes all the time
		select {
		case <-time.After(every - time.Second):
		case <-d.Changed:
		case <-ctx.Done():
			return
		}
	}
}

// notify reports whether systemd is listening.
func notify(state string) bool {
	sent, _ := daemon.SdNotify(false, state)
	return sent
}
