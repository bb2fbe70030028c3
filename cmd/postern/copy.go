package main

import (
	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/localapi"
)

func (h *hubClient) copy() *cobra.Command {
	command, _ := h.transfer(api.Copy, &cobra.Command{
		Use:   "cp FROM TO",
		Short: "Copy a secret or a folder",
		Long: "Copy a secret, or all that are in and below a folder, as one revision.\n\n" +
			"The copy of a derived value follows the copies of its sources, if those are copied too.",
		Example: "  postern cp shop/prod shop/staging --dry-run\n  postern cp shop/prod/MAIL_FROM shop/staging/",
	})
	return command
}

func (h *hubClient) move() *cobra.Command {
	command, request := h.transfer(api.Move, &cobra.Command{
		Use:   "mv FROM TO",
		Short: "Rename a secret or a folder, with its history",
		Long: "Rename a secret, or all that are in and below a folder, as one revision.\n\n" +
			"Values that are derived from it go on following it.",
		Example: "  postern mv app/DB_PASS app/DB_PASSWORD\n  postern mv shop/live shop/prod --dry-run",
	})
	command.Flags().BoolVar(&request.Force, "force", false, "move a name that a target or a check uses")
	return command
}

func (h *hubClient) transfer(
	call localapi.Call[api.CopyRequest, api.Edited], command *cobra.Command,
) (*cobra.Command, *api.CopyRequest) {
	command.Args, command.ValidArgsFunction = cli.Args(2, 2), h.completeSecrets
	e, request := h.newChangeCommand(command), new(api.CopyRequest)
	command.Flags().BoolVar(&request.Overwrite, "overwrite", false, "replace secrets that are there already")
	command.RunE = func(command *cobra.Command, args []string) error {
		request.From, request.To, request.Care = args[0], args[1], e.care
		edited, err := slowCall(h, command, "Storing", call, *request)
		return e.report(command, edited, err)
	}
	return command, request
}
