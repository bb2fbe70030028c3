// Package config reads node.toml and node.d/, which alone decide what the node writes,
// runs and connects to. Start at Node and Load. dropins.go handles a drop-in that has an error,
// and lastgood.go and fallback.go a main file that has one.
package config

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"time"

	"golang.org/x/crypto/ssh"

	"postern/internal/node/hubnames"
	"postern/internal/node/probe"
	"postern/internal/node/proxy"
	"postern/internal/node/rotate"
	"postern/internal/pinnedtls"
	"postern/internal/tomlfile"
	"postern/internal/wire"
)

// Where the node looks unless told otherwise.
const (
	DefaultPath     = "/etc/postern/node.toml"
	DefaultStateDir = "/var/lib/postern-node"
)

// Mode is who opens the connection.
type Mode string

// The modes.
const (
	Dial   Mode = "dial"
	Listen Mode = "listen"
)

// Node is node.toml. docs/configuration.md describes each key.
type Node struct {
	Mode            Mode              `toml:"mode"`
	Listen          string            `toml:"listen"`
	Advertise       string            `toml:"advertise"`
	HubAddresses    []string          `toml:"hub_addresses"`
	HubURL          string            `toml:"hub_url"`
	StateDir        string            `toml:"state_dir"`
	LogLevel        slog.Level        `toml:"log_level"`
	Cache           bool              `toml:"cache"`
	HookTimeout     tomlfile.Duration `toml:"hook_timeout"`
	Settle          tomlfile.Duration `toml:"settle"`
	OnRemove        RemovePolicy      `toml:"on_remove"`
	RequireApproval *bool             `toml:"require_approval"`
	Approvers       []string          `toml:"approvers"`
	AllowChecks     []string          `toml:"allow_checks"`
	AllowRotations  []string          `toml:"allow_rotations"`
	Rotations       []rotate.Commands `toml:"rotation"`
	Targets         []Target          `toml:"target"`
	Appliance
	proxy.Setting

	// Path is the file that this was read from.
	Path string `toml:"-"`
	// HubNetworks and HubNames are HubAddresses, parsed.
	HubNetworks []netip.Prefix  `toml:"-"`
	HubNames    []hubnames.Name `toml:"-"`
	// ApproverKeys is Approvers, parsed.
	ApproverKeys []ssh.PublicKey `toml:"-"`
	// Allowed is AllowChecks, parsed.
	Allowed probe.Allowlist `toml:"-"`
	// MayRotate is AllowRotations and Rotations, parsed.
	MayRotate rotate.Permission `toml:"-"`
	// Fallback is set if this is the last good copy, and says why the file at Path is not used.
	Fallback Reason `toml:"-"`
	// Paused says that the keys for the whole node are older than those on disk. It then runs no check and no rotation.
	Paused bool `toml:"-"`
	// NeedsRestart lists the keys whose edits apply only after a restart.
	NeedsRestart []string `toml:"-"`
	// Broken lists the drop-ins that have an error, and so are not used as they are written.
	Broken []BrokenDropIn `toml:"-"`

	// refused says which drop-in made the last reload fail.
	refused      Reason
	absolutePath string
	source       source
	outline      bool
}

// Load reads and checks a config. An error in any drop-in fails it.
func Load(path string) (*Node, error) {
	d, err := readDraft(path)
	if err != nil {
		return nil, err
	}
	return d.build()
}

// LoadUsable is Load for running a node. A drop-in with an error does not fail it. It is
// replaced by its last good text or left out, and is listed in Broken.
func LoadUsable(path string) (*Node, error) { return loadUsable(path, false, savedSource(path)) }

// LoadOutline is LoadUsable without reading template files, which early in a boot
// may not be mounted. Their targets have no Renderer.
func LoadOutline(path string) (*Node, error) { return loadUsable(path, true, savedSource(path)) }

// Reload is LoadUsable for a node that runs on c. It uses c as the last good config, even if c was never saved.
func (c *Node) Reload() (*Node, error) {
	return loadUsable(c.Path, false, func() source { return c.source })
}

func loadUsable(path string, outline bool, lastGood func() source) (*Node, error) {
	d, err := readDraft(path)
	if err != nil {
		return nil, err
	}
	d.outline = outline
	return d.buildUsable(lastGood)
}

func newNode(path string) *Node {
	return &Node{
		Path: path, Mode: Dial, Listen: ":7641", StateDir: DefaultStateDir, Cache: true,
		HookTimeout: tomlfile.Duration(time.Minute), Settle: tomlfile.Duration(3 * time.Second), OnRemove: Keep,
	}
}

func (d *draft) build() (*Node, error) {
	c := newNode(d.main.Path)
	file, err := tomlfile.Decode(append([]tomlfile.Source{d.main}, d.dropIns...), c)
	if err != nil {
		return nil, err
	}
	c.outline, c.source = d.outline, sourceOf(d.main, d.dropIns)
	for i := range c.Targets {
		t := &c.Targets[i]
		t.File = file.PathOf("target", i)
		if d.fromCopy[t.File] && t.TemplateFile != "" {
			c.source.Templates[t.Name] = d.lastGood.Templates[t.Name]
			t.templateIsCopied = true
		}
	}
	if c.absolutePath, err = filepath.Abs(c.Path); err != nil {
		return nil, err
	}
	_, listenErr := pinnedtls.ParseListen(c.Listen)
	var allowErr error
	c.Allowed, allowErr = probe.ParseAllowlist(c.AllowChecks)
	if err := errors.Join(
		file.At(c.parseApprovers(), "approvers"),
		file.At(allowErr, "allow_checks"),
		c.compileRotations(file),
		file.At(c.checkMode(), "mode"),
		file.At(listenErr, "listen"),
		file.At(normaliseURL(&c.Advertise), "advertise"),
		file.At(normaliseURL(&c.HubURL), "hub_url"),
		c.resolveProxy(file),
		file.At(c.parseHubAddresses(), "hub_addresses"),
		file.At(tomlfile.ResolvePath(c.Path, &c.StateDir), "state_dir"),
		file.At(checkTimeout(c.HookTimeout), "hook_timeout"),
		file.At(checkSettle(c.Settle), "settle"),
		file.At(checkChoice("on_remove", c.OnRemove, Keep, Delete), "on_remove"),
	); err != nil {
		return nil, err
	}
	if err := c.compileTargets(file); err != nil {
		return nil, err
	}
	return c, c.checkAppliance(file)
}

func (c *Node) checkMode() error {
	switch {
	case c.Mode == Dial:
		return nil
	case c.Mode != Listen:
		return fmt.Errorf(`mode is "dial" or "listen", not %q`, c.Mode)
	case c.Advertise == "":
		return errors.New(`to listen, set advertise = "https://HOST:PORT" to where the hub reaches this node`)
	case len(c.HubAddresses) == 0:
		return errors.New(`to listen, set hub_addresses to the hub's addresses, or to ["any"]`)
	}
	return nil
}

func (c *Node) resolveProxy(file *tomlfile.File) error {
	if err := c.CheckProxy(); err != nil || c.ProxyPasswordFile == "" {
		return file.At(err, "proxy")
	}
	return file.At(tomlfile.ResolvePath(c.Path, &c.ProxyPasswordFile), "proxy_password_file")
}

func normaliseURL(url *string) (err error) {
	if *url != "" {
		*url, err = wire.ParseURL(*url)
	}
	return err
}

func checkTimeout(timeout tomlfile.Duration) error {
	if timeout <= 0 {
		return errors.New("hook_timeout must be longer than zero")
	}
	return nil
}

func checkSettle(settle tomlfile.Duration) error {
	if time.Duration(settle) > 10*time.Minute {
		return errors.New(`settle is at most 10 minutes`)
	}
	return nil
}

// Endpoint is where the hub should poll, or empty if the node dials.
func (c *Node) Endpoint() string {
	if c.Mode == Listen {
		return c.Advertise
	}
	return ""
}

// ControlSocket is where the running node answers `postern-node status`.
func (c *Node) ControlSocket() string { return filepath.Join(c.StateDir, "control.sock") }

// KeepFrom gives c the running node's value of each key that only a start can
// change, and notes those that differed in NeedsRestart.
func (c *Node) KeepFrom(running *Node) {
	keep := func(key string, edited *string, old string) {
		if *edited != old {
			c.NeedsRestart = append(c.NeedsRestart, key)
		}
		*edited = old
	}
	if c.Mode != running.Mode { // a config for dialling may have no hub_addresses
		c.HubAddresses, c.HubNetworks, c.HubNames = running.HubAddresses, running.HubNetworks, running.HubNames
	}
	keep("mode", (*string)(&c.Mode), string(running.Mode))
	keep("listen", &c.Listen, running.Listen)
	keep("advertise", &c.Advertise, running.Advertise)
	keep("hub_url", &c.HubURL, running.HubURL)
	keep("state_dir", &c.StateDir, running.StateDir)
	keep("proxy", &c.Proxy, running.Proxy)
	keep("proxy_password_file", &c.ProxyPasswordFile, running.ProxyPasswordFile)
}
