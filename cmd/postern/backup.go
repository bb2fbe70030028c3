package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/durable"
	"postern/internal/hub/backup"
	"postern/internal/names"
	"postern/internal/secret"
)

func (h *hubClient) backup() *cobra.Command {
	command := &cobra.Command{
		Use:     "backup [FILE]",
		Short:   "Write the whole hub, config included, to one encrypted file",
		Example: "  postern backup hub.age\n  postern --host ssh://hub backup > hub.age\n  postern backup verify hub.age",
		Args:    cobra.MatchAll(cli.NoVerb, cli.Args(0, 1)),
		RunE: func(command *cobra.Command, args []string) error {
			write := func(to io.Writer) error {
				return api.Backup.Each(command.Context(), h.api(), none{}, func(chunk []byte) error {
					_, err := to.Write(chunk)
					return err
				})
			}
			if len(args) == 0 || args[0] == "-" {
				if cli.IsTerminal(os.Stdout) {
					return cli.Misuse("name a file, or send the backup to one")
				}
				return write(os.Stdout)
			}
			err := h.working(command, "Backing up", func() error { return durable.Replace(args[0], write) })
			if err == nil {
				cli.Say("Wrote %s. The present passphrase or recovery key opens it.", args[0])
			}
			return err
		},
	}
	command.AddCommand(h.verifyBackup())
	return command
}

func (h *hubClient) verifyBackup() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify FILE",
		Short: "Check that a backup is whole and opens, with no hub running",
		Long: "Check that a backup is whole, that its secrets decrypt in all their versions, and that its\n" +
			"audit log and config hold. No hub is needed, and no value is shown.",
		Example: "  postern backup verify hub.age",
		Args:    cli.Args(1, 1),
	}
	passphraseFile := passphraseFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		file, phrase, err := openBackup(args[0], *passphraseFile)
		defer phrase.Clear()
		if err != nil {
			return err
		}
		defer file.Close()
		var contents backup.Contents
		err = cli.Working("Verifying", func() (err error) {
			contents, err = backup.Verify(file, phrase)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if h.asJSON {
			return cli.JSON(contents)
		}
		fmt.Printf("%s is whole. It was made at %s, at revision %d, and has %s and %s.\n", cli.Text(args[0]),
			contents.Time.Format(time.RFC3339), contents.Revision,
			cli.Count(contents.Secrets, "secret"), cli.Count(contents.Nodes, "node"))
		if contents.OtherFiles != nil {
			cli.Say("Its config names files that no backup holds, so keep a copy of each: %s",
				strings.Join(contents.OtherFiles, ", "))
		}
		return nil
	}
	return command
}

// openBackup opens a backup, and asks for what decrypts it.
func openBackup(path, passphraseFile string) (*os.File, secret.Value, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, secret.Value{}, err
	}
	phrase, err := cli.ReadPassphrase(passphraseFile, "The backup's passphrase or recovery key")
	return file, phrase, err
}

// recall has the hub repeat the revocations of the hub before it, and says which.
func (h *hubClient) recall(command *cobra.Command, nodesFile string) (err error) {
	var request api.RecallRequest
	if nodesFile != "" {
		if request.NodesFile, err = os.ReadFile(nodesFile); err != nil {
			return err
		}
		if len(request.NodesFile) == 0 {
			return fmt.Errorf("%s is empty", nodesFile)
		}
	}
	recalled, err := api.Recall.Do(command.Context(), h.api(), request)
	if recalled.Revoked != nil {
		cli.Say("Revoked again, as on the old hub: %s.", names.Summarise(recalled.Revoked))
	}
	if recalled.Narrowed != nil {
		cli.Say("Took away again what the old hub had taken from: %s.", names.Summarise(recalled.Narrowed))
	}
	for _, why := range recalled.Damaged {
		cli.Say("Later revocations are unknown: %s.", why)
	}
	return err
}
