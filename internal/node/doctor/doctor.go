// Package doctor is `postern-node doctor`: it looks for the usual faults of a node,
// and gives the fix for each. Start at Examine.
package doctor

import (
	"context"
	"errors"
	"fmt"

	"postern/internal/cli"
	"postern/internal/doctor"
	"postern/internal/node/appliance"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/node/firewall"
	"postern/internal/node/identity"
	"postern/internal/systemdunit"
)

// exam is the state of one Examine. Each of its methods adds findings to the report.
type exam struct {
	doctor.Report
	cfg *config.Node
	// packaged is whether the shipped units run this config.
	packaged bool
	// account is the service's user, if packaged.
	account systemdunit.Account
	// configOK says that nothing is wrong with the config as it is written.
	configOK bool
}

// Examine looks at the node with the config at path. ask gets the running node's status.
func Examine(ctx context.Context, path string, ask func(*config.Node) (daemon.Status, error)) doctor.Report {
	e := &exam{packaged: path == config.DefaultPath && systemdunit.Booted()}
	if !e.loadConfig(path) {
		return e.Report
	}
	e.ConfigModes(path)
	owner := -1
	if e.packaged {
		var err error
		e.account, err = appliance.Account(e.cfg)
		if e.Check("the service's user", err, "systemd-sysusers") && e.account.UID != 0 {
			e.Owner(path, appliance.User, e.account)
		}
		e.Units(appliance.Service, e.derive)
		owner = e.account.UID
	}
	e.State(e.cfg.StateDir, owner)

	details, err := identity.ReadDetails(e.cfg.StateDir)
	enrolled := e.Require("enrolment", err, "postern-node enroll --config "+cli.ShellQuote(path))
	if doctor.NeedsRoot(err) {
		return e.Report // without root, everything else would wrongly look broken
	}
	start := "postern-node run --config " + cli.ShellQuote(path)
	if e.packaged {
		start = "systemctl start postern-node; journalctl -u postern-node"
	}
	status, err := ask(e.cfg)
	if !enrolled && err != nil {
		e.Skip("service", "it cannot run until the node is enrolled")
		e.abandoned()
	} else if e.Require("service", err, start) {
		e.fallback(status)
		e.contact(status)
		e.hubNames(ctx, status)
	}
	if enrolled {
		e.hub(ctx, details, status)
	}
	e.Clock(ctx)
	e.firewall(ctx, status)
	e.targets(status.Targets)
	e.leftovers(status.Leftovers)
	e.rotations()
	return e.Report
}

func (e *exam) contact(status daemon.Status) {
	var err error
	fix := "on the hub: postern node show " + status.Name
	switch {
	case status.Hub.Problem != "":
		err = errors.New(status.Hub.Problem)
	case status.Hub.LastHeard.IsZero() && e.cfg.Mode == config.Listen:
		err = errors.New("the hub has not polled since the node started, and does so every 30 s")
		fix = fmt.Sprintf("see that %s leads here, also through the provider's firewall, "+
			"and that hub_addresses has the hub's source address", e.cfg.Advertise)
	case status.Hub.LastHeard.IsZero():
		err = errors.New("the hub has not answered yet")
	}
	e.Check("contact with the hub", err, fix)
}

func (e *exam) firewall(ctx context.Context, running daemon.Status) {
	port, listens := firewall.PortOf(e.cfg)
	if wanted := firewall.Wanted(e.cfg); wanted != "" && e.packaged {
		e.Check("firewall", firewall.PortTable.Check(ctx, wanted),
			"systemctl restart "+appliance.FirewallUnit+"  # it needs the package nftables")
	}
	if e.cfg.VPS.Enable && e.packaged {
		fix := "edit " + e.cfg.Path + ", and reload"
		wanted, err := firewall.VPS(ctx, e.cfg)
		if err == nil {
			fix, err = "systemctl restart "+appliance.VPSUnit, firewall.VPSTable.Check(ctx, wanted)
		}
		e.Check("VPS profile", err, fix)
	}
	if listens {
		e.otherFirewalls(ctx, port, running)
	}
}
