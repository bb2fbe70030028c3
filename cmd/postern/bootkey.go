//go:build linux

package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/hub/appliance"
)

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
		if err := h.checkLocal(); err != nil {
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
