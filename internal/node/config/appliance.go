package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"postern/internal/names"
	"postern/internal/tomlfile"
)

// Profile is how much the node's service may do.
type Profile string

// The profiles.
const (
	DefaultProfile Profile = "default"
	Unprivileged   Profile = "unprivileged"
)

// The values of the firewall key.
const (
	Nftables   = "nftables"
	NoFirewall = "none"
)

// Appliance is the keys that concern the node's machine and its units.
// docs/appliance.md describes them.
type Appliance struct {
	Profile       Profile  `toml:"profile"`
	Groups        []string `toml:"groups"`
	WritablePaths []string `toml:"writable_paths"`
	Firewall      string   `toml:"firewall"`
	VPS           VPS      `toml:"vps"`
}

// VPS is the [vps] table: a firewall that refuses everything that it is not told to accept.
type VPS struct {
	Enable   bool  `toml:"enable"`
	TCPPorts []int `toml:"tcp_ports"`
	// UDPPorts is nil if the key is absent, and empty for udp_ports = [].
	UDPPorts []int `toml:"udp_ports"`
	// TrustedInterfaces are those on which everything is accepted. A name may end in *.
	TrustedInterfaces []string `toml:"trusted_interfaces"`
}

func (c *Node) checkAppliance(file *tomlfile.File) error {
	c.Profile, c.Firewall = cmp.Or(c.Profile, DefaultProfile), cmp.Or(c.Firewall, Nftables)
	problems := []error{
		file.At(checkChoice("profile", c.Profile, DefaultProfile, Unprivileged), "profile"),
		file.At(checkChoice("firewall", c.Firewall, Nftables, NoFirewall), "firewall"),
		file.At(checkPorts(c.VPS.TCPPorts), "vps", "tcp_ports"),
		file.At(checkPorts(c.VPS.UDPPorts), "vps", "udp_ports"),
		file.At(checkInterfaces(c.VPS.TrustedInterfaces), "vps", "trusted_interfaces"),
	}
	for _, group := range c.Groups {
		problems = append(problems, file.At(names.CheckAccount(group), "groups"))
	}
	for i := range c.WritablePaths {
		problems = append(problems, file.At(tomlfile.ResolvePath(c.Path, &c.WritablePaths[i]), "writable_paths"))
	}
	for i, t := range c.Targets {
		if c.Profile == Unprivileged && len(t.ReloadUnits)+len(t.RestartUnits) > 0 {
			err := fmt.Errorf("target %q: the unprivileged profile may not reload or restart units: "+
				"use the default profile", t.Name)
			problems = append(problems, file.At(err, "target", i))
		}
	}
	return errors.Join(problems...)
}

func checkChoice[Text ~string](key string, value, first, second Text) error {
	if value != first && value != second {
		return fmt.Errorf("%s is %q or %q, not %q", key, first, second, value)
	}
	return nil
}

func checkPorts(ports []int) error {
	for _, port := range ports {
		if port < 1 || port > 65535 {
			return fmt.Errorf("a port is from 1 to 65535, not %d", port)
		}
	}
	return nil
}

// checkInterfaces allows only characters that have no special meaning in a firewall rule.
func checkInterfaces(interfaces []string) error {
	const (
		longest = 15 // the kernel's limit
		allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._@-"
	)
	for _, name := range interfaces {
		stem := strings.TrimSuffix(name, "*")
		if stem == "" || len(name) > longest || strings.Trim(stem, allowed) != "" {
			return fmt.Errorf("%q is not the name of an interface, such as wg0, or the start of one, such as br-*", name)
		}
	}
	return nil
}
