package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/secret"
)

func (h *hubClient) get() *cobra.Command {
	command := &cobra.Command{
		Use:   "get NAME...",
		Short: "Print a secret; piped, its exact bytes",
		Long: "Print a secret; piped, its exact bytes. Several are read at one revision, and printed one to a\n" +
			"line in the order given.",
		Example: "  postern get app/DB_PASSWORD\n  postern get site/key.pem --version 2 > old.pem\n" +
			"  postern get app/DB_USER app/DB_PASSWORD",
		Args:              cli.Args(1, -1),
		ValidArgsFunction: h.completeSecrets,
	}
	version := command.Flags().Uint64("version", 0, "an earlier version, as history lists it")
	template := command.Flags().Bool("template", false, "print the template of a derived value")
	null := command.Flags().BoolP("null", "0", false, "end each value with a NUL byte, so that it may have several lines")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) > 1 || *null {
			if *version != 0 || *template {
				return cli.Misuse("--version and --template take one name, and no --null")
			}
			return show(h, command, api.GetMany, args, func(snapshot api.Snapshot) error {
				return printInOrder(args, snapshot.Values, *null)
			})
		}
		call := api.Get
		if *template {
			call = api.Template
		}
		return show(h, command, call, api.Ref{Name: args[0], Version: *version}, func(value api.Plain) error {
			return printValue(value.Value)
		})
	}
	return command
}

// printInOrder prints nothing if a reader could not tell where one value ends.
func printInOrder(order []string, values api.Values, null bool) error {
	defer values.Clear()
	end, fault := []byte("\n"), "has a line break: use --null or --json"
	if null {
		end, fault = []byte{0}, "has a NUL byte: use --json"
	}
	var parts [][]byte
	for _, name := range order {
		if bytes.Contains(values[name].Expose(), end) {
			return fmt.Errorf("%s %s, or get it alone", name, fault)
		}
		parts = append(parts, values[name].Expose(), end)
	}
	return printValue(secret.New(bytes.Join(parts, nil)))
}

// printValue writes the exact bytes to a pipe, and to a terminal only text.
func printValue(value secret.Value) error {
	defer value.Clear()
	if !cli.IsTerminal(os.Stdout) {
		_, err := os.Stdout.Write(value.Expose())
		return err
	}
	text := strings.ReplaceAll(string(value.Expose()), "\r\n", "\n")
	if cli.Text(text) != text {
		return errors.New("the value is not plain text: send it to a file or a pipe")
	}
	_, err := fmt.Println(strings.TrimSuffix(text, "\n"))
	return err
}
