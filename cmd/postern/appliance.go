package main

import (
	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/hub/config"
)

// applianceCommands look after the machine that the hub runs on.
func (h *hubClient) applianceCommands() []*cobra.Command { return []*cobra.Command{checkConfig()} }

func checkConfig() *cobra.Command {
	return withConfig(&cobra.Command{
		Use:     "check-config",
		Short:   "Check the hub's config without using it",
		Example: "  postern check-config --config hub.toml",
	}, func(_ *cobra.Command, cfg *config.Hub) error {
		cli.Say("%s is valid.", cfg.Path)
		return nil
	})
}
