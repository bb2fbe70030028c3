package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const sharedConfig = `
url = "https://hub1:7640"
backup_command = ["true", "hub1"]
[[grant]]
to = ["web1"]
prefixes = ["shop"]
[[rollout]]
prefix = "shop"
waves = [1, "50%"]
[[webhook]]
name = "team"
url_file = "hook"
`

func digestsOf(t *testing.T, text, hook string) map[string]string {
	dir := t.TempDir()
	for name, content := range map[string]string{"hub.toml": text, "hook": hook} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := Load(filepath.Join(dir, "hub.toml"))
	if err != nil {
		t.Fatal(err)
	}
	cfg.LoadFiles()
	return cfg.Digests()
}

func TestDigestsDifferOnlyWhereAFailoverWouldChangeSomething(t *testing.T) {
	const hook = "https://chat.example/a"
	first := digestsOf(t, sharedConfig, hook)
	for _, c := range []struct{ old, edited, hook, want string }{
		{"hub1", "hub2", hook, ""},
		{"[[grant]]", "# why\n\n[[grant]]", hook, ""},
		{"backup_command", "keep_versions = 50\nlog_level = 'debug'\nbackup_command", hook, ""},
		{"backup_command", "alert_after = 9\n#", hook, "alert_after backup_command"},
		{"web1", "web2", hook, "grant"},
		{"50%", "60%", hook, "rollout"},
		{"", "", "https://chat.example/b", "webhook"},
	} {
		var differing []string
		for key, digest := range digestsOf(t, strings.ReplaceAll(sharedConfig, c.old, c.edited), c.hook) {
			if digest != first[key] {
				differing = append(differing, key)
			}
		}
		if slices.Sort(differing); strings.Join(differing, " ") != c.want {
			t.Errorf("%+v: these differ: %q", c, differing)
		}
	}
}
