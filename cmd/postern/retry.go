package main

import (
	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

func (h *hubClient) retry() *cobra.Command {
	return &cobra.Command{
		Use:               "retry [NODE[/TARGET]...]",
		Short:             "Apply failed and drifted targets again, and poll listening nodes, now",
		Example:           "  postern retry\n  postern retry web1/app-env",
		ValidArgsFunction: h.completeNodes,
		RunE: func(command *cobra.Command, args []string) error {
			return show(h, command, api.Retry, args, func(uses []api.Use) error {
				if len(uses) == 0 {
					cli.Say("No target has failed or drifted.")
				}
				table := cli.NewTable()
				for _, use := range uses {
					table.Row(use.Node+"/"+use.Name, "retrying")
				}
				return table.Print()
			})
		},
	}
}
