//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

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

// local keeps a command that works on this machine's files from speaking to another machine's hub.
func (h *hubClient) local() error {
	if cmp.Or(h.host, os.Getenv("POSTERN_HOST")) != "" {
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
	path := command.Flags().String("config", config.DefaultPath, "the hub's config file")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := h.local(); err != nil {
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

func (h *hubClient) bootKey() *cobra.Command {
	command := &cobra.Command{
		Use:   "boot-key",
		Short: "Have the hub unlock itself whenever it starts",
		Long: "Have the hub unlock itself whenever it starts. systemd-creds encrypts the master key for this\n" +
			"machine, with its TPM2 chip if it has one. Run this again after a change of passphrase.",
		Example: "  sudo postern boot-key\n  sudo postern boot-key --remove",
		Args:    cli.Args(0, 0),
	}
	path := passphraseFlag(command)
	remove := command.Flags().Bool("remove", false, "have the hub start locked again")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := h.local(); err != nil {
			return err
		}
		if os.Geteuid() != 0 {
			return errors.New("only root can change the boot key: use sudo")
		}
		if !*remove {
			return h.saveBootKey(command, *path)
		}
		err := appliance.RemoveBootKey()
		if err == nil {
			cli.Say("The hub has no boot key now.")
		}
		return err
	}
	return command
}

func (h *hubClient) saveBootKey(command *cobra.Command, passphraseFile string) error {
	phrase, err := cli.ReadPassphrase(passphraseFile, "Passphrase or recovery key")
	defer phrase.Clear()
	if err != nil {
		return err
	}
	master, err := api.BootKey.Do(command.Context(), h.api(), api.Plain{Value: phrase})
	defer master.Clear()
	if err != nil {
		return err
	}
	if err := appliance.SaveBootKey(command.Context(), master.Value); err != nil {
		return err
	}
	cli.Say("Wrote %s. The hub now unlocks itself when it starts.", appliance.BootKeyPath)
	if !appliance.HasTPM(command.Context()) {
		cli.Say("This machine has no TPM2, so a copy of its whole disk opens the vault.")
	}
	return nil
}
