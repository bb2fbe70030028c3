//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/hub/appliance"
	"postern/internal/hub/config"
	"postern/internal/hub/doctor"
	"postern/internal/localapi"
	"postern/internal/manpage"
)

// applianceCommands look after the machine that the hub runs on.
func (h *hubClient) applianceCommands() []*cobra.Command {
	return []*cobra.Command{h.bootKey(), h.doctor(), checkConfig(), h.units(), manpage.Command(
		manpage.Hub,
		[2]string{config.DefaultPath, "The config, from which the systemd units are derived."},
		[2]string{appliance.BootKeyPath, "The master key for unattended boot, encrypted for this machine."},
		[2]string{"/var/lib/postern", "The vault, the nodes and the audit log."},
		[2]string{config.DefaultSocket, "The admin socket."},
	)}
}

func checkConfig() *cobra.Command {
	command := &cobra.Command{
		Use:     "check-config",
		Short:   "Check the hub's config, and the files that it names, without using them",
		Example: "  postern check-config --config hub.toml\n  postern check-config --config hub.toml --no-files",
	}
	noFiles := command.Flags().Bool("no-files", false, "do not look at the files that it names, as on another machine")
	return withConfig(command, func(_ *cobra.Command, cfg *config.Hub) error {
		if _, err := appliance.Derive(cfg); err != nil {
			return err
		}
		if !*noFiles {
			if err := appliance.CheckReadable(cfg); err != nil {
				return err
			}
			if unusable := sayUnusableFiles(cfg); unusable > 0 {
				return fmt.Errorf("%s names %s that the hub cannot use", cfg.Path, cli.Count(unusable, "file"))
			}
		}
		cli.Say("%s is valid%s.", cfg.Path, cli.WithDropIns(len(cfg.DropIns)))
		return nil
	})
}

// sayUnusableFiles names the files that a hub with this config would lack on this machine, and counts them.
func sayUnusableFiles(cfg *config.Hub) (count int) {
	faults, unseen := appliance.CheckFiles(cfg)
	for _, fault := range unseen {
		cli.Say("Only root can check the %s: %v.", fault.Key, fault.Err)
	}
	for _, fault := range faults {
		cli.Say("%s", api.DescribeUnusable(fault.Error()))
	}
	return len(faults)
}

// checkLocal refuses --host, for a command that works on this machine's files.
func (h *hubClient) checkLocal() error {
	if h.remoteHost() != "" {
		return cli.Misuse("run this on the hub's own machine, without --host or POSTERN_HOST")
	}
	return nil
}

func (h *hubClient) doctor() *cobra.Command {
	command := &cobra.Command{
		Use:     "doctor",
		Short:   "Look for what usually goes wrong, and print the fix",
		Example: "  sudo postern doctor",
		Args:    cli.Args(0, 0),
	}
	path := configFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := h.checkLocal(); err != nil {
			return err
		}
		return doctor.Examine(command.Context(), *path, func(cfg *config.Hub) (api.Status, error) {
			// The doctor chooses its fix by the socket's own error, which h.api would reword.
			client := localapi.NewClient(func(ctx context.Context) (net.Conn, error) {
				return dialHub(ctx, cmp.Or(h.socket, cfg.AdminSocket))
			})
			status, err := api.GetStatus.Do(command.Context(), client, api.StatusRequest{})
			if localapi.NobodyListens(err) {
				err = errors.New("the hub is not running")
			}
			return status, err
		}).Print(h.asJSON)
	}
	return command
}
