package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/hub/importer"
	"postern/internal/names"
	"postern/internal/secret"
)

func (h *hubClient) importFile() *cobra.Command {
	command := &cobra.Command{
		Use:   "import PREFIX FILE",
		Short: "Store an env file, JSON, YAML or a directory as one revision",
		Long: "Store each entry of FILE as PREFIX/KEY, all as one revision, and list what was created\n" +
			"and what was changed. Nothing is expanded. FILE may be - for stdin.\n\n" +
			"From a Kubernetes Secret, or the output of a common secret manager, only the secrets are taken.\n" +
			"Names that were skipped, are empty or could be read in another way are listed on stderr.",
		Example: "  postern import app .env\n  postern import site /etc/letsencrypt/live/example.net --wait\n" +
			"  sops -d --output-type json secrets.yaml | postern import app - --dry-run\n" +
			"  kubectl get secret app -o yaml | postern import app -",
		Args: cli.Args(2, 2),
	}
	s := h.newStorer(command)
	s.request.AllowNewEmpty = true
	var options importer.Options
	command.Flags().BoolVar(&options.AsIs, "as-is", false,
		"store every field of another tool's output, and encrypted values too")
	command.Flags().StringVar(&options.Format, "format", "",
		"one of "+strings.Join(importer.Formats, ", ")+" (default: detected)")
	completeChoices(command, "format", importer.Formats)
	command.RunE = func(command *cobra.Command, args []string) error {
		prefix, err := names.ParsePrefix(args[0])
		if err != nil {
			return fmt.Errorf("the prefix: %w", err)
		}
		read, err := importer.Read(args[1], options, os.Stdin)
		if err != nil {
			return err
		}
		for _, note := range read.Notes {
			cli.Say("%s", note)
		}
		values := make(secret.Set, len(read.Values))
		for key, value := range read.Values {
			values[prefix+"/"+key] = value
		}
		return s.store(command, values)
	}
	return command
}
