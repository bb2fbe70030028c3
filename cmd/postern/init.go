package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/secret"
)

func (h *hubClient) initVault() *cobra.Command {
	command := &cobra.Command{
		Use:     "init",
		Short:   "Make the vault, and print its recovery key once",
		Example: "  postern init\n  postern init --passphrase-file passphrase.txt > recovery.txt",
		Args:    cli.Args(0, 0),
	}
	path := passphraseFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		state, err := api.State.Do(command.Context(), h.api(), none{})
		if err != nil {
			return err
		}
		if state != api.Uninitialised {
			return h.whyNoInit(command, state)
		}
		passphrase, err := readNewPassphrase(*path)
		defer passphrase.Clear()
		if err != nil {
			return err
		}
		key, err := api.Init.Do(command.Context(), h.api(), api.Plain{Value: passphrase})
		if err != nil {
			return err
		}
		return h.printRecoveryKey(key)
	}
	return command
}

// readNewPassphrase asks twice at a terminal.
func readNewPassphrase(path string) (secret.Value, error) {
	passphrase, err := cli.ReadPassphrase(path, "New passphrase")
	if err != nil || path != "-" || !cli.IsTerminal(os.Stdin) {
		return passphrase, err
	}
	again, err := cli.Prompt("The same again")
	defer again.Clear()
	if err == nil && !again.Equal(passphrase) {
		err = errors.New("the two passphrases differ")
	}
	return passphrase, err
}

func (h *hubClient) printRecoveryKey(key api.Plain) error {
	defer key.Clear()
	if h.asJSON {
		return cli.JSON(map[string]string{"recovery_key": string(key.Expose())})
	}
	cli.Say("This recovery key unlocks the vault in place of the passphrase.\n" +
		"It is shown only now: keep it away from this machine.")
	_, err := fmt.Printf("%s\n", key.Expose())
	return err
}
