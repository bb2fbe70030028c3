package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/manpage"
	"postern/internal/node/appliance"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/node/doctor"
	"postern/internal/node/firewall"
	"postern/internal/node/hubnames"
)

// applianceCommands look after the machine that the node runs on.
func (h *host) applianceCommands() []*cobra.Command {
	return []*cobra.Command{h.checkConfig(), h.firewall(), h.doctor(), h.units(), manpage.Command(
		manpage.Node,
		[2]string{config.DefaultPath, "The config, from which the systemd units and firewall rules are derived."},
		[2]string{config.DefaultStateDir, "The node's keys, and its sealed cache of values."},
	)}
}

func (h *host) checkConfig() *cobra.Command {
	return h.withConfig(&cobra.Command{
		Use:     "check-config",
		Short:   "Check the node's config without using it",
		Example: "  postern-node check-config --config node.toml",
	}, func(_ *cobra.Command, cfg *config.Node, _ []string) error {
		if _, err := appliance.Derive(cfg); err != nil {
			return err
		}
		cli.Say("%s is valid%s: %s mode, %s.",
			cfg.Path, cli.WithDropIns(cfg.DropIns()), cfg.Mode, cli.Count(len(cfg.Targets), "target"))
		return nil
	})
}

func (h *host) firewall() *cobra.Command {
	command := &cobra.Command{
		Use:   "firewall",
		Short: "Print the rules that admit only hub_addresses to the listen port",
		Long: "Print the rules that admit only hub_addresses to the listen port. The service loads those for\n" +
			"nftables by itself. Beside ufw or iptables rules that refuse by default, run those commands too.",
		Example: "  postern-node firewall\n  postern-node firewall --format ufw | sh\n  postern-node firewall --format vps",
	}
	format := command.Flags().String("format", "nftables",
		"nftables, iptables or ufw; or vps, for the VPS profile's table")
	return h.withConfig(command, func(command *cobra.Command, cfg *config.Node, _ []string) (err error) {
		port, listens := firewall.PortOf(cfg)
		book := hubnames.Shared.Read(cfg.FollowedNames())
		rules, known := map[string]string{
			"nftables": firewall.PortTable.Filled(port.Nftables(), book),
			"iptables": port.Iptables(),
			"ufw":      port.Ufw(),
		}[*format]
		switch {
		case *format == "vps":
			if rules, err = firewall.VPS(command.Context(), cfg); err != nil {
				return err
			}
			rules = firewall.VPSTable.Filled(rules, book)
		case !known:
			return cli.Misuse("--format is nftables, iptables, ufw or vps")
		case !listens:
			cli.Say("This node dials, so it opens no port and needs no rule.")
			return nil
		}
		switch {
		case len(book) == 0:
		case *format == "iptables" || *format == "ufw":
			cli.Say("%s cannot follow a host name, so these rules pass everyone on to the node's own layers.",
				*format)
		default:
			cli.Say("Only %s fills the sets. Without the shipped units, these rules shut the hub out.",
				appliance.NamesTimer)
		}
		_, err = fmt.Print(rules)
		return err
	})
}

func (h *host) doctor() *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Look for what usually goes wrong, and print the fix",
		Example: "  sudo postern-node doctor",
		Args:    cli.Args(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return doctor.Examine(command.Context(), h.configPath, func(cfg *config.Node) (daemon.Status, error) {
				status, err := daemon.GetStatus.Do(command.Context(), control(cfg), none{})
				return status, withUnitsFailure(command.Context(), cfg, err)
			}).Print(h.asJSON)
		},
	}
}
