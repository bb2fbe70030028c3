package main

import (
	"errors"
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
	"postern/internal/wire"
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
			contents.Time.Format(time.RFC3339), contents.Revision, cli.Count(contents.Secrets, "secret"), cli.Count(contents.Nodes, "node"))
		if contents.OtherFiles != nil {
			cli.Say("Its config names files that no backup holds, so keep a copy of each: %s", strings.Join(contents.OtherFiles, ", "))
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

func (h *hubClient) confirm() *cobra.Command {
	command := &cobra.Command{
		Use:   "confirm",
		Short: "Let a restored hub send again, after a look at its nodes",
		Long: "Let a restored or recovered hub send again. First it repeats the revocations, and the removals\n" +
			"of grants and labels, that the old hub's nodes.json has. If that file is lost, repeat them yourself.",
		Example: "  postern confirm\n  postern confirm --nodes /mnt/old/var/lib/postern/nodes.json --yes",
		Args:    cli.Args(0, 0),
	}
	yes := command.Flags().BoolP("yes", "y", false, "confirm without asking")
	nodesFile := command.Flags().String("nodes", "", "the old hub's nodes.json, if it was not in the state directory at the restore")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := h.recall(command, *nodesFile); err != nil {
			return err
		}
		var seen []wire.NodeID
		status, err := api.GetStatus.Do(command.Context(), h.api(), api.StatusRequest{})
		if err != nil {
			return err
		}
		for _, node := range status.Nodes {
			seen = append(seen, node.ID)
		}
		if err := printNodes(status.Nodes); err != nil {
			return err
		}
		if !*yes && (!cli.IsTerminal(os.Stdin) || !cli.Confirm("Should every one of these nodes get its secrets?")) {
			return errors.New("not confirmed: revoke the nodes that should not be here, or give the old hub's nodes.json " +
				"with --nodes, then answer yes or pass --yes")
		}
		if _, err = api.Confirm.Do(command.Context(), h.api(), seen); err == nil {
			cli.Say("Confirmed. Targets whose files are newer than this hub's values stay held: see `postern approve`.")
		}
		return err
	}
	return command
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
