// Package doctor is `postern doctor`.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/doctor"
	"postern/internal/hub/appliance"
	"postern/internal/hub/config"
	"postern/internal/pinnedtls"
	"postern/internal/systemdunit"
)

type exam struct {
	doctor.Report
	cfg *config.Hub
	// packaged is whether the shipped units run this config.
	packaged bool
	// lacksFiles is whether the report already names files that the hub cannot use.
	lacksFiles bool
}

// Examine looks at the hub with the config at path. ask gets the running hub's status.
func Examine(ctx context.Context, path string, ask func(*config.Hub) (api.Status, error)) doctor.Report {
	e := &exam{packaged: path == config.DefaultPath && systemdunit.Booted()}
	var err error
	if e.cfg, err = config.Load(path); !e.Require("config", err, "edit "+cli.ShellQuote(doctor.FileAtFault(err, path))) {
		return e.Report
	}
	if e.cfg.URL == "" {
		e.Check("url", errors.New("invites need it"), `put url = "https://HOST:PORT" in `+cli.ShellQuote(path)+", and reload")
	}
	e.files()
	e.Clock(ctx)
	if listen, err := pinnedtls.ParseListen(e.cfg.Listen); err == nil && !listen.Addr().IsLoopback() {
		everyone := netip.MustParsePrefix("0.0.0.0/0")
		if listen.Addr().Is6() && !listen.Addr().IsUnspecified() {
			everyone = netip.MustParsePrefix("::/0")
		}
		e.Firewalls(ctx, listen.Port(), []netip.Prefix{everyone})
	}
	start := "postern serve --config " + cli.ShellQuote(path)
	if e.packaged {
		start = "systemctl start postern; journalctl -u postern"
	}
	if status, err := ask(e.cfg); e.Require("service", err, start) {
		e.running(status)
	}
	return e.Report
}

func (e *exam) running(status api.Status) {
	switch {
	case status.Stale != nil && status.Hubs == nil:
		e.Check("membership", errors.New(status.Stale.Why), "stop it and delete its state directory, or have it join again")
		return
	case status.Hubs != nil && status.Vault == api.Uninitialised:
		e.Check("vault", errors.New("it has not arrived from the active hub yet"), "wait, or read this hub's log")
	default:
		e.vault(status.Vault)
	}
	if status.Hubs != nil {
		e.Report = append(e.Report, members(*status.Hubs)...)
	}
	if status.Stale != nil {
		e.Skip("nodes", "this hub cannot ask the active one, since "+status.Stale.Why)
		return
	}
	e.inForce(status)
	e.nodes(status.Nodes)
	e.upkeep(status.Nodes)
}

func (e *exam) files() {
	e.ConfigModes(e.cfg.Path)
	for _, path := range e.cfg.SecretFiles() {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			e.Mode(path, 0o027, "g-w,o=")
		}
	}
	faults, _ := appliance.CheckFiles(e.cfg) // Mode has said what only root can look at
	for _, fault := range faults {
		e.Check(fault.Key, fmt.Errorf("%w; %s", fault.Err, fault.Loss), "put it back or correct the config, and restart the hub")
	}
	e.lacksFiles = len(faults) > 0
	owner := -1
	if e.packaged {
		if account, err := systemdunit.LookUp(appliance.User); e.Check("the service's user", err, "systemd-sysusers") {
			owner = account.UID
			e.Owner(e.cfg.Path, appliance.User, account)
			e.Check("access to the config", appliance.CheckReadable(e.cfg), "let the group "+appliance.User+" read it")
		}
		e.Units(appliance.Service, func() (systemdunit.Set, error) { return appliance.Derive(e.cfg) })
	}
	e.State(e.cfg.StateDir, owner)
	e.accounts()
}

func (e *exam) vault(state api.VaultState) {
	switch {
	case state == api.Unlocked:
		e.Check("vault", nil, "")
	case state == api.Uninitialised:
		e.Check("vault", errors.New("there is none yet"), "postern init")
	case e.packaged && appliance.HasBootKey():
		e.Check("vault", errors.New("it is locked, by hand or because the boot key no longer works"), "postern unlock && postern boot-key")
	default:
		e.Check("vault", errors.New("it is locked, and sends nothing"), "postern unlock  # with `postern boot-key`, the hub unlocks itself after a restart")
	}
}

// inForce finds what the running hub does without.
func (e *exam) inForce(status api.Status) {
	if e.lacksFiles {
		status.UnusableFiles = nil
	}
	if status.Refused != "" {
		e.Check("last reload", errors.New("it changed nothing, since "+status.Refused), "postern reload")
		status.Refused = ""
	}
	if lines := status.ConfigGaps.Lines(); lines != nil {
		e.Check("config in force", errors.New(strings.Join(lines, "\n")), "restart the hub, and unlock it")
	}
	if by := status.GrantsLimitedBy; by != nil {
		e.Check("rights in the config", fmt.Errorf("part of them is not in force, since the config of %s gave less", strings.Join(by, " and ")),
			"make them the same on every hub, and run `postern reload` on each")
	}
	if status.Backup.Failure != "" {
		e.Check("backup", errors.New(status.Backup.Failure), "fix backup_command, and reload; the hub's log has its output")
	}
	if status.JournalFailure != "" {
		e.Check("audit_to", errors.New(status.JournalFailure), "systemctl restart systemd-journald  # the rows wait until then")
	}
	for _, name := range slices.Sorted(maps.Keys(status.RefusedAlerts)) {
		e.Check("webhook "+name, errors.New("it has refused alerts: "+status.RefusedAlerts[name]),
			"see that its format fits the receiver, and reload; the hub's log has the alerts")
	}
}

// most is how many findings of one kind are shown.
const most = 10

// upkeep finds what only a node's own root can mend.
func (e *exam) upkeep(nodes []api.Node) {
	var found doctor.Report
	for _, node := range nodes {
		if node.ConfigFault != "" {
			found.Check("node "+node.Name, fmt.Errorf("it runs on its last good config: %s", node.ConfigFault), "fix that file, and run `postern-node reload` there")
		}
		for _, l := range node.Leftovers {
			found.Check("node "+node.Name, fmt.Errorf("%s is left over: %s", l.Where(), l.Reason), "run `postern-node prune` there")
		}
	}
	e.Report = append(e.Report, found[:min(len(found), most)]...)
	if len(found) > most {
		e.Check("nodes", fmt.Errorf("there are %d more broken configs or leftover files", len(found)-most), "postern status --all")
	}
}

func (e *exam) nodes(nodes []api.Node) {
	offline := 0
	for _, node := range nodes {
		if node.State != api.Offline {
			continue
		}
		if offline++; offline > most {
			continue
		}
		fix := "run `postern-node doctor` there"
		if strings.Contains(node.Reason, "clock") {
			fix = "timedatectl set-ntp true  # there and here"
		}
		e.Check("node "+node.Name, fmt.Errorf("it is offline: %s", cmp.Or(node.Reason, "it has not been heard from")), fix)
	}
	switch {
	case offline == 0:
		e.Check("nodes", nil, "")
	case offline > most:
		e.Check("nodes", fmt.Errorf("%d more are offline", offline-most), "postern node ls")
	}
}
