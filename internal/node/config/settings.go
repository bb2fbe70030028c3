package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// SettingChange is how an edit changes a key that no file of a target shows, such as allow_rotations.
type SettingChange struct {
	Key     string   `json:"key"`
	Added   []string `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`
}

// ChangedSettings compares c with the config in force. It returns the changes in the order of their keys.
func (c *Node) ChangedSettings(inForce *Node) (changes []SettingChange) {
	before, after := inForce.settings(), c.settings()
	for _, key := range slices.Sorted(maps.Keys(after)) {
		change := SettingChange{key, without(after[key], before[key]), without(before[key], after[key])}
		if len(change.Added)+len(change.Removed) > 0 {
			changes = append(changes, change)
		}
	}
	return changes
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(entry string) bool { return slices.Contains(others, entry) })
}

// settings has, in words, each key that decides what the hub may do or who may connect.
func (c *Node) settings() map[string][]string {
	var rotations, sources, guarded []string
	for _, r := range c.Rotations {
		rotations = append(rotations,
			fmt.Sprintf("%s (add %q, retire %q, makes_value %t)", r.Name, r.Add, r.Retire, r.MakesValue))
	}
	for _, t := range c.Targets {
		if t.Source != "" {
			sources = append(sources, fmt.Sprintf("%s (%s as %s)", t.Name, t.Path, t.written.source))
		} else if *t.RequireApproval {
			guarded = append(guarded, t.Name)
		}
	}
	return map[string][]string{
		"allow_checks":           c.AllowChecks,
		"allow_rotations":        c.AllowRotations,
		"approvers":              c.ApproverFingerprints(),
		"firewall":               {c.Firewall},
		"hub_addresses":          c.HubAddresses,
		"require_approval":       guarded,
		"rotation":               rotations,
		"source":                 sources,
		"vps.enable":             {fmt.Sprint(c.VPS.Enable)},
		"vps.tcp_ports":          portWords(c.VPS.TCPPorts),
		"vps.trusted_interfaces": c.VPS.TrustedInterfaces,
		"vps.udp_ports":          portWords(c.VPS.UDPPorts),
	}
}

func portWords(ports []int) []string { return strings.Fields(strings.Trim(fmt.Sprint(ports), "[]")) }
