//go:build system

package systemtest

import (
	"strings"
	"testing"
)

func TestUpgradeAndRemoval(t *testing.T) {
	f := newFleet(t)
	f.seed("app/KEY", "one")
	f.hub.follow(passphrase, "sudo postern boot-key")
	node := f.listener("node", target("key", "/etc/app/key", "app/KEY", "")+vpsProfile)

	// A commit's hash must not decide which of two packages is the newer.
	node.sh(`dpkg --compare-versions "$(dpkg-deb -f postern-node_*.deb Version)" gt 0~ffffffff`)

	for m, name := range map[*machine]string{f.hub: "postern", node: "postern-node"} {
		m.expect("man --warnings "+name+" 2>&1 >/dev/null", "")
		config := map[string]string{"postern": "postern-hub.toml", "postern-node": "postern-node.toml"}[name]
		m.sh("man " + config + " | grep state_dir; grep 'postern restore' /usr/share/doc/" + name + "/docs/operations.md")
		m.sh("man " + name + " | grep '" + name + " doctor'; . /usr/share/bash-completion/completions/" + name + "; complete -p " + name)
		before, pid := m.sh("cat /etc/postern/*"), m.property(name, "MainPID")
		m.sh("dpkg-deb -R " + name + "_*.deb next; sed -i '/^Version/s/$/+1/' next/DEBIAN/control; dpkg-deb -Znone -b next; apt install ./next.deb")
		m.expect("cat /etc/postern/*", before)
		if now := m.property(name, "MainPID"); now == pid || now == "0" {
			t.Errorf("%s was not restarted: its process was %s, and is %s", name, pid, now)
		}
	}
	f.set("app/KEY", "two")

	node.sh("apt purge -y postern-node")
	node.expect("cat /etc/app/key; nft list tables; ss -Hltn sport = 7641; ls /var/lib/postern-vps; find /etc/systemd /run/systemd/generator -name 'postern*'", "two")
	f.hub.sh("apt remove -y postern; ! pgrep -x postern")

	f.hub.follow("", "sudo apt install ./postern_*.deb")
	node.follow("", "sudo apt install ./postern-node_*.deb")
	f.set("app/KEY", "three")
	node.sh("systemctl is-enabled postern-node")
	f.hub.sh("systemctl is-enabled postern")
}

// One machine is both hub and node here, with the VPS profile before its hub's port.
func TestTarball(t *testing.T) {
	f := &fleet{network: newNetwork(t)}
	f.hub = f.machine("hub")
	for _, command := range []string{
		"sudo tar -C /usr/local -xzf postern_*.tar.gz",
		"sudo systemd-sysusers",
		"sudo systemctl daemon-reload",
		"sudo install -D -m 644 /usr/local/share/postern/hub.toml /etc/postern/hub.toml",
		"sudo systemctl enable --now postern",
		"sudo systemctl enable postern-node",
	} {
		f.hub.follow("", command)
	}
	f.initHub()
	f.seed("app/KEY", "one")
	f.hub.follow(f.invite("hub"), "sudo postern-node enroll")
	f.start(f.hub, target("key", "/run/app/key", "app/KEY", "")+"[vps]\nenable = true\n")
	f.hub.sh("postern-node wait key")
	f.hub.follow("", "sudo tar -C /usr/local -xzf postern_*.tar.gz") // an upgrade, over running programs
	f.hub.sh("systemctl daemon-reload; systemctl restart postern postern-node")
	f.hub.reboot()
	f.hub.expect("postern-node wait key; cat /run/app/key", "one")
	other := f.machine("other")
	other.finds(f.hub, 7640, answered)
	other.finds(f.hub, 80, dropped)
	f.hub.isHealthy()
}

func TestExposure(t *testing.T) {
	f := newFleet(t)
	score := func(m *machine, what, unit, most string) {
		t.Helper()
		report := m.sh("systemd-analyze security --threshold=" + most + " " + unit)
		t.Logf("%s: %s", what, report[strings.LastIndex(report, ": ")+2:])
	}
	score(f.hub, "hub", "postern.service", "12")
	node := f.listener("node", target("key", "/etc/app/key", "app/KEY", ""))
	score(node, "default node", "postern-node.service", "22")
	node.setKey(nodeConfig, "profile", `"unprivileged"`)
	node.sh("systemctl reload postern-node")
	score(node, "unprivileged node", "postern-node.service", "12")
}

func TestBackupMovesToAFreshInstall(t *testing.T) {
	f := newFleet(t)
	f.hub.setKey(hubConfig, "writable_paths", `["/var/backups/postern"]`)
	f.hub.setKey(hubConfig, "backup_command", `["sh", "-c", "cd /var/backups/postern && cat >new && mv new latest"]`)
	f.hub.setKey(hubConfig, "backup_delay", `"1s"`)
	f.seed("app/KEY", "one")
	f.hub.sh("systemctl restart postern")
	f.hub.pipe(passphrase, "postern unlock; postern set app/OTHER --generate")
	f.hub.eventually("test -s /var/backups/postern/latest")

	next := f.machine("next")
	next.follow("", "sudo apt install ./postern_*.deb")
	next.pipe(f.hub.sh("base64 /var/backups/postern/latest"), "base64 -d >backup")
	next.sh("postern status; cp " + hubConfig + " packaged")
	next.refuse("echo '"+passphrase+"' | postern restore backup", "stop the hub first")
	next.sh("cmp packaged " + hubConfig)
	next.pipe(passphrase, "systemctl stop postern.socket postern; postern restore backup; systemctl start postern")
	next.pipe(passphrase, "postern unlock")
	next.expect("postern get app/KEY", "one")
	next.isHealthy()
}
