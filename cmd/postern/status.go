package main

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/cli"
	"postern/internal/wire"
)

// screenRows is how many rows of a table status shows unless asked for all.
const screenRows = 15

func (h *hubClient) status() *cobra.Command {
	command := &cobra.Command{
		Use:     "status",
		Short:   "Show which nodes and targets are behind, and why",
		Example: "  postern status\n  postern status --watch\n  postern status --json",
		Args:    cli.Args(0, 0),
	}
	all := command.Flags().Bool("all", false, "show every row, not one screen")
	watch := command.Flags().Bool("watch", false, "show it again each second")
	command.RunE = func(command *cobra.Command, _ []string) error {
		request := api.StatusRequest{RolloutSecrets: h.asJSON}
		showOnce := func() error {
			return show(h, command, api.GetStatus, request, func(status api.Status) error {
				var screen bytes.Buffer
				if *watch && cli.IsTerminal(os.Stdout) {
					screen.WriteString("\x1b[H\x1b[2J")
				}
				printStatus(&screen, status, *all)
				_, err := fmt.Print(strings.ReplaceAll(screen.String(), "`postern ", "`"+h.invocation()+" "))
				return err
			})
		}
		err := showOnce()
		for err == nil && *watch && backoff.Sleep(command.Context(), time.Second, nil) {
			err = retryWhileAway(command.Context(), followTimeout, showOnce)
		}
		return err
	}
	return command
}

func printStatus(screen io.Writer, status api.Status, all bool) {
	var problems, leftovers, fine [][]any
	online, targets, current := 0, 0, 0
	for _, node := range status.Nodes {
		if node.Standing() == api.Online {
			online++
		}
		if node.State != api.Online && node.State != api.StateUnknown || node.Cloned || node.Reason != "" {
			problems = append(problems,
				[]any{node.Name, "-", cli.State(node.Standing()), cli.Ago(node.LastSeen), node.Reason})
		}
		if node.ConfigFault != "" {
			problems = append(problems, []any{node.Name, "-", cli.State(node.State), cli.Ago(node.LastSeen),
				"it runs on its last good config: " + node.ConfigFault})
		}
		for _, l := range node.Leftovers {
			leftovers = append(leftovers,
				[]any{node.Name, l.Target, leftOver, cli.Ago(node.LastSeen), describeLeftover(l)})
		}
		if (node.State == api.Online || node.State == api.StateUnknown) && len(node.Targets) == 0 {
			fine = append(fine, []any{node.Name, "-", cli.State(node.State), cli.Ago(node.LastSeen), "it has no targets"})
		}
		for _, t := range node.Targets {
			row := []any{node.Name, t.Name, cli.State(t.State), cli.Ago(node.LastSeen), t.Reason}
			targets++
			if t.State == wire.Current {
				current++
			}
			if t.Good() {
				fine = append(fine, row)
			} else {
				problems = append(problems, row)
			}
		}
	}
	if status.Stale != nil && status.Stale.Removed {
		printMembership(screen, nil, status.Stale)
		return
	}
	switch status.Vault {
	case api.Uninitialised:
		fmt.Fprintln(screen, "The hub has no vault yet: run `postern init`. "+
			"To make it one of several hubs, run `postern hub join` instead.")
	case api.Locked:
		if status.Stale != nil {
			fmt.Fprintf(screen, "This hub is locked, at revision %d: run `postern unlock`.\n", status.Revision)
		} else {
			fmt.Fprintln(screen, "The hub is locked, and sends nothing: run `postern unlock`.")
		}
	case api.Unlocked:
		fmt.Fprintf(screen, "The hub is unlocked, at revision %d.\n", status.Revision)
	}
	printMembership(screen, status.Hubs, status.Stale)
	for _, line := range slices.Concat(status.Lines(), status.Overdue.Lines()) {
		fmt.Fprintln(screen, cli.Text(line))
	}
	if status.Vault == api.Uninitialised {
		return
	}
	if status.Unconfirmed {
		fmt.Fprintln(screen, "It was restored from a backup or recovered, and sends nothing until `postern confirm`.")
	}
	if status.Backup.Outdated {
		fmt.Fprintln(screen, "Keys have changed since the last backup: run `postern backup`.")
	} else if status.Backup.LacksRevocation {
		fmt.Fprintln(screen, "A node has been revoked or has lost a right since the last backup: run `postern backup`.")
	}
	if status.Backup.Failure != "" {
		fmt.Fprintln(screen, cli.Text(status.Backup.Failure))
	}
	for _, name := range slices.Sorted(maps.Keys(status.FailingWebhooks)) {
		fmt.Fprintln(screen, cli.Text("Alerts wait for the webhook "+name+": "+status.FailingWebhooks[name]))
	}
	for _, r := range status.Rollouts {
		fmt.Fprintln(screen, cli.Text(describeRollout(r)))
	}
	for _, line := range describeRotations(status.Rotations) {
		fmt.Fprintln(screen, cli.Text(line))
	}
	defer printCheckStatus(screen, status.Checks, all)
	if len(status.Nodes) == 0 {
		fmt.Fprintln(screen, "It has no nodes yet: run `postern invite NAME --grant PREFIX`.")
		return
	}
	if status.Stale != nil {
		fmt.Fprintf(screen, "On %s, %d of %s were current.\n",
			cli.Count(len(status.Nodes), "node"), current, cli.Count(targets, "target"))
	} else {
		fmt.Fprintf(screen, "%d of %s online, %d of %s current.\n",
			online, cli.Count(len(status.Nodes), "node"), current, cli.Count(targets, "target"))
	}
	table := cli.NewTable("NODE", "TARGET", "STATE", "SEEN", "WHY")
	printScreenful(screen, table, append(problems, leftovers...), fine, all)
}

// leftOver stands in a table's column of states, for files that have no target any more.
const leftOver = "left over"

func describeLeftover(l wire.Leftover) string {
	return l.Where() + ": " + l.Reason + "; see `postern-node prune`"
}

// printScreenful puts problems first, and counts what does not fit.
func printScreenful(screen io.Writer, table *cli.Table, problems, fine [][]any, all bool) {
	rows := append(problems, fine...)
	shown := len(rows)
	if !all {
		shown = min(shown, screenRows)
	}
	for _, row := range rows[:shown] {
		table.Row(row...)
	}
	fmt.Fprintln(screen)
	_ = table.PrintTo(screen) // a buffer
	if shown < len(rows) {
		fmt.Fprintf(screen, "... and %d more, with %s: see `postern status --all`.\n",
			len(rows)-shown, cli.Count(max(0, len(problems)-shown), "problem"))
	}
}
