package main

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/node/appliance"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/node/ledger"
	"postern/internal/safepath"
)

func (h *host) prune() *cobra.Command {
	command := &cobra.Command{
		Use:   "prune [TARGET|PATH]...",
		Short: "Delete or release files that no target updates any more",
		Long: "Delete the leftover files that `postern-node status` lists: those of a target that was removed or\n" +
			"moved, those whose secret was purged or is no longer granted, and on a revoked node all of them.\n" +
			"With no argument it takes them all. It runs no hook.",
		Example: "  postern-node prune --dry-run\n  postern-node prune\n  postern-node prune app-env --release",
		Args:    cli.Args(0, -1),
	}
	var request ledger.PruneRequest
	command.Flags().BoolVar(&request.Release, "release", false, "keep the files as they are, and stop listing them")
	command.Flags().BoolVar(&request.Force, "force", false, "also delete a file that something else has changed or written")
	command.Flags().BoolVar(&request.DryRun, "dry-run", false, "only show what it would do")
	command.MarkFlagsMutuallyExclusive("release", "force")
	return h.withUsableConfig(command, func(command *cobra.Command, cfg *config.Node, args []string) error {
		warnOfFallback(cfg)
		for _, word := range args {
			path, _ := filepath.Abs(word) // if that fails, word can still match a target's name
			request.Words = append(request.Words, ledger.PruneWord{Target: word, Path: safepath.Real(path)})
		}
		pruned, err := daemon.Prune.Do(command.Context(), control(cfg), request)
		if errors.Is(err, errNotRunning) {
			err = appliance.BecomeOwner(cfg)
			if err == nil {
				pruned, err = daemon.PruneStopped(cfg, request)
			}
		}
		if err != nil {
			return err
		}
		if h.asJSON {
			err = cli.JSON(pruned)
		} else {
			err = printPruned(pruned, request.DryRun)
		}
		if err == nil && len(pruned.Kept) > 0 {
			err = fmt.Errorf("%s not deleted: for one that is not as Postern wrote it, pass --force or --release",
				cli.Count(len(pruned.Kept), "file"))
		}
		return err
	})
}

func printPruned(pruned ledger.Pruned, dryRun bool) error {
	deleted, released := "deleted", "released"
	if dryRun {
		deleted, released = "would be deleted", "would be released"
	}
	table := cli.NewTable()
	for _, path := range pruned.Deleted {
		table.Row(path, deleted)
	}
	for _, path := range pruned.Released {
		table.Row(path, released)
	}
	for _, path := range slices.Sorted(maps.Keys(pruned.Kept)) {
		table.Row(path, "kept: "+pruned.Kept[path])
	}
	if len(pruned.Deleted)+len(pruned.Released)+len(pruned.Kept) == 0 {
		cli.Say("No file is left over.")
	}
	return table.Print()
}
