package main

import (
	"strconv"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

func (h *hubClient) rollback() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback {NAME [VERSION] | --revision N}",
		Short: "Make earlier values current again, as a new change",
		Long: "Make an earlier value of one secret current again, as a new version.\n\n" +
			"With --revision, undo all of one change, so that a user and its password go back together.\n" +
			"That is refused if one of its names has changed since. `postern history` shows revisions.",
		Example: "  postern rollback app/DB_PASSWORD --wait\n  postern rollback app/DB_PASSWORD 3\n" +
			"  postern rollback --revision 42 --verify --wait",
		Args:              cli.Args(0, 2),
		ValidArgsFunction: h.completeSecrets,
	}
	e := h.newChangeCommand(command)
	revision := command.Flags().Uint64("revision", 0, "undo the whole change that has this revision")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		request := api.RollbackRequest{Revision: *revision, Care: e.care}
		switch whole := command.Flags().Changed("revision"); {
		case whole == (len(args) > 0):
			return cli.Misuse("name either one secret, or a whole change with --revision")
		case whole && *revision == 0:
			return cli.Misuse("a revision is a number from `postern history`")
		case !whole:
			request.Name = args[0]
		}
		if len(args) == 2 {
			request.Version, err = strconv.ParseUint(args[1], 10, 64)
			if err != nil || request.Version == 0 {
				return cli.Misuse("a version is a number from `postern history`")
			}
		}
		edited, err := slowCall(h, command, "Storing", api.Rollback, request)
		return e.report(command, edited, err)
	}
	return command
}
