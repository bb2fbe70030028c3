// Package config reads hub.toml and hub.d/.
package config

import (
	"errors"
	"io/fs"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"postern/internal/pinnedtls"
	"postern/internal/tomlfile"
	"postern/internal/wire"
)

// Where the hub looks unless told otherwise.
const (
	DefaultPath   = "/etc/postern/hub.toml"
	DefaultSocket = "/run/postern/admin.sock"
)

// Hub is hub.toml. docs/configuration.md describes each key.
type Hub struct {
	URL           string            `toml:"url"`
	Listen        string            `toml:"listen"`
	StateDir      string            `toml:"state_dir"`
	AdminSocket   string            `toml:"admin_socket"`
	MetricsListen string            `toml:"metrics_listen"`
	LogLevel      slog.Level        `toml:"log_level"`
	Checks        []Check           `toml:"check"`
	Grants        []Grant           `toml:"grant"`
	Rollouts      []Rollout         `toml:"rollout"`
	Rotations     []Rotation        `toml:"rotation"`
	Uploads       []Upload          `toml:"upload"`
	Access        []Access          `toml:"access"`
	KeepVersions  int               `toml:"keep_versions"`
	BackupCommand []string          `toml:"backup_command"`
	BackupDelay   tomlfile.Duration `toml:"backup_delay"`
	AuditTo       AuditTo           `toml:"audit_to"`
	Alerting
	Appliance

	// Text is the file as it was read, and DropIns the files beside it, for backups.
	Text    []byte            `toml:"-"`
	DropIns []tomlfile.Source `toml:"-"`
	// Refused says where the error lies, if the last reload found one. It quotes nothing.
	Refused string `toml:"-"`
	// Path is the file that this was read from.
	Path string `toml:"-"`
	// Unusable is the files that LoadFiles could not use.
	Unusable []FileFault `toml:"-"`
	// NeedsRestart is the keys whose edits are not in force.
	NeedsRestart []string `toml:"-"`

	// digests is set by LoadFiles.
	digests *func() map[string]string
}

func defaults(path string) *Hub {
	return &Hub{
		Path: path, Listen: ":7640", StateDir: "/var/lib/postern", AdminSocket: DefaultSocket, Alerting: defaultAlerting,
		KeepVersions: 50, BackupDelay: tomlfile.Duration(10 * time.Second),
	}
}

// Load reads and checks a config with its drop-ins. Only the default file may be absent.
//
// One broken drop-in fails the whole: without it, a change might skip its rollout, and
// nodes would forget what it grants them.
func Load(path string) (*Hub, error) {
	main, err := tomlfile.Read(path)
	if err != nil && (!errors.Is(err, fs.ErrNotExist) || path != DefaultPath) {
		return nil, err
	}
	dropIns, err := tomlfile.ReadDropIns(path)
	if err != nil {
		return nil, err
	}
	return Parse(main, dropIns...)
}

// Parse is Load for files that have been read.
func Parse(main tomlfile.Source, dropIns ...tomlfile.Source) (*Hub, error) {
	path := main.Path
	c := defaults(path)
	file, err := tomlfile.Decode(append([]tomlfile.Source{main}, dropIns...), c)
	if err != nil {
		return nil, err
	}
	c.Text, c.DropIns = main.Data, dropIns
	var urlErr error
	if c.URL != "" {
		c.URL, urlErr = wire.ParseURL(c.URL)
	}
	_, listenErr := pinnedtls.ParseListen(c.Listen)
	var metricsErr error
	if c.MetricsListen != "" {
		_, metricsErr = pinnedtls.ParseListen(c.MetricsListen)
	}
	return c, errors.Join(
		file.At(urlErr, "url"),
		file.At(listenErr, "listen"),
		file.At(metricsErr, "metrics_listen"),
		file.At(tomlfile.ResolvePath(path, &c.StateDir), "state_dir"),
		file.At(tomlfile.ResolvePath(path, &c.AdminSocket), "admin_socket"),
		file.At(c.AuditTo.check(), "audit_to"),
		c.checkGrants(file),
		c.checkChecks(file),
		c.checkRotations(file),
		c.checkAlerting(file),
		c.checkChangeRules(file),
		c.checkAppliance(file),
	)
}

// AsInstalled reports whether c says no more than the file that the packages install.
func (c *Hub) AsInstalled() bool {
	installed := defaults(c.Path)
	installed.Text, installed.digests = c.Text, c.digests
	if c.AdminGroup != "" {
		installed.AdminGroup = "postern-admin"
	}
	return reflect.DeepEqual(c, installed)
}

// KeepFrom gives c the running hub's value of each key that only a start can
// change, and notes those that differed in NeedsRestart. underUnits is whether
// systemd made the admin socket and the sandbox, from the config at that start.
func (c *Hub) KeepFrom(started *Hub, underUnits bool) {
	note := func(key string, differs bool) {
		if differs {
			c.NeedsRestart = append(c.NeedsRestart, key)
		}
	}
	keep := func(key string, edited *string, running string) {
		note(key, *edited != running)
		*edited = running
	}
	keep("listen", &c.Listen, started.Listen)
	keep("state_dir", &c.StateDir, started.StateDir)
	keep("admin_socket", &c.AdminSocket, started.AdminSocket)
	keep("metrics_listen", &c.MetricsListen, started.MetricsListen)
	if underUnits {
		// Whoever loses a right loses it at once. Only the socket's mode lags.
		note("admin_group", c.AdminGroup != started.AdminGroup)
		note("access", (len(c.Access) == 0) != (len(started.Access) == 0))
		note("writable_paths", !slices.Equal(sortedSet(c.WritablePaths), sortedSet(started.WritablePaths)))
	}
}

// sortedSet has each word once, but not the empty one.
func sortedSet(words []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(words))), func(word string) bool { return word == "" })
}

// Refusing returns a copy of the running config c, which says that a reload failed with cause.
func (c *Hub) Refusing(cause error) *Hub {
	noted := *c
	noted.Refused = c.Path + " cannot be read"
	if fault, ok := errors.AsType[*tomlfile.Error](cause); ok {
		noted.Refused = wire.Printable(fault.Summary())
	}
	return &noted
}
