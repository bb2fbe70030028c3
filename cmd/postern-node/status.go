package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/node/ledger"
)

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
		return fmt.Errorf("%w\nIt has left these files, which `postern-node prune` deletes:\n  %s",
			err, strings.Join(paths, "\n  "))
	}
	return err
}

func printStatus(status daemon.Status) error {
	fmt.Printf("%s.\n", cli.Text(status.Summary()))
	if status.Fallback != "" {
		fmt.Println("No edit since that config is in force. " +
			"`postern-node doctor` shows the error: correct it, and reload.")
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
		fmt.Println("\n`postern-node prune` deletes what is left over, " +
			"and with --release keeps it and stops listing it.")
	}
	for _, t := range status.Targets {
		if t.HookOutput != "" {
			output := strings.ReplaceAll(cli.Text(strings.TrimSpace(t.HookOutput)), "\n", "\n  ")
			fmt.Printf("\nThe hook of %s printed:\n  %s\n", t.Name, output)
		}
	}
	return err
}
