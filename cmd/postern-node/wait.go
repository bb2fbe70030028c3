package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/backoff"
	"postern/internal/cli"
	"postern/internal/localapi"
	"postern/internal/node/apply"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/render"
)

func (h *host) wait() *cobra.Command {
	command := &cobra.Command{
		Use:     "wait TARGET",
		Short:   "Wait until a target's files are in place",
		Example: "  postern-node wait app-env --timeout 2m",
		Args:    cli.Args(1, 1),
	}
	timeout := command.Flags().Duration("timeout", 90*time.Second, "how long to wait")
	return h.withUsableConfig(command, func(command *cobra.Command, cfg *config.Node, args []string) error {
		warnOfFallback(cfg)
		target, err := findTarget(cfg, args[0])
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		client, told := control(cfg), false
		for {
			if !told {
				_, err := daemon.Want.Do(ctx, client, args[0])
				told = err == nil
			}
			why := whyNotReady(command.Context(), client, target)
			if why == nil {
				return nil
			}
			if !backoff.Sleep(ctx, 25*time.Millisecond, nil) {
				return fmt.Errorf("target %q is not in place after %s: %w", args[0], *timeout, why)
			}
		}
	})
}

func whyNotReady(ctx context.Context, client *localapi.Client, target *config.Target) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	status, err := daemon.GetStatus.Do(ctx, client, none{})
	if err != nil {
		// A node that is stopped or revoked has left its files, and services may use them.
		if errors.Is(err, errNotRunning) && filesExist(target) {
			return nil
		}
		return err
	}
	i := slices.IndexFunc(status.Targets, func(t apply.Status) bool { return t.Name == target.Name })
	if i < 0 {
		return errors.New("the running node does not know it: reload the node")
	}
	if t := status.Targets[i]; !t.Ready {
		return fmt.Errorf("it is %s", strings.TrimSuffix(string(t.State)+": "+t.Reason, ": "))
	}
	return nil
}

func filesExist(target *config.Target) bool {
	if target.Format == render.Directory {
		entries, _ := os.ReadDir(target.Path)
		return len(entries) > 0
	}
	_, err := os.Stat(target.Path)
	return err == nil
}
