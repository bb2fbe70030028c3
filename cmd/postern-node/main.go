// Command postern-node keeps one host's files and runs its checks. It links no
// vault, hub or web code. Start at newRoot, which lists the commands.
package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/names"
	"postern/internal/node/appliance"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/node/identity"
)

func main() { cli.Main(newRoot()) }

// host has the flags that every command takes. Its methods build the commands.
type host struct {
	configPath string
	asJSON     bool
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:     "postern-node",
		Short:   "Keep this host's secret files, as its hub and its config say",
		Example: "  sudo postern-node enroll\n  sudo systemctl start postern-node\n  sudo postern-node status",
	}
	h := new(host)
	root.PersistentFlags().StringVar(&h.configPath, "config", config.DefaultPath, "the node's config file")
	root.PersistentFlags().BoolVar(&h.asJSON, "json", false, "print the result as JSON")
	root.AddCommand(cli.KnownAs(h.enroll(), "join", "init"), cli.KnownAs(h.run(), "start", "serve"))
	root.AddCommand(h.status(), h.wait(), h.exec())
	root.AddCommand(h.upload(), h.prune(), h.plan(), h.reload(), h.resetMark())
	root.AddCommand(h.applianceCommands()...)
	root.AddCommand(cli.Version(root.Name()))
	return root
}

type configRunner func(command *cobra.Command, cfg *config.Node, args []string) error

// withConfig makes command load the config and call run. It takes no arguments unless command.Args is set.
func (h *host) withConfig(command *cobra.Command, run configRunner) *cobra.Command {
	return h.withLoader(command, config.Load, run)
}

// withUsableConfig is withConfig for a command that a broken config must not stop.
func (h *host) withUsableConfig(command *cobra.Command, run configRunner) *cobra.Command {
	load := func(path string) (*config.Node, error) { return appliance.Chosen(path, config.LoadUsable) }
	return h.withLoader(command, load, run)
}

// warnOfFallback says so if cfg is the last good copy.
func warnOfFallback(cfg *config.Node) {
	if cfg.Fallback != "" {
		cli.Say("Using the last good config: %s. `postern-node doctor` says more.", cfg.Fallback)
	}
}

func (h *host) withLoader(
	command *cobra.Command, load func(string) (*config.Node, error), run configRunner,
) *cobra.Command {
	if command.Args == nil {
		command.Args = cli.Args(0, 0)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		cfg, err := load(h.configPath)
		failed, isPathError := errors.AsType[*fs.PathError](err)
		if isPathError && failed.Path == h.configPath && errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("there is no %s: `postern-node enroll` writes one, or give --config", h.configPath)
			return cli.Exit(cli.NotEnrolled, err)
		}
		if err != nil {
			return err
		}
		details, _ := identity.ReadDetails(cfg.StateDir) // a node that is not enrolled has no name yet
		if cfg, err = cfg.ForNode(details.Name); err != nil {
			return err
		}
		return withUnitsFailure(command.Context(), cfg, run(command, cfg, args))
	}
	return command
}

// suggestTarget adds the name of the target nearest to word to err.
func suggestTarget(err error, cfg *config.Node, word string) error {
	var known []string
	for _, t := range cfg.Targets {
		if t.Name != word {
			known = append(known, t.Name)
		}
	}
	return names.Suggest(err, word, known)
}

func (h *host) run() *cobra.Command {
	return h.withUsableConfig(&cobra.Command{
		Use:     "run",
		Short:   "Run the node",
		Example: "  postern-node run --config node.toml",
	}, func(command *cobra.Command, cfg *config.Node, _ []string) error {
		err := daemon.Run(command.Context(), cfg)
		if errors.Is(err, identity.ErrNotEnrolled) || errors.Is(err, daemon.ErrRevoked) {
			return cli.Exit(cli.NotEnrolled, err)
		}
		return err
	})
}
