package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/wire"
)

func (h *hubClient) confirm() *cobra.Command {
	command := &cobra.Command{
		Use:   "confirm",
		Short: "Let a restored hub send again, after a look at its nodes",
		Long: "Let a restored or recovered hub send again. First it repeats the revocations, and the removals\n" +
			"of grants and labels, that the old hub's nodes.json has. If that file is lost, repeat them yourself.",
		Example: "  postern confirm\n  postern confirm --nodes /mnt/old/var/lib/postern/nodes.json --yes",
		Args:    cli.Args(0, 0),
	}
	yes := command.Flags().BoolP("yes", "y", false, "confirm without asking")
	nodesFile := command.Flags().String("nodes", "",
		"the old hub's nodes.json, if it was not in the state directory at the restore")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := h.recall(command, *nodesFile); err != nil {
			return err
		}
		var seen []wire.NodeID
		status, err := api.GetStatus.Do(command.Context(), h.api(), api.StatusRequest{})
		if err != nil {
			return err
		}
		for _, node := range status.Nodes {
			seen = append(seen, node.ID)
		}
		if err := printNodes(status.Nodes); err != nil {
			return err
		}
		if !*yes && (!cli.IsTerminal(os.Stdin) || !cli.Confirm("Should every one of these nodes get its secrets?")) {
			return errors.New("not confirmed: revoke the nodes that should not be here, or give the old hub's nodes.json " +
				"with --nodes, then answer yes or pass --yes")
		}
		if _, err = api.Confirm.Do(command.Context(), h.api(), seen); err == nil {
			cli.Say("Confirmed. Targets whose files are newer than this hub's values stay held: see `postern approve`.")
		}
		return err
	}
	return command
}
