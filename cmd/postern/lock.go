package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

func passphraseFlag(command *cobra.Command) *string {
	return command.Flags().String("passphrase-file", "-",
		"read the passphrase from this file, not from a prompt or stdin")
}

func (h *hubClient) whyNoInit(command *cobra.Command, state api.VaultState) error {
	if state == api.Locked { // as a removed hub says, even if it has erased its vault
		hubs, err := api.ListHubs.Do(command.Context(), h.api(), none{})
		if err == nil && hubs.Stale != nil && hubs.Stale.Removed {
			return errors.New("this hub was removed from its fleet: " +
				"to make a new vault here, stop it and empty its state directory")
		}
	}
	return fmt.Errorf("the hub already has a vault, which is %s", state)
}

func (h *hubClient) unlock() *cobra.Command {
	command := &cobra.Command{
		Use:     "unlock",
		Short:   "Unlock the vault with the passphrase or the recovery key",
		Example: "  postern unlock\n  postern unlock --passphrase-file passphrase.txt",
		Args:    cli.Args(0, 0),
	}
	path := passphraseFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		// Nobody should type a passphrase for a hub that is not there.
		state, err := api.State.Do(command.Context(), h.api(), none{})
		if err != nil || state == api.Uninitialised {
			return cmp.Or(err, api.ErrUninitialised)
		}
		phrase, err := cli.ReadPassphrase(*path, "Passphrase or recovery key")
		defer phrase.Clear()
		if err != nil {
			return err
		}
		return show(h, command, api.Unlock, api.Plain{Value: phrase}, say[none]("Unlocked."))
	}
	return command
}

func (h *hubClient) lock() *cobra.Command {
	return &cobra.Command{
		Use:   "lock",
		Short: "Forget the master key; the hub keeps watching, and sends nothing",
		Long: "Forget the master key; the hub keeps watching, and sends nothing. With several hubs it locks\n" +
			"each that it can reach, and fails if it cannot reach one.",
		Example: "  postern lock",
		Args:    cli.Args(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			locking, err := api.Lock.Do(command.Context(), h.api(), none{})
			switch {
			case err != nil:
			case h.asJSON:
				err = cli.JSON(locking)
			case locking.Locked == nil:
				cli.Say("Locked.")
			default:
				cli.Say("Locked %s.", strings.Join(locking.Locked, ", "))
			}
			if err == nil && locking.Unreached != nil {
				err = fmt.Errorf("cannot reach %s, which may still be unlocked and deliver: "+
					"run `postern lock` there, or stop it",
					strings.Join(locking.Unreached, " and "))
			}
			return err
		},
	}
}
