package main

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/wire"
)

func (h *host) upload() *cobra.Command {
	return h.withUsableConfig(&cobra.Command{
		Use:   "upload TARGET...",
		Short: "Send targets that have `source` to the hub, as one revision",
		Long: "Send targets that have `source` to the hub, as one revision. Give their names or their\n" +
			"paths. A listening node waits for the hub's next poll, which takes up to 30 seconds.",
		Example: "  postern-node upload cert key\n  certbot renew --deploy-hook 'postern-node upload cert key'",
		Args:    cli.Args(1, -1),
	}, func(command *cobra.Command, cfg *config.Node, args []string) error {
		warnOfFallback(cfg)
		var targets []string
		for _, word := range args {
			path, _ := filepath.Abs(word) // if that fails, word can still match a target's name
			i := slices.IndexFunc(cfg.Targets, func(t config.Target) bool {
				return t.Source != "" && (t.Name == word || t.Path == path)
			})
			if i < 0 {
				err := fmt.Errorf("%s has no target with `source` whose name or path is %q", cfg.Path, word)
				return suggestTarget(err, cfg, word)
			}
			targets = append(targets, cfg.Targets[i].Name)
		}
		targets = slices.Compact(slices.Sorted(slices.Values(targets)))
		var receipt wire.Receipt
		err := cli.Working("Waiting for the hub", func() (err error) {
			receipt, err = daemon.Upload.Do(command.Context(), control(cfg), targets)
			return err
		})
		if err != nil {
			return err
		}
		if h.asJSON {
			return cli.JSON(receipt)
		}
		_, err = fmt.Printf("The hub has %s, at revision %d.\n", cli.Count(len(targets), "file"), receipt.Revision)
		return err
	})
}
