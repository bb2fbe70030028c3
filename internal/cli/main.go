// Package cli is what both commands share: exit codes, errors, tables and
// reading a secret from the operator. Results go to stdout, and all else to stderr.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/secret"
	"postern/internal/service"
)

// Code is an exit status. docs/commands.md lists them.
type Code int

// The exit statuses.
const (
	Failure     Code = 1
	Usage       Code = 2
	Undelivered Code = 3 // the change is stored, but not every target took it
	Down        Code = 4
	Rejected    Code = 5
	Unmeasured  Code = 6
	NotEnrolled Code = 78 // EX_CONFIG: restarting cannot help
	Interrupted Code = 130
)

type codedError struct {
	error
	code Code
}

func (e codedError) Unwrap() error { return e.error }

// Exit gives err an exit status. A nil err stays nil.
func Exit(code Code, err error) error {
	if err == nil {
		return nil
	}
	return codedError{err, code}
}

// CodeOf is the exit status that err was given, or else 0.
func CodeOf(err error) Code {
	coded, _ := errors.AsType[codedError](err)
	return coded.code
}

// Misuse is an error in the command line.
func Misuse(format string, args ...any) error { return Exit(Usage, fmt.Errorf(format, args...)) }

// Main runs root, and exits if it fails.
func Main(root *cobra.Command) {
	root.Version, root.SilenceErrors, root.SilenceUsage = service.Version, true, true
	root.DisableAutoGenTag = true
	cobra.EnableCommandSorting = false
	started := false
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		if err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups()); err != nil {
			return err
		}
		started = true
		return secret.ProtectProcess()
	}
	command, err := root.ExecuteC()
	if err == nil {
		return
	}
	code := cmp.Or(CodeOf(err), Failure)
	if !started {
		code = Usage
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", root.Name(), Text(strings.TrimSpace(err.Error())))
	if code == Usage {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", command.CommandPath())
	}
	os.Exit(int(code))
}

// Args accepts from least to most arguments, or any number from least if most
// is -1. Its error never quotes one, since it might be a secret.
func Args(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		return nil
	}
}

// Group is a command that only holds others.
func Group(use, short string, children ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: use, Short: short, SuggestionsMinimumDistance: 2, RunE: func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return command.Help()
		}
		if similar := command.SuggestionsFor(args[0]); len(similar) > 0 {
			return Misuse("unknown command %q; did you mean %s?", args[0], similar[0])
		}
		return Misuse("unknown command %q", args[0])
	}}
	group.AddCommand(children...)
	return group
}

// Say tells the operator something that is not a result.
func Say(format string, args ...any) { fmt.Fprintln(os.Stderr, Text(fmt.Sprintf(format, args...))) }
