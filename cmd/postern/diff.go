package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

func (h *hubClient) diff() *cobra.Command {
	command := &cobra.Command{
		Use:   "diff A B",
		Short: "Compare two folders, two secrets or two versions",
		Long: "List the names that differ between two folders, or say whether two secrets do.\n" +
			"NAME:VERSION is a version, as history lists it. Values are shown only with --values.",
		Example: "  postern diff shop/staging shop/prod\n" +
			"  postern diff app/config.yaml:3 app/config.yaml --values",
		Args:              cli.Args(2, 2),
		ValidArgsFunction: h.completeSecrets,
	}
	var request api.DiffRequest
	command.Flags().BoolVar(&request.Values, "values", false, "show the values that differ")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if request.A, err = parseSide(args[0]); err != nil {
			return err
		}
		if request.B, err = parseSide(args[1]); err != nil {
			return err
		}
		return show(h, command, api.Diff, request, func(comparison api.Comparison) error {
			defer comparison.Clear()
			return printComparison(comparison, args[0], args[1])
		})
	}
	return command
}

func parseSide(word string) (ref api.Ref, err error) {
	name, version, hasVersion := strings.Cut(word, ":")
	ref.Name = strings.TrimSuffix(name, "/")
	if hasVersion {
		if ref.Version, err = strconv.ParseUint(version, 10, 64); err != nil || ref.Version == 0 {
			return ref, cli.Misuse("a version is written NAME:NUMBER, with a number from `postern history`")
		}
	}
	return ref, nil
}

func printComparison(comparison api.Comparison, a, b string) error {
	words := map[api.DiffResult]string{api.Differs: "differs", api.OnlyInA: "only in " + a, api.OnlyInB: "only in " + b}
	table, same := cli.NewTable(), 0
	for _, pair := range comparison {
		if pair.Result == api.Same {
			same++
			continue
		}
		table.Row(cmp.Or(pair.Key, pair.B.Name, pair.A.Name), words[pair.Result])
		if pair.A.Value == nil && pair.B.Value == nil {
			continue
		}
		if err := table.Print(); err != nil {
			return err
		}
		printChangedLines(linesOf(pair.A.Value), linesOf(pair.B.Value))
	}
	err := table.Print()
	if same == len(comparison) {
		cli.Say("They are the same.")
	} else if same > 0 {
		cli.Say("The same in both: %s.", cli.Count(same, "secret"))
	}
	return err
}

func linesOf(value *api.Plain) []string {
	if value == nil {
		return nil
	}
	return strings.Split(string(value.Expose()), "\n")
}

// printChangedLines leaves out the lines with which both begin, and those with which both end.
func printChangedLines(a, b []string) {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	for i, line := range append(a, b...) {
		sign := "-"
		if i >= len(a) {
			sign = "+"
		}
		// Quoting shows blank space and control characters, and keeps those from the terminal.
		if line == "" || line != strings.TrimSpace(line) || cli.Text(line) != line {
			line = strconv.Quote(line)
		}
		fmt.Println(" ", sign, line)
	}
}
