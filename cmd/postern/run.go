package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/launch"
)

func (h *hubClient) run() *cobra.Command {
	command := &cobra.Command{
		Use:   "run FOLDER... -- COMMAND [ARG...]",
		Short: "Run a program with secrets in its environment",
		Long: "Run a program with a variable for each secret that is directly in the folders, and that you may\n" +
			"read. A secret's own name works too, and a later one wins. The program takes postern's place,\n" +
			"so signals and the exit status are its own.",
		Example: "  postern run shop/common shop/staging -- npm start\n" +
			"  postern run db/PGPASSWORD -- psql -h db1 shop\n" +
			"  postern run shop/staging --allow NODE_OPTIONS -- node server.js",
		DisableFlagsInUseLine: true,
		ValidArgsFunction: func(command *cobra.Command, args []string, typed string) ([]string, directive) {
			if slices.Contains(os.Args, "--") { // cobra adds a "--" of its own while it completes
				return nil, cobra.ShellCompDirectiveDefault
			}
			return h.completeSecrets(command, args, typed)
		},
	}
	allowed := launch.AllowFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		sources, argv, err := launch.Split(command, args)
		if err != nil {
			return err
		}
		program, err := launch.Find(argv)
		if err != nil {
			return err
		}
		snapshot, err := api.Environment.Do(command.Context(), h.api(), sources)
		defer snapshot.Clear()
		if err != nil {
			return err
		}
		h.api().Close() // or the program would inherit ssh as a child
		return program.Exec(snapshot.Set(), *allowed)
	}
	return command
}
