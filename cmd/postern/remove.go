package main

import (
	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

func (h *hubClient) remove() *cobra.Command {
	command := &cobra.Command{
		Use:   "rm NAME...",
		Short: "Remove secrets; their history stays, for rollback",
		Example: "  postern rm app/OLD_TOKEN\n  postern rm app/OLD_TOKEN --force\n" +
			"  postern rm -r shop/staging --dry-run",
		Args:              cli.Args(1, -1),
		ValidArgsFunction: h.completeSecrets,
	}
	e := &changeCommand{changeReporter: h.newChangeReporter(command)}
	var request api.RemoveRequest
	command.Flags().BoolVarP(&request.Recursive, "recursive", "r", false, "remove all that is in and below a folder")
	e.addDryRun(command)
	command.Flags().BoolVar(&request.Force, "force", false, "remove a name that is in use")
	command.Flags().BoolVar(&request.Purge, "purge", false,
		"delete every version for good, and rewrite the database without them")
	command.RunE = func(command *cobra.Command, args []string) error {
		request.Names, request.DryRun = args, e.care.DryRun
		edited, err := slowCall(h, command, "Removing", api.Remove, request)
		if err == nil && request.Purge && !request.DryRun {
			defer h.sayWhichHubsLag(command, "what was purged")
		}
		if err == nil && request.Purge && !e.asJSON {
			defer cli.Say("A purge deletes every version for good. " +
				"It does not reach backups.")
		}
		return e.report(command, edited, err)
	}
	return command
}
