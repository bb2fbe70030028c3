package main

import (
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/cli"
)

func (h *hubClient) rotate() *cobra.Command {
	command := cli.Group("rotate",
		"Change a password on its server with no failed login, or replace one of the hub's keys",
		h.rotateKey(api.Certificate, "Replace the TLS certificate that dialling nodes pin"),
		h.rotateKey(api.TransportKey, "Replace the key that signs polls"),
		h.rotateKey(api.ApprovalKey, "Replace the key that signs replies, and the one that uploads are sealed to"),
		h.rotateKey(api.Passphrase,
			"Change the passphrase, and with it the master key, the recovery key and the approval key"),
		h.rotateKey(api.RecoveryKey, "Replace the recovery key, and with it the master key and the approval key"))
	h.rotatePasswords(command).addExposedTo(command)
	return command
}

func (h *hubClient) rotateKey(key api.Key, short string) *cobra.Command {
	command := &cobra.Command{
		Use:     string(key),
		Short:   short,
		Example: "  postern rotate " + string(key),
		Args:    cli.Args(0, 0),
	}
	var phraseFile *string
	if key == api.Passphrase || key == api.RecoveryKey {
		phraseFile = passphraseFlag(command)
	}
	var newPhraseFile string
	if key == api.Passphrase {
		command.Flags().StringVar(&newPhraseFile, "new-passphrase-file", "-", "read the new passphrase from this file")
	}
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		request := api.RotateRequest{Key: key}
		defer func() { request.Clear() }()
		if key == api.Passphrase && *phraseFile == "-" && newPhraseFile == "-" && !cli.IsTerminal(os.Stdin) {
			return cli.Misuse("stdin can hold only one of the passphrases: give --passphrase-file or --new-passphrase-file")
		}
		if phraseFile != nil {
			request.Phrase.Value, err = cli.ReadPassphrase(*phraseFile, "Present passphrase")
		}
		if key == api.Passphrase && err == nil {
			request.NewPassphrase.Value, err = readNewPassphrase(newPhraseFile)
		}
		if err != nil {
			return err
		}
		rotated, err := slowCall(h, command, "Rotating", api.Rotate, request)
		if err != nil {
			return err
		}
		if phraseFile != nil {
			if err := h.printRecoveryKey(rotated.RecoveryKey); err != nil {
				return err
			}
			cli.Say("If the hub unlocks unattended, set that up again: its boot key or passphrase_file may no longer work.")
			h.sayWhichHubsLag(command, "a copy of the vault that the old passphrase or recovery key opens")
		}
		cli.Say("Rotated. Open invites are cancelled.")
		return h.reportRotation(command, rotated, phraseFile == nil)
	}
	return command
}

func (h *hubClient) rotateNodes() *cobra.Command {
	command := &cobra.Command{
		Use:               "rotate NODE...",
		Short:             "Have nodes replace their keys and certificates",
		Example:           "  postern node rotate web1\n  postern node rotate --all",
		ValidArgsFunction: h.completeNodes,
	}
	all := command.Flags().Bool("all", false, "every node")
	command.RunE = func(command *cobra.Command, args []string) error {
		if *all == (len(args) > 0) {
			return cli.Misuse("name the nodes, or pass --all")
		}
		rotated, err := api.RotateNodes.Do(command.Context(), h.api(), args)
		if err != nil {
			return err
		}
		return h.reportRotation(command, rotated, true)
	}
	return command
}

// awaitRotation waits while nodes switch to the new keys, and returns the names of those that have not.
func (h *hubClient) awaitRotation(command *cobra.Command) ([]string, error) {
	const timeout = 5 * time.Second // since the last node switched
	behind := []string{}            // not null in JSON
	lastMove, recently := time.Now(), time.Now().Add(-time.Second)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		nodes, err := api.ListNodes.Do(command.Context(), h.api(), none{})
		if err != nil {
			return nil, err
		}
		nodes = slices.DeleteFunc(nodes, func(node api.Node) bool { return !node.Rotating })
		if len(nodes) != len(behind) {
			lastMove = time.Now()
		}
		behind = append(behind[:0], nodeNames(nodes)...)
		// A node is offline for a moment as it changes keys, so one that was seen meanwhile is awaited too.
		expected := slices.ContainsFunc(nodes, func(node api.Node) bool {
			return node.State == api.Online || node.LastSeen.After(recently)
		})
		if !expected || time.Since(lastMove) > timeout || !backoff.Sleep(command.Context(), pause, nil) {
			return behind, nil
		}
	}
}

func (h *hubClient) reportRotation(command *cobra.Command, rotated api.Rotated, printJSON bool) error {
	var behind []string
	err := cli.Working("Waiting for the nodes", func() (err error) {
		behind, err = h.awaitRotation(command)
		return err
	})
	if err != nil {
		return err
	}
	if len(behind) == 0 {
		cli.Say("Every node has the new keys.")
	} else {
		cli.Say("%s will get the new keys when back online, and the old keys stay until then: %s",
			cli.Count(len(behind), "node"), list(behind))
	}
	if rotated.Backup.Outdated {
		cli.Say("The backup of %s is now outdated: restoring it would lock nodes out. Run `postern backup`.",
			formatTime(rotated.Backup.Last))
	}
	if h.asJSON && printJSON {
		return cli.JSON(map[string]any{"behind": behind, "backup": rotated.Backup})
	}
	return nil
}
