//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/hub/config"
	"postern/internal/hub/daemon"
	"postern/internal/service"
)

func configFlag(command *cobra.Command) *string {
	return command.Flags().String("config", config.DefaultPath, "the hub's config file")
}

// withConfig gives command a --config flag, and calls run with the loaded config.
func withConfig(command *cobra.Command, run func(*cobra.Command, *config.Hub) error) *cobra.Command {
	path := configFlag(command)
	command.Args = cli.Args(0, 0)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cfg, err := config.Load(*path)
		if err != nil {
			return err
		}
		return run(command, cfg)
	}
	return command
}

func serve() *cobra.Command {
	command := withConfig(&cobra.Command{
		Use:     "serve",
		Short:   "Run the hub",
		Example: "  postern serve --config hub.toml",
	}, func(command *cobra.Command, cfg *config.Hub) error { return daemon.Run(command.Context(), cfg) })
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		err := run(command, args)
		if err != nil {
			service.ReportFailure(err)
		}
		return err
	}
	return command
}
