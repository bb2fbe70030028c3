package main

import (
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/durable"
	"postern/internal/hub/backup"
	"postern/internal/hub/exporter"
	"postern/internal/names"
	"postern/internal/secret"
)

func (h *hubClient) export() *cobra.Command {
	command := &cobra.Command{
		Use:   "export [PREFIX [FILE]]",
		Short: "Write secrets as JSON, an env file or a directory; also from a backup",
		Long: "Write secrets as JSON, an env file or a directory; also from a backup. With --merge every\n" +
			"argument is a folder, and a later one wins. A FILE that could be a name in the vault is\n" +
			"refused: write it as ./FILE, or give it with --output.",
		Example: "  postern export app --format sh > app.env\n  postern export app out --format directory\n" +
			"  postern export --merge shop/common shop/staging --format compose --output .env\n" +
			"  postern export --backup hub.age > everything.json",
		ValidArgsFunction: h.completeSecrets,
	}
	format := command.Flags().String("format", "json", "one of "+strings.Join(exporter.Formats, ", "))
	completeChoices(command, "format", exporter.Formats)
	merge := command.Flags().Bool("merge", false, "take every argument as a folder; a later one wins")
	output := command.Flags().StringP("output", "o", "", "write to this file or directory (default: stdout)")
	backupFile := command.Flags().String("backup", "", "read this backup, and ask no hub")
	passphraseFile := passphraseFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		job, err := exporter.ParseJob(args, *merge, *output)
		switch {
		case err != nil:
			return err
		case !slices.Contains(exporter.Formats, *format):
			return cli.Misuse("--format is one of %s", strings.Join(exporter.Formats, ", "))
		case *format == exporter.Directory && job.To == "":
			return cli.Misuse(`--format directory needs a directory to make: give it with --output`)
		}
		var values secret.Set
		if *backupFile == "" {
			values, err = h.readFromHub(command, job)
		} else {
			values, err = readFromBackup(*backupFile, *passphraseFile, job)
		}
		defer values.Clear()
		if err != nil {
			return err
		}
		merged, err := exporter.Merge(values, job.Folders)
		if err == nil {
			err = writeExport(merged, *format, job.To)
		}
		if err == nil && job.To != "" {
			cli.Say("Wrote %s to %s.", cli.Count(len(merged), "secret"), job.To)
		}
		return err
	}
	return command
}

func (h *hubClient) readFromHub(command *cobra.Command, job exporter.Job) (secret.Set, error) {
	if job.Lookalike != "" {
		listing, err := api.List.Do(command.Context(), h.api(), job.Lookalike)
		if err != nil {
			return nil, err
		}
		if len(listing) > 0 {
			return nil, job.InVault()
		}
	}
	if len(job.Folders) == 1 {
		values, err := slowCall(h, command, "Reading", api.Export, job.Folders[0])
		return values.Set(), err
	}
	snapshot, err := slowCall(h, command, "Reading", api.ExportMany, job.Folders)
	return snapshot.Set(), err
}

func readFromBackup(path, passphraseFile string, job exporter.Job) (secret.Set, error) {
	file, phrase, err := openBackup(path, passphraseFile)
	defer phrase.Clear()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if job.Lookalike == "" {
		return backup.Export(file, phrase, job.Folders...)
	}
	// A backup may be a pipe, so one reading must answer both questions.
	values, err := backup.Export(file, phrase, append(slices.Clone(job.Folders), job.Lookalike)...)
	for name := range values {
		if names.Under(name, job.Lookalike) {
			return values, job.InVault()
		}
	}
	return values, err
}

func writeExport(values secret.Set, format, to string) error {
	if format == exporter.Directory {
		return exporter.WriteDirectory(values, to)
	}
	encoded, err := exporter.Encode(values, format)
	defer encoded.Clear()
	switch {
	case err != nil:
		return err
	case to == "":
		return printValue(encoded)
	}
	return durable.Replace(to, func(w io.Writer) error {
		_, err := w.Write(encoded.Expose())
		return err
	})
}
