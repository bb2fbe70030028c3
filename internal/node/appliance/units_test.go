package appliance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/node/config"
)

func TestDerive(t *testing.T) {
	const (
		listen = "mode = 'listen'\nadvertise = 'https://a:1'\nhub_addresses = ['192.0.2.7']\n"
		target = "[[target]]\nname = 'a'\npath = '/etc/app/env'\n"
		raw    = target + "secrets = ['a']\nformat = 'raw'\n"
	)
	for _, c := range []struct{ config, unit, has, lacks string }{
		{"", "postern-node.socket", "", "Condition"},
		{listen, "postern-node.socket", "IPAddressAllow=192.0.2.7/32\n", "any"},
		{listen, "nftables.service", "ExecStopPost", "ExecStart="},
		{listen + "firewall = 'none'", "nftables.service", "", "Exec"},
		{raw, "postern-node.service", `ReadWritePaths="-/etc/app"`, "ProtectHome"},
		{raw + "observe = true", "postern-node.service", `RequiresMountsFor="/etc/app"`, "ReadWritePaths"},
		{target + "source = 'a'", "postern-node.service", `RequiresMountsFor="/etc/app"`, "ReadWritePaths"},
		{target + "format = 'template'\ntemplate_file = '/srv/unmounted/t'", "postern-node.service", `RequiresMountsFor="/srv/unmounted"`, `"-/srv`},
		{"allow_checks = ['localhost', '/tmp/mysql.sock']", "postern-node.service", "PrivateTmp=no", "localhost"},
		{"profile = 'unprivileged'", "postern-node.service", "User=postern-node\n", "Capability"},
	} {
		path := filepath.Join(t.TempDir(), "node.toml")
		if err := os.WriteFile(path, []byte(c.config), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.LoadOutline(path)
		if err != nil {
			t.Fatal(err)
		}
		set, err := Derive(cfg)
		if got := set[c.unit]; err != nil || !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) {
			t.Errorf("%s\nshould give %s %q and no %q, but gave %v:\n%s", c.config, c.unit, c.has, c.lacks, err, got)
		}
	}
}
