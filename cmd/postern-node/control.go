package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/backoff"
	"postern/internal/cli"
	"postern/internal/localapi"
	"postern/internal/node/appliance"
	"postern/internal/node/apply"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/node/identity"
	"postern/internal/node/ledger"
	"postern/internal/render"
)

type none = localapi.None

var errNotRunning = errors.New("the node is not running: start it with `systemctl start postern-node` or `postern-node run`")

// notEnrolledError is a node that is not running, and that no start would help.
type notEnrolledError struct{}

func (notEnrolledError) Error() string {
	return "this node was revoked, or has never been enrolled: run `postern invite` on the hub, then `postern-node enroll` here"
}

func (notEnrolledError) Is(target error) bool { return target == errNotRunning }

// control is a client of the running node.
func control(cfg *config.Node) *localapi.Client {
	return localapi.NewClient(func(ctx context.Context) (net.Conn, error) {
		conn, err := localapi.Dial(ctx, cfg.ControlSocket())
		if localapi.NobodyListens(err) {
			// After an edit of state_dir, the node runs in the old one until it restarts.
			if before, _ := config.LoadLastGood(cfg.Path); before != nil && before.StateDir != cfg.StateDir {
				if conn, err := localapi.Dial(ctx, before.ControlSocket()); err == nil {
					return conn, nil
				}
			}
			if err = errNotRunning; identity.IsMissing(cfg.StateDir) {
				err = notEnrolledError{}
			}
		}
		return conn, err
	})
}

// withUnitsFailure says why, in place of errNotRunning, if systemd has tried to start the node and failed.
func withUnitsFailure(ctx context.Context, cfg *config.Node, err error) error {
	if _, gone := errors.AsType[notEnrolledError](err); gone || !errors.Is(err, errNotRunning) || cfg.Path != config.DefaultPath {
		return err
	}
	if failure := appliance.Service.Failure(ctx); failure != nil {
		return fmt.Errorf("the node cannot start: %w", failure)
	}
	return err
}

func (h *host) status() *cobra.Command {
	return h.withUsableConfig(&cobra.Command{
		Use:     "status",
		Short:   "Show the link to the hub, each target, and what a failed hook printed",
		Example: "  postern-node status",
	}, func(command *cobra.Command, cfg *config.Node, _ []string) error {
		status, err := daemon.GetStatus.Do(command.Context(), control(cfg), none{})
		if status.Fallback == "" {
			warnOfFallback(cfg)
		}
		if _, gone := errors.AsType[notEnrolledError](err); gone {
			return cli.Exit(cli.NotEnrolled, withFilesLeft(notEnrolledError{}, cfg))
		}
		if err != nil {
			return err
		}
		if h.asJSON {
			return cli.JSON(status)
		}
		return printStatus(status)
	})
}

func withFilesLeft(err error, cfg *config.Node) error {
	if paths := ledger.Peek(cfg.StateDir).Files(); len(paths) > 0 {
		return fmt.Errorf("%w\nIt has left these files, which `postern-node prune` deletes:\n  %s", err, strings.Join(paths, "\n  "))
	}
	return err
}

func printStatus(status daemon.Status) error {
	fmt.Printf("%s.\n", cli.Text(status.Summary()))
	if status.Fallback != "" {
		fmt.Println("No edit since that config is in force. `postern-node doctor` shows the error: mend it, and reload.")
	}
	if lines := status.HubLines(); lines != nil {
		fmt.Printf("Its hubs, as of term %d:\n", status.Hubs.Term.Number)
		for _, line := range lines {
			fmt.Printf("  %s\n", cli.Text(line))
		}
	}
	for _, entry := range status.HubNames {
		fmt.Printf("In hub_addresses, %s.\n", cli.Text(entry.String()))
	}
	fmt.Println()
	table := cli.NewTable("TARGET", "STATE", "PATH", "WHY")
	for _, t := range status.Targets {
		if !t.RetryAt.IsZero() {
			t.Reason += " (next try in " + cli.Span(time.Until(t.RetryAt)) + ")"
		}
		table.Row(t.Name, cli.State(t.State), t.Path, t.Reason)
	}
	for _, l := range status.Leftovers {
		table.Row(l.Target, "left over", l.Where(), l.Reason)
	}
	err := table.Print()
	if len(status.Leftovers) > 0 {
		fmt.Println("\n`postern-node prune` deletes what is left over, and with --release keeps it and stops listing it.")
	}
	for _, t := range status.Targets {
		if t.HookOutput != "" {
			fmt.Printf("\nThe hook of %s printed:\n  %s\n", t.Name, strings.ReplaceAll(cli.Text(strings.TrimSpace(t.HookOutput)), "\n", "\n  "))
		}
	}
	return err
}

// tell is a command that has the running node do one thing.
func (h *host) tell(call localapi.Call[none, none], short, done string) *cobra.Command {
	return h.withUsableConfig(&cobra.Command{Use: string(call), Short: short, Example: "  postern-node " + string(call)},
		func(command *cobra.Command, cfg *config.Node, _ []string) error {
			warnOfFallback(cfg)
			_, err := call.Do(command.Context(), control(cfg), none{})
			if err == nil {
				cli.Say("%s", done)
			}
			return err
		})
}

func (h *host) resetMark() *cobra.Command {
	return h.tell(daemon.ResetMark, "Accept the hub's requests again after a clock step", "The replay marks are back in the present.")
}

func (h *host) wait() *cobra.Command {
	command := &cobra.Command{
		Use:     "wait TARGET",
		Short:   "Wait until a target's files are in place",
		Example: "  postern-node wait app-env --timeout 2m",
		Args:    cli.Args(1, 1),
	}
	timeout := command.Flags().Duration("timeout", 90*time.Second, "how long to wait")
	return h.withUsableConfig(command, func(command *cobra.Command, cfg *config.Node, args []string) error {
		warnOfFallback(cfg)
		target, err := findTarget(cfg, args[0])
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		for client, told := control(cfg), false; ; {
			if !told {
				_, err := daemon.Want.Do(ctx, client, args[0])
				told = err == nil
			}
			why := whyNotReady(command.Context(), client, target)
			if why == nil {
				return nil
			}
			if !backoff.Sleep(ctx, 25*time.Millisecond, nil) {
				return fmt.Errorf("target %q is not in place after %s: %w", args[0], *timeout, why)
			}
		}
	})
}

func whyNotReady(ctx context.Context, client *localapi.Client, target *config.Target) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	status, err := daemon.GetStatus.Do(ctx, client, none{})
	if err != nil {
		// A node that is stopped or revoked has left its files, and services may use them.
		if errors.Is(err, errNotRunning) && filesExist(target) {
			return nil
		}
		return err
	}
	i := slices.IndexFunc(status.Targets, func(t apply.Status) bool { return t.Name == target.Name })
	if i < 0 {
		return errors.New("the running node does not know it: reload the node")
	}
	if t := status.Targets[i]; !t.Ready {
		return fmt.Errorf("it is %s", strings.TrimSuffix(string(t.State)+": "+t.Reason, ": "))
	}
	return nil
}

func filesExist(target *config.Target) bool {
	if target.Format == render.Directory {
		entries, _ := os.ReadDir(target.Path)
		return len(entries) > 0
	}
	_, err := os.Stat(target.Path)
	return err == nil
}
