package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/node/appliance"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/systemdunit"
)

func (h *host) reload() *cobra.Command {
	return h.withLoader(&cobra.Command{
		Use:   "reload",
		Short: "Have the running node reread its config",
		Long: "Have the running node reread its config. Under systemd the firewall follows, and the node\n" +
			"is restarted if its socket or its sandbox must change. Any other key that needs a restart\n" +
			"keeps its old value, and is named here and in `postern-node status`.",
		Example: "  postern-node reload",
	}, loadForReload, func(command *cobra.Command, cfg *config.Node, _ []string) error {
		ctx := command.Context()
		packaged := cfg.Path == config.DefaultPath && systemdunit.Active(ctx, appliance.Service.Unit())
		if packaged {
			set, err := appliance.Derive(cfg)
			if err := errors.Join(err, appliance.CheckGroups(cfg), appliance.CheckReadable(cfg)); err != nil {
				return err
			}
			if len(appliance.Service.Stale(set)) > 0 {
				return cmp.Or(restart(ctx), cfg.DropInError())
			}
		}
		unapplied, err := daemon.Reload.Do(ctx, control(cfg), none{})
		if err != nil {
			return err
		}
		if packaged {
			if err := reloadUnits(ctx, cfg); err != nil {
				return err
			}
		}
		if warning := unapplied.Warning(); warning != "" {
			cli.Say("Reloaded, but %s.", warning)
		} else {
			cli.Say("Reloaded.")
		}
		if unapplied.BrokenDropIns != "" {
			return cmp.Or[error](cfg.DropInError(), unapplied.BrokenDropIns)
		}
		return nil
	})
}

// reloadUnits saves the config that the node has just reloaded, and applies it to the firewall.
func reloadUnits(ctx context.Context, cfg *config.Node) error {
	saveIfRunning(ctx, cfg)
	if err := appliance.EndFallback(); err != nil {
		return err
	}
	return systemdunit.Systemctl(ctx, "reload-or-restart", appliance.FirewallUnit, appliance.VPSUnit)
}

// loadForReload loads the config. If a drop-in is at fault, it still asks the node
// to reload, so that the node finds the error too and reports the file to the hub.
func loadForReload(path string) (*config.Node, error) {
	cfg, err := config.LoadUsable(path)
	if err == nil {
		return cfg, nil
	}
	if running, _ := config.LoadLastGood(path); running != nil && running.Refusing(err) != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		_, _ = daemon.Reload.Do(ctx, control(running), none{}) // it fails for the same reason
	}
	return nil, err
}

func restart(ctx context.Context) error {
	cli.Say("The node's socket or sandbox must change, so it restarts.")
	args := []string{"restart", appliance.Service.Unit()}
	if os.Getenv("MAINPID") != "" { // this is ExecReload=, and the restart ends it
		args = append(args, "--no-block")
	}
	if err := systemdunit.Systemctl(ctx, args...); err != nil {
		return cmp.Or(appliance.Service.Failure(ctx), err)
	}
	return nil
}
