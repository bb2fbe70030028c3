package api

import (
	"maps"
	"slices"
	"strings"
)

// ConfigGaps is the parts of the hub's config that are not in force.
type ConfigGaps struct {
	// Refused says where the config's error is, if the last reload was refused.
	Refused string `json:"config_refused,omitempty"`
	// NeedsRestart lists the changed keys that keep their old values until a restart.
	NeedsRestart []string `json:"needs_restart,omitempty"`
	// UnusableFiles describes each file that the hub cannot use: its key, its error, and what the hub does without
	// it.
	UnusableFiles []string `json:"unusable_files,omitempty"`
}

// DescribeUnusable makes a sentence of one of UnusableFiles.
func DescribeUnusable(fault string) string { return "The hub cannot use the " + fault + "." }

// Lines has a sentence for each gap.
func (g ConfigGaps) Lines() (lines []string) {
	if g.Refused != "" {
		lines = append(lines, "The hub runs on its earlier config, and could not start again: "+g.Refused+
			". `postern check-config` says more.")
	}
	for _, fault := range g.UnusableFiles {
		lines = append(lines, DescribeUnusable(fault))
	}
	if g.NeedsRestart != nil {
		lines = append(lines, "The change to "+strings.Join(g.NeedsRestart, ", ")+
			" needs a restart (`systemctl restart postern`), which locks a hub that cannot unlock itself.")
	}
	return lines
}

// Upkeep is what the hub's administrator should fix.
type Upkeep struct {
	ConfigGaps
	// UnlockFailure is why the boot key or passphrase_file did not work when the hub started.
	UnlockFailure string `json:"unlock_failure,omitempty"`
	// GrantsLimitedBy names the hubs whose configs gave less to nodes or people than this one's, when they were active.
	GrantsLimitedBy []string `json:"grants_limited_by,omitempty"`
	// JournalFailure is the error that keeps audit rows from reaching the journal.
	JournalFailure string `json:"journal_failure,omitempty"`
	// RefusedAlerts describes the alerts that were given up in the last day, by the webhook's name.
	RefusedAlerts map[string]string `json:"refused_alerts,omitempty"`
}

// Lines has a sentence for each thing to fix.
func (u Upkeep) Lines() []string {
	lines := u.ConfigGaps.Lines()
	if u.UnlockFailure != "" {
		lines = append(lines, "When the hub started, unattended unlock had a fault: "+u.UnlockFailure+".")
	}
	if u.GrantsLimitedBy != nil {
		lines = append(lines, "Part of what the config gives to nodes or people is not in force, since the config of "+
			strings.Join(u.GrantsLimitedBy, " and ")+" gave less. "+
			"Make it the same on every hub, and run `postern reload` on each.")
	}
	if u.JournalFailure != "" {
		lines = append(lines, "The audit log is not reaching the journal, and its rows wait: "+u.JournalFailure+".")
	}
	for _, name := range slices.Sorted(maps.Keys(u.RefusedAlerts)) {
		lines = append(lines, "The webhook "+name+" has missed alerts, which the hub's log has: "+
			u.RefusedAlerts[name]+".")
	}
	return lines
}
