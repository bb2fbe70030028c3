package main

import (
	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/node/config"
)

// applianceCommands look after the machine that the node runs on.
func (h *host) applianceCommands() []*cobra.Command { return []*cobra.Command{h.checkConfig()} }

func (h *host) checkConfig() *cobra.Command {
	return h.withConfig(&cobra.Command{
		Use:     "check-config",
		Short:   "Check the node's config without using it",
		Example: "  postern-node check-config --config node.toml",
	}, func(_ *cobra.Command, cfg *config.Node, _ []string) error {
		cli.Say("%s is valid: %s mode, %s.", cfg.Path, cfg.Mode, cli.Count(len(cfg.Targets), "target"))
		return nil
	})
}
