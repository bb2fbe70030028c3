// Package cli is what both commands share: exit codes, errors, tables and
// reading a secret from the operator. Results go to stdout, and all else to stderr.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"postern/internal/names"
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
	NoMajority  Code = 7  // nothing was done, since no hub is active
	Unknown     Code = 8  // the change may or may not have been made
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
	root.SetFlagErrorFunc(suggestFlag)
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
	} else if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 {
		fmt.Fprintln(os.Stderr, "This may need sudo.")
	}
	os.Exit(int(code))
}

func suggestFlag(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var known []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	if nearest, ok := names.Nearest(unknown.GetSpecifiedName(), known); ok {
		return fmt.Errorf("%w; did you mean --%s?", err, nearest)
	}
	return err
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

// Group returns a command that only has subcommands. It shows the first example of each, if that is one line.
func Group(use, short string, children ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: use, Short: short, Args: Subcommand,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	var examples []string
	for _, child := range children {
		if first, _, _ := strings.Cut(child.Example, "\n"); !strings.HasSuffix(first, "|") {
			examples = append(examples, first)
		}
	}
	group.Example = strings.Join(examples, "\n")
	group.AddCommand(children...)
	return group
}

// Subcommand accepts no arguments. It reports an argument as an unknown subcommand, and suggests the nearest.
func Subcommand(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	err := fmt.Errorf("unknown command %q", args[0])
	var known []string
	for _, child := range command.Commands() {
		if slices.Contains(child.SuggestFor, args[0]) {
			return fmt.Errorf("%w; did you mean %s?", err, child.Name())
		}
		known = append(known, child.Name())
	}
	return names.Suggest(err, args[0], known)
}

// KnownAs suggests command to someone who types one of the words, which other tools use for it.
func KnownAs(command *cobra.Command, words ...string) *cobra.Command {
	command.SuggestFor = words
	return command
}

// Version is the command that does what --version does.
func Version(program string) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Example: "  " + program + " version", Args: Args(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if asJSON, _ := command.Flags().GetBool("json"); asJSON {
				return JSON(map[string]string{"version": service.Version})
			}
			_, err := fmt.Println(program, "version", service.Version)
			return err
		},
	}
}

// Say tells the operator something that is not a result.
func Say(format string, args ...any) { fmt.Fprintln(os.Stderr, Text(fmt.Sprintf(format, args...))) }
