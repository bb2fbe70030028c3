package main

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/node/appliance"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/node/firewall"
	"postern/internal/node/hubnames"
	"postern/internal/systemdunit"
)

// units groups the hidden commands that the shipped units run.
func (h *host) units() *cobra.Command {
	type runner = func(*cobra.Command, []string) error
	step := func(use, short string, args cobra.PositionalArgs, run runner) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: args, RunE: run}
	}
	onConfig := func(run func(context.Context, *config.Node) error) runner {
		return func(command *cobra.Command, _ []string) error {
			cfg, err := appliance.Chosen(h.configPath, config.LoadOutline)
			if err != nil {
				return err
			}
			warnOfFallback(cfg)
			return run(command.Context(), cfg)
		}
	}
	prepare := func(_ context.Context, cfg *config.Node) error { return appliance.Prepare(cfg) }
	noArgs := cli.Args(0, 0)
	group := cli.Group("units", "What the systemd units run",
		step("generate DIR", "Write the drop-ins under DIR", cli.Args(1, 1), h.generate),
		step("refresh", "Have systemd and the firewall follow the config, before a start", noArgs, h.refresh),
		step("save-config", "Keep the running config as the last good one", noArgs, h.saveConfig),
		step("prepare", "Make the missing directories", noArgs, onConfig(prepare)),
		step("load-firewall", "Load or remove the listen port's table", noArgs, onConfig(firewall.LoadPort)),
		step("follow-hub NAME...", "Admit the addresses of the hub's names", cli.Args(1, -1), followHub),
		step("load-vps", "Load or remove the VPS profile", noArgs, h.loadVPS),
		step("unload", "Remove both tables", noArgs, unloadTables),
	)
	group.Hidden = true
	return group
}

func unloadTables(command *cobra.Command, _ []string) error {
	ctx := command.Context()
	return errors.Join(firewall.PortTable.Load(ctx, ""), firewall.UnloadVPS(ctx))
}

func (h *host) derive() (systemdunit.Set, error) {
	cfg, err := config.LoadOutline(h.configPath)
	if err != nil {
		return nil, err
	}
	return appliance.Derive(cfg)
}

func (h *host) generate(_ *cobra.Command, args []string) error {
	var broken error
	err := appliance.Service.Generate(args[0], func() (systemdunit.Set, error) {
		set, err := h.derive()
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return set, err
		}
		broken = err
		if lastGood, err := config.FallBack(h.configPath, broken); err == nil {
			if set, err := appliance.Derive(lastGood); err == nil {
				return set, nil
			}
		}
		return appliance.WithoutConfig()
	})
	return errors.Join(broken, err)
}

func (h *host) loadVPS(command *cobra.Command, _ []string) error {
	ctx := command.Context()
	cfg, err := appliance.Chosen(h.configPath, config.LoadOutline)
	if err == nil && !cfg.VPS.Enable && cfg.Fallback == "" {
		return firewall.UnloadVPS(ctx)
	}
	if err == nil {
		warnOfFallback(cfg)
	}
	if err == nil && cfg.VPS.Enable {
		err = firewall.LoadVPS(ctx, cfg)
	}
	// The last good config does not remove a loaded profile, since the profile may be newer.
	if err != nil || !cfg.VPS.Enable {
		loaded, keepErr := firewall.KeepVPS(ctx)
		err = errors.Join(err, keepErr)
		if !loaded {
			return err
		}
		cli.Say("The last VPS profile that was loaded is in force, with SSH's present ports open.")
	}
	if err := firewall.SetSysctls(); err != nil {
		cli.Say("Some sysctls could not be set, as is usual in a container:\n%v", err)
	}
	return err
}

func (h *host) refresh(command *cobra.Command, _ []string) error {
	ctx := command.Context()
	if systemdunit.Active(ctx, appliance.Service.Unit()) { // it keeps the config that it has
		return nil
	}
	cfg, err := appliance.Choose(h.configPath)
	if err != nil {
		return err
	}
	warnOfFallback(cfg)
	set, err := appliance.Derive(cfg)
	if err != nil {
		return err
	}
	err = appliance.Service.Refresh(ctx, set, appliance.FirewallUnit, appliance.VPSUnit)
	return errors.Join(err, appliance.OpenFormerFolders(ctx, cfg), appliance.RecallHub(ctx, cfg))
}

func followHub(command *cobra.Command, args []string) error {
	var names []hubnames.Name
	for _, word := range args {
		name, err := hubnames.Parse(word)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	news, err := appliance.FollowHub(command.Context(), names)
	for _, entry := range news {
		cli.Say("%s.", entry)
	}
	return err
}

func (h *host) saveConfig(command *cobra.Command, _ []string) error {
	cfg, err := appliance.Chosen(h.configPath, config.LoadUsable)
	if err == nil && cfg.Fallback == "" {
		saveIfRunning(command.Context(), cfg)
	}
	return err
}

// saveIfRunning makes cfg the last good config, if the service runs on it. The
// service only confirms what root has read, so it cannot choose what is saved.
func saveIfRunning(ctx context.Context, cfg *config.Node) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	running, err := daemon.GetDigest.Do(ctx, control(cfg), none{})
	if err == nil && running == cfg.Digest() {
		err = appliance.SaveLastGood(cfg)
	}
	if err != nil {
		cli.Say("Cannot keep this config as the last good one: %v", err)
	}
}
