package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/node/appliance"
	"postern/internal/node/apply"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/node/identity"
	"postern/internal/node/ledger"
	"postern/internal/systemdunit"
)

// nodePlan is the result of `plan`.
type nodePlan struct {
	// Changed is false only if the config is known to touch no file, change no setting and restart nothing.
	Changed bool `json:"changed"`
	apply.Plan
	// Settings is the changes to what the hub may do, and to who may connect.
	Settings []config.SettingChange `json:"settings,omitempty"`
	// NeedsRestart is the keys that a reload would leave as they are.
	NeedsRestart []string `json:"needs_restart,omitempty"`
	// RestartsNode says that a reload would restart the node, since its socket or its sandbox must change.
	RestartsNode bool `json:"restarts_node,omitempty"`
}

func (h *host) plan() *cobra.Command {
	return h.withConfig(&cobra.Command{
		Use:   "plan",
		Short: "Say what a config would write, restart and leave behind",
		Long: "Compare the config that --config names with what is in force. It changes nothing, runs no hook and\n" +
			"shows no value. A target for which the hub has yet to send values is listed as unknown.",
		Example: "  sudo postern-node plan --config /etc/postern/node.toml.new\n" +
			"  sudo postern-node plan                # after an edit, and before the reload",
	}, func(command *cobra.Command, cfg *config.Node, _ []string) error {
		plan, err := makePlan(command.Context(), cfg)
		if err != nil {
			return err
		}
		if h.asJSON {
			err = cli.JSON(plan)
		} else {
			err = plan.print()
		}
		fails := func(t apply.TargetPlan) bool { return t.Outcome == apply.Fails }
		if err == nil && slices.ContainsFunc(plan.Targets, fails) {
			err = errors.New("some target would fail with this config")
		}
		return err
	})
}

func makePlan(ctx context.Context, cfg *config.Node) (plan nodePlan, err error) {
	id, err := identity.ForReading(cfg.StateDir)
	if errors.Is(err, identity.ErrNotEnrolled) {
		cli.Say("No node is enrolled in %s, so no value is known.", cfg.StateDir)
	} else if err != nil {
		return plan, err
	}
	present, running, err := presentState(ctx, cfg, id)
	if err != nil {
		return plan, err
	}
	cfg, err = config.LoadReplacement(cfg.Path, present.ConfigPath)
	if err == nil && id != nil {
		cfg, err = cfg.ForNode(id.Name)
	}
	if err != nil {
		return plan, err
	}
	units, err := appliance.Derive(cfg)
	if err != nil {
		return plan, err
	}
	if present.ConfigPath == config.DefaultPath && systemdunit.Active(ctx, appliance.Service.Unit()) {
		if err := appliance.Check(cfg); err != nil {
			return plan, err
		}
		plan.RestartsNode = len(appliance.Service.Stale(units)) > 0
	}
	inForce, unknown := config.LoadLastGood(present.ConfigPath)
	if unknown == nil {
		plan.Settings = cfg.ChangedSettings(inForce)
	} else if id != nil {
		cli.Say("Without the last good config, it is not known which settings would change or need a restart: %v", unknown)
	}
	if unknown == nil && running && !plan.RestartsNode {
		plan.NeedsRestart = keysForRestart(*cfg, inForce, present)
	}
	plan.Plan, err = apply.Preview(cfg, present.Snapshot, id)
	plan.Changed = !plan.IsEmpty() || plan.RestartsNode || len(plan.NeedsRestart)+len(plan.Settings) > 0 || unknown != nil
	return plan, err
}

// presentState asks the node that has cfg's state directory, or reads what it has left there.
func presentState(
	ctx context.Context, cfg *config.Node, id *identity.Identity,
) (s daemon.Snapshot, running bool, err error) {
	err = cli.Working("Waiting for the node's hooks", func() (err error) {
		s, err = daemon.GetSnapshot.Do(ctx, control(cfg), none{})
		return err
	})
	if err == nil && id == nil {
		err = errors.New("the node has enrolled just now: try again")
	}
	if !errors.Is(err, errNotRunning) {
		return s, true, err
	}
	s = daemon.Snapshot{ConfigPath: lastRunFrom(cfg)}
	s.Snapshot.Snapshot, err = ledger.ReadSnapshot(cfg.StateDir, id)
	if last, unread := config.LoadLastGood(s.ConfigPath); unread == nil {
		s.KeepValuesOf(last.Targets)
	}
	return s, false, err
}

// lastRunFrom finds the config of the stopped node that has cfg's state directory.
func lastRunFrom(cfg *config.Node) string {
	beside := filepath.Join(filepath.Dir(cfg.Path), filepath.Base(config.DefaultPath))
	for _, path := range []string{config.DefaultPath, beside} {
		if last, err := config.LoadLastGood(path); err == nil && last.StateDir == cfg.StateDir {
			return path
		}
	}
	return cfg.Path
}

func keysForRestart(cfg config.Node, inForce *config.Node, present daemon.Snapshot) []string {
	cfg.KeepFrom(inForce)
	return slices.Compact(slices.Sorted(slices.Values(append(cfg.NeedsRestart, present.NeedsRestart...))))
}

func (p nodePlan) print() error {
	table := cli.NewTable("TARGET", "WOULD", "WHAT")
	for _, t := range p.Targets {
		addTarget(table, t)
	}
	for _, file := range p.Leftovers {
		table.Row(file.Target, "leave behind", file.Path+": "+file.Reason)
	}
	for _, file := range p.Deleted {
		table.Row(file.Target, "delete", file.Path+": "+file.Reason)
	}
	for _, setting := range p.Settings {
		for _, entry := range setting.Removed {
			table.Row("-", "unset", setting.Key+": "+entry)
		}
		for _, entry := range setting.Added {
			table.Row("-", "set", setting.Key+": "+entry)
		}
	}
	err := table.Print()
	switch {
	case p.RestartsNode:
		fmt.Println("\nThe node itself would restart, since its socket or its sandbox must change.")
	case len(p.NeedsRestart) > 0:
		fmt.Printf("\nThe change to %s needs a restart of the node.\n", strings.Join(p.NeedsRestart, ", "))
	case !p.Changed:
		fmt.Println("\nNo file would change, and nothing would be restarted.")
	}
	return err
}

func addTarget(table *cli.Table, t apply.TargetPlan) {
	condition := ""
	switch t.Outcome {
	case apply.Unchanged:
		table.Row(t.Name, "keep", strings.TrimSuffix(t.Path+": "+t.Reason, ": "))
	case apply.Fails:
		table.Row(t.Name, "fail", t.Reason)
	case apply.NeedsApproval:
		table.Row(t.Name, "wait for approval", t.Path+": "+t.Reason)
	case apply.Unknown:
		unsent := strings.Trim(fmt.Sprint(t.Unsent), "[]")
		condition = ", if the content changes"
		table.Row(t.Name, "unknown", fmt.Sprintf("%s: the node has not been sent %s for this target", t.Path, unsent))
	case apply.Changes:
	}
	for _, file := range t.Files {
		if file.Action == apply.SetAccess {
			table.Row(t.Name, "set owner and mode", file.Path)
		} else {
			table.Row(t.Name, string(file.Action), file.Path)
		}
	}
	for _, argv := range [][]string{t.Validate, t.Reload} {
		if argv != nil {
			table.Row(t.Name, "run", strings.Join(argv, " ")+condition)
		}
	}
	for _, unit := range t.ReloadUnits {
		table.Row(t.Name, "reload", unit+condition)
	}
	for _, unit := range t.RestartUnits {
		table.Row(t.Name, "restart", unit+condition)
	}
}
