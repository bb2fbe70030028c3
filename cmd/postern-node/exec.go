package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/launch"
	"postern/internal/node/apply"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/node/identity"
	"postern/internal/node/ledger"
	"postern/internal/secret"
)

func (h *host) exec() *cobra.Command {
	command := &cobra.Command{
		Use:   "exec TARGET -- COMMAND [ARGUMENT]...",
		Short: "Run a command with a target's values in its environment",
		Long: "Run a command with a target's values in its environment, each under the last part of its name.\n" +
			"They are the values that the target's file was written from, and come from the running node's\n" +
			"cache, so the hub may be down. The command takes this process's place, and gets its signals.",
		Example: "  sudo postern-node exec shop-env -- ./migrate\n" +
			"  sudo postern-node exec shop-env -- setpriv --reuid shop --regid shop --init-groups ./migrate",
		Args: func(command *cobra.Command, args []string) error {
			own, _, err := launch.Split(command, args)
			if err == nil && len(own) > 1 {
				err = cli.Misuse("give one target: to merge folders, list them in its secrets")
			}
			return err
		},
	}
	allowed := launch.AllowFlag(command)
	return h.withUsableConfig(command, func(command *cobra.Command, cfg *config.Node, args []string) error {
		warnOfFallback(cfg)
		program, err := launch.Find(args[1:])
		if err != nil {
			return err
		}
		target, err := findTarget(cfg, args[0])
		if err != nil {
			return err
		}
		values, err := variablesOf(command.Context(), cfg, target)
		defer values.Clear()
		if errors.Is(err, identity.ErrNotEnrolled) {
			return cli.Exit(cli.NotEnrolled, notEnrolledError{})
		}
		if err != nil {
			return fmt.Errorf("target %q: %w", target.Name, err)
		}
		return program.Exec(values, *allowed)
	})
}

func findTarget(cfg *config.Node, name string) (*config.Target, error) {
	i := slices.IndexFunc(cfg.Targets, func(t config.Target) bool { return t.Name == name })
	if i < 0 {
		return nil, suggestTarget(fmt.Errorf("%s has no target %q", cfg.Path, name), cfg, name)
	}
	return &cfg.Targets[i], nil
}

func variablesOf(ctx context.Context, cfg *config.Node, target *config.Target) (secret.Set, error) {
	if target.Source != "" {
		return nil, errors.New("it has `source`, so the hub sends it no values")
	}
	id, err := identity.ForReading(cfg.StateDir)
	if err != nil {
		return nil, err
	}
	client := control(cfg)
	defer client.Close()
	// The cache of a stopped node will not do: it may have values that were withdrawn long ago.
	record, err := daemon.GetInForce.Do(ctx, client, target.Name)
	if err != nil {
		return nil, err
	}
	cache, err := ledger.Snapshot{Records: map[string]*ledger.Record{target.Name: record}}.Open(cfg.StateDir, id)
	if err != nil {
		return nil, err
	}
	defer cache.Close()
	return apply.Variables(cache, record)
}
