package manpage

import (
	"fmt"
	"io/fs"
	"strings"
)

// Config is the man page of a config file. Its text is taken from the manual.
type Config struct {
	// Program reads the file, which is named File.
	Program, File string
	parts         []part
}

// part is a section of the manual, without those below it. Its title in the man page is name.
type part struct{ name, page, heading string }

// The config files.
var (
	Hub = Config{"postern", "hub.toml", []part{
		{"Description", "configuration.md", "Configuration"},
		{"Main keys", "configuration.md", "hub.toml"},
		{"Keys for the machine", "appliance.md", "Keys of the hub"},
		{"Drop-ins", "drop-ins.md", "Which files are read"},
		{"Grants: [[grant]]", "drop-ins.md", "Grants in the config"},
		{"Checks: [[check]]", "checks.md", "Keys"},
		{"Alerts: [[webhook]]", "checks.md", "Alerts"},
		{"Rollouts: [[rollout]]", "safe-change.md", "Staged rollouts"},
		{"Rotations: [[rotation]]", "rotation.md", "The keys"},
		{"Files from a node: [[upload]]", "safe-change.md", "Files from a node"},
		{"Scoped access: [[access]]", "safe-change.md", "Scoped access"},
		{"Names and limits", "configuration.md", "Names and limits"},
	}}
	Node = Config{"postern-node", "node.toml", []part{
		{"Description", "configuration.md", "Configuration"},
		{"Main keys", "configuration.md", "node.toml"},
		{"Targets: [[target]]", "configuration.md", "Targets"},
		{"Formats", "configuration.md", "Formats"},
		{"Who can read a file", "configuration.md", "Who can read a file"},
		{"What checks may connect to", "checks.md", "allow_checks"},
		{"Keys for the machine", "appliance.md", "Keys of a node"},
		{"Drop-ins", "drop-ins.md", "Which files are read"},
		{"Names and limits", "configuration.md", "Names and limits"},
	}}
)

// Name is what `man` is asked for.
func (c Config) Name() string { return "postern-" + c.File }

// Page returns the man page. docs is the manual's folder.
func (c Config) Page(docs fs.FS, version string) (string, error) {
	var out strings.Builder
	writeTitle(&out, c.Name(), 5, version, "the config file of "+c.Program)
	fmt.Fprintf(&out, ".SH SYNOPSIS\n.I /etc/postern/%s\n", c.File)
	for _, p := range c.parts {
		markdown, err := fs.ReadFile(docs, p.page)
		if err != nil {
			return "", err
		}
		lines, found := section(string(markdown), p.heading)
		if !found {
			return "", fmt.Errorf("%s has no heading %q, which the man page of %s needs", p.page, p.heading, c.File)
		}
		title, table, _ := strings.Cut(p.name, ":")
		fmt.Fprintf(&out, ".SH %s%s\n", escape(strings.ToUpper(title)), table)
		newConverter(&out, p.page).convert(lines)
	}
	writeSeeAlso(&out, c.Program, c.Program, 1)
	return out.String(), nil
}
