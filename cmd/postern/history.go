package main

import (
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

func formatTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func (h *hubClient) history() *cobra.Command {
	return &cobra.Command{
		Use:               "history NAME",
		Short:             "List a secret's versions, and say which is current",
		Example:           "  postern history app/DB_PASSWORD",
		Args:              cli.Args(1, 1),
		ValidArgsFunction: h.completeSecrets,
		RunE: func(command *cobra.Command, args []string) error {
			return show(h, command, api.History, args[0], printHistory)
		},
	}
}

func printHistory(versions []api.Version) error {
	var current uint64
	for _, v := range versions {
		if v.State == "" {
			current = max(current, v.Number)
		}
	}
	table := cli.NewTable("VERSION", "REVISION", "BYTES", "TIME", "BY", "STATE", "")
	for _, v := range versions {
		var size any = v.Size
		if v.Removed {
			size = "removed"
		}
		state, denial := cli.State(v.State), ""
		if v.Number == current {
			state = "current"
		}
		if v.DeniedBy != "" {
			denial = "denied by " + v.DeniedBy
		}
		if v.Retired {
			denial = joinNotes(denial, "retired")
		}
		table.Row(v.Number, v.Revision, size, formatTime(v.Time), v.Actor, cli.State(joinNotes(string(state), denial)),
			describeOrigin(v.Origin))
	}
	return table.Print()
}
