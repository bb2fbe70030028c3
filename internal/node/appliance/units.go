// Package appliance fits the node's systemd units to node.toml. Start at [Derive].
package appliance

import (
	"path/filepath"
	"slices"

	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/node/firewall"
	"postern/internal/render"
	"postern/internal/safepath"
	"postern/internal/systemdunit"
	"postern/internal/tomlfile"
)

// Service is the node's service and socket.
const Service systemdunit.Service = "postern-node"

// The units that load firewall rules, and the user of the unprivileged profile.
const (
	FirewallUnit = "postern-firewall.service"
	VPSUnit      = "postern-vps.service"
	User         = "postern-node"
)

// portOwners are the units whose start may change a port that the VPS profile keeps open.
var portOwners = []string{
	"ssh.service", "ssh.socket", "sshd.service", "sshd.socket", "dropbear.service", "postern.socket",
}

// Derive returns the drop-ins that cfg calls for.
func Derive(cfg *config.Node) (systemdunit.Set, error) {
	files := map[string]*systemdunit.File{Service.Unit(): service(cfg), Service.Socket(): socket(cfg)}
	if names := cfg.FollowedNames(); len(names) > 0 {
		followNames(files, names)
	}
	// A profile that was loaded after the last good config was saved stays in force.
	mayHaveVPS := cfg.VPS.Enable || cfg.Fallback != ""
	if mayHaveVPS || firewall.Wanted(cfg) != "" {
		reloadAfterNftables(files)
	}
	if mayHaveVPS {
		reloadAfterPortOwners(files)
	}
	return systemdunit.NewSet(files)
}

// WithoutConfig returns the drop-ins for a broken config that has no last good
// copy. The last VPS profile may be in force then, and must still follow SSH.
// A generator cannot ask whether it is, since /var may not be mounted yet.
func WithoutConfig() (systemdunit.Set, error) {
	files := map[string]*systemdunit.File{Service.Unit(): new(systemdunit.File)}
	reloadAfterNftables(files)
	reloadAfterPortOwners(files)
	return systemdunit.NewSet(files)
}

// reloadAfterNftables loads our tables again after nftables.service starts or stops, since both flush every table.
func reloadAfterNftables(files map[string]*systemdunit.File) {
	order := "reload-or-restart " + FirewallUnit + " " + VPSUnit
	files["nftables.service"] = systemctlAfter("Service", order, "ExecStartPost", "ExecStopPost")
}

// reloadAfterPortOwners loads the VPS table again after one of the portOwners starts.
func reloadAfterPortOwners(files map[string]*systemdunit.File) {
	for _, unit := range portOwners {
		section := map[string]string{".service": "Service", ".socket": "Socket"}[filepath.Ext(unit)]
		files[unit] = systemctlAfter(section, "reload-or-restart "+VPSUnit, "ExecStartPost")
	}
}

// systemctlAfter returns a drop-in that makes another unit run systemctl, to reload ours. A
// dependency cannot do that if our unit is already active when the other one starts.
func systemctlAfter(section, order string, when ...string) *systemdunit.File {
	f := new(systemdunit.File)
	for _, key := range when {
		f.Set(section, key, "-systemctl --no-block "+order)
	}
	return f
}

func service(cfg *config.Node) *systemdunit.File {
	f := new(systemdunit.File)
	if cfg.Profile == config.Unprivileged {
		f.Set("Service", "User", User)
		f.Set("Service", "RemoveIPC", "yes")
	} else {
		f.Set("Service", "User", "root")
		f.Set("Service", "CapabilityBoundingSet", "CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER")
		f.Set("Service", "Environment", "POSTERN_HOOKS=units")
	}
	if cfg.Profile != config.Unprivileged || len(cfg.Groups) > 0 {
		f.Set("Service", "SystemCallFilter", "@chown")
	}
	for _, group := range cfg.Groups {
		f.Set("Service", "SupplementaryGroups", group)
	}
	f.Open(reach(cfg))
	return f
}

// reach returns the paths that the service's sandbox must let it read and write.
func reach(cfg *config.Node) systemdunit.Paths {
	r := systemdunit.Paths{State: cfg.StateDir, Write: append([]string{}, cfg.WritablePaths...)}
	r.Read = tomlfile.LinkedFolders(cfg.Path)
	for i := range cfg.Targets {
		t := &cfg.Targets[i]
		if Writes(t) {
			r.Write = append(r.Write, RealDir(t))
		}
		r.Read = append(r.Read, t.Dir())
		if t.TemplateFile != "" {
			r.Read = append(r.Read, filepath.Dir(t.TemplateFile))
		}
	}
	if cfg.ProxyPasswordFile != "" {
		r.Read = append(r.Read, filepath.Dir(cfg.ProxyPasswordFile))
	}
	for _, entry := range slices.Concat(cfg.AllowChecks, cfg.AllowRotations) {
		if filepath.IsAbs(entry) {
			r.Read = append(r.Read, filepath.Clean(entry))
		}
	}
	return r
}

// Writes reports whether the node may change t's files.
func Writes(t *config.Target) bool { return !t.Observe && t.Source == "" }

// RealDir is the directory in which t's files are replaced, which for a link
// (as in certbot's live/) is that of its destination.
func RealDir(t *config.Target) string {
	dir, err := openDir(safepath.Resolver{Disk: durable.OS{}}, t)
	if err != nil {
		return t.Dir()
	}
	defer dir.Close()
	return dir.Path("")
}

func openDir(resolver safepath.Resolver, t *config.Target) (*durable.Dir, error) {
	if t.Format == render.Directory {
		return resolver.Dir(t.Path)
	}
	dir, _, err := resolver.File(t.Path)
	return dir, err
}

func socket(cfg *config.Node) *systemdunit.File {
	f := new(systemdunit.File)
	if cfg.Mode != config.Listen {
		return f
	}
	f.Set("Unit", "ConditionPathExists", "")
	f.Set("Socket", "ListenStream", "")
	f.Listen(cfg.Listen)
	for _, network := range cfg.HubNetworks {
		f.Set("Socket", "IPAddressAllow", network.String())
	}
	return f
}
