//go:build linux

package main

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/hub/appliance"
	"postern/internal/hub/config"
	"postern/internal/systemdunit"
	"postern/internal/tomlfile"
)

// units holds the commands that the shipped units run.
func (h *hubClient) units() *cobra.Command {
	group := cli.Group("units", "What the systemd units run",
		generateUnits(),
		withConfig(&cobra.Command{Use: "refresh", Short: "Update the units before a start"}, refreshUnits),
		withConfig(&cobra.Command{Use: "prepare", Short: "Make directories, and pass on the unlock key"}, prepare),
		h.reloadCommand(),
		&cobra.Command{
			Use: "boot-key", Short: "Write the decrypted boot key to its socket",
			Args: cli.Args(0, 0), RunE: emitBootKey,
		},
	)
	group.Hidden = true
	return group
}

func refreshUnits(command *cobra.Command, cfg *config.Hub) error {
	set, err := appliance.Derive(cfg)
	if err != nil {
		return err
	}
	return appliance.Service.Refresh(command.Context(), set)
}

func prepare(command *cobra.Command, cfg *config.Hub) error {
	return errors.Join(appliance.Prepare(command.Context(), cfg), appliance.HandOver(command.Context(), cfg))
}

func generateUnits() *cobra.Command {
	command := &cobra.Command{Use: "generate DIR", Short: "Write the drop-ins under DIR", Args: cli.Args(1, 1)}
	path := configFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		return appliance.Service.Generate(args[0], func() (systemdunit.Set, error) {
			cfg, err := config.Load(*path)
			if err != nil {
				return nil, err
			}
			return appliance.Derive(cfg)
		})
	}
	return command
}

// reloadCommand asks the hub to reload even if the config has an error, so that its status and alerts name the
// file.
func (h *hubClient) reloadCommand() *cobra.Command {
	command := withConfig(&cobra.Command{Use: "reload", Short: "Reload the hub"}, h.reloadUnit)
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		err := run(command, args)
		if _, inConfig := errors.AsType[*tomlfile.Error](err); inConfig {
			h.socket = cmp.Or(appliance.Service.SocketPath(command.Context()), h.socket)
			_ = h.askToReload(command) // it fails for the same reason
		}
		return err
	}
	return command
}

// reloadUnit never restarts the hub, which would lock it.
func (h *hubClient) reloadUnit(command *cobra.Command, cfg *config.Hub) error {
	if _, err := appliance.Derive(cfg); err != nil {
		return err
	}
	// The config may name another socket than the one that is open.
	h.socket = cmp.Or(appliance.Service.SocketPath(command.Context()), cfg.AdminSocket)
	return h.askToReload(command)
}

func emitBootKey(command *cobra.Command, _ []string) error {
	if cli.IsTerminal(os.Stdout) {
		return errors.New("this command is for systemd, and does not print the master key to a terminal")
	}
	master, err := appliance.LoadBootKey(command.Context())
	defer master.Clear()
	if err == nil {
		_, err = os.Stdout.Write(master.Expose())
	}
	return err
}
