package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
)

// verbs are what people try as subcommands.
var verbs = []string{"ls", "list", "show", "status", "rm", "remove", "delete", "revoke", "cancel", "restore", "help"}

// NoVerb is for a command that creates something with the name that it is given. It refuses a word such as "list",
// which was probably meant as a subcommand, unless the word comes after "--".
func NoVerb(command *cobra.Command, args []string) error {
	if len(args) == 0 || command.ArgsLenAtDash() == 0 || !slices.Contains(verbs, args[0]) {
		return nil
	}
	return fmt.Errorf("%w\nTo use that word as a name, put -- before it", Subcommand(command, args))
}
