package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

func (h *hubClient) pull() *cobra.Command {
	command := &cobra.Command{
		Use:   "pull NODE/TARGET...",
		Short: "Bring files from one node into the vault, as one revision",
		Long: "Bring targets that have `source` into the vault. Each goes to the name that the node\n" +
			"gives, which an [[upload]] in hub.toml must allow, or else to the name that --as gives.",
		Example:           "  postern pull web1/cert web1/key\n  postern pull web1/cert --as site/cert.pem",
		Args:              cli.Args(1, -1),
		ValidArgsFunction: h.completeNodes,
	}
	e := h.newChangeReporter(command)
	var request api.PullRequest
	command.Flags().StringVar(&request.Name, "as", "",
		"store one file under this name, whatever the node and [[upload]] say")
	command.RunE = func(command *cobra.Command, args []string) error {
		for _, arg := range args {
			node, target, _ := strings.Cut(arg, "/")
			if target == "" || request.Node != "" && (request.Node != node || request.Name != "") {
				return cli.Misuse("name targets of one node as NODE/TARGET, and only one with --as")
			}
			request.Node, request.Targets = node, append(request.Targets, target)
		}
		request.Timeout = max(e.timeout, time.Second)
		edited, err := slowCall(h, command, "Waiting for "+request.Node, api.Pull, request)
		if err != nil {
			return err
		}
		return e.finish(command, edited)
	}
	return command
}
