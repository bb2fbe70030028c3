package main

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/localapi"
	"postern/internal/node/appliance"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/node/identity"
)

type none = localapi.None

var errNotRunning = errors.New("the node is not running: " +
	"start it with `systemctl start postern-node` or `postern-node run`")

// notEnrolledError is a node that is not running, and cannot run until it is enrolled.
type notEnrolledError struct{}

func (notEnrolledError) Error() string {
	return "this node was revoked, or has never been enrolled: " +
		"run `postern invite` on the hub, then `postern-node enroll` here"
}

func (notEnrolledError) Is(target error) bool { return target == errNotRunning }

// control is a client of the running node.
func control(cfg *config.Node) *localapi.Client {
	return localapi.NewClient(func(ctx context.Context) (net.Conn, error) {
		conn, err := localapi.Dial(ctx, cfg.ControlSocket())
		if !localapi.NobodyListens(err) {
			return conn, err
		}
		// After an edit of state_dir, the node runs in the old one until it restarts.
		if before, _ := config.LoadLastGood(cfg.Path); before != nil && before.StateDir != cfg.StateDir {
			if conn, err := localapi.Dial(ctx, before.ControlSocket()); err == nil {
				return conn, nil
			}
		}
		if identity.IsMissing(cfg.StateDir) {
			return nil, notEnrolledError{}
		}
		return nil, errNotRunning
	})
}

// withUnitsFailure replaces errNotRunning with the cause, if systemd has tried to start the node and failed.
func withUnitsFailure(ctx context.Context, cfg *config.Node, err error) error {
	_, notEnrolled := errors.AsType[notEnrolledError](err)
	if notEnrolled || !errors.Is(err, errNotRunning) || cfg.Path != config.DefaultPath {
		return err
	}
	if failure := appliance.Service.Failure(ctx); failure != nil {
		return fmt.Errorf("the node cannot start: %w", failure)
	}
	return err
}

func (h *host) resetMark() *cobra.Command {
	return h.withUsableConfig(&cobra.Command{
		Use:     "reset-mark",
		Short:   "Accept the hub's requests again after a clock step",
		Example: "  postern-node reset-mark",
	}, func(command *cobra.Command, cfg *config.Node, _ []string) error {
		warnOfFallback(cfg)
		if _, err := daemon.ResetMark.Do(command.Context(), control(cfg), none{}); err != nil {
			return err
		}
		cli.Say("The replay marks are back in the present.")
		return nil
	})
}
