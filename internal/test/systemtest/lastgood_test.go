//go:build system

package systemtest

import "testing"

const (
	lastGood   = "/etc/postern/.node.toml.last-good"
	onLastGood = "RUNNING ON THE LAST GOOD CONFIG"
	needsKey   = `[Unit]
Requires=postern-ready@key.service
After=postern-ready@key.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=cp /run/app/key /run/seen
[Install]
WantedBy=multi-user.target
`
)

// saysLastGood checks each place in which the node must say why it has fallen back.
func (m *machine) saysLastGood(reason string) {
	m.t.Helper()
	m.sh("postern-node status | sed -n 1p | grep '^" + onLastGood + ".*" + reason + "'")
	m.eventually("systemctl show -p StatusText postern-node | grep '" + onLastGood + ".*" + reason + "'")
	m.eventually("journalctl -b -u postern-node | grep 'starting from the last good config.*" + reason + "'")
	m.refuse("postern-node doctor", "problem  running config", "ok       units", "ok       firewall")
}

func (m *machine) runsOnItsConfig() {
	m.t.Helper()
	m.sh("postern-node status 2>&1 | sed -n 1p | grep '^node (listen)'")
	m.eventually("postern-node doctor")
}

func TestABootWithATypoStartsFromTheLastGoodConfig(t *testing.T) {
	f := newFleet(t)
	f.seed("app/KEY", "one")
	node, stranger := f.listener("node", target("key", "/run/app/key", "app/KEY", "")), f.machine("stranger")
	node.write("/etc/systemd/system/app.service", needsKey)
	node.sh("systemctl enable --now app")
	node.expect("stat -c '%U %a' "+lastGood, "root 600")

	node.write(nodeConfig, "nonsense\n")
	node.reboot()
	node.expect("systemctl is-active app; cat /run/seen", "active\none")
	node.sh("nft list table inet postern")
	stranger.finds(node, 7641, dropped)
	f.awaitContact(node)
	f.hub.refuse("printf two | postern set app/KEY --wait", "config has an error")
	node.expect("cat /run/app/key", "one")
	node.saysLastGood("line [0-9]* of " + nodeConfig)
	node.refuse("postern-node doctor", "problem  config", "expected key = value")
	node.refuse("systemctl reload postern-node")
	node.isHealthy()

	// What is mended may differ from the copy, and the firewall follows it.
	pid := node.property("postern-node", "MainPID")
	node.mendTypo()
	node.setKey(nodeConfig, "firewall", `"none"`)
	node.sh("systemctl reload postern-node")
	node.expect("systemctl show --value -p MainPID postern-node; nft list tables", pid)
	f.awaitContact(node)
	node.eventually("grep two /run/app/key")
	node.runsOnItsConfig()

	// The reload has made that the last good config.
	node.write(nodeConfig, "nonsense\n")
	node.sh("systemctl restart postern-node")
	node.expect("nft list tables", "")
	node.mendTypo()
	node.sh("systemctl restart postern-node")
	f.awaitContact(node)
	node.runsOnItsConfig()

	node.sh("rm " + nodeConfig)
	node.reboot()
	node.refuse("systemctl is-active postern-node postern-node.socket")
	node.refuse("postern-node status", "there is no "+nodeConfig)
	node.sh("test -e " + lastGood + "; apt purge -y postern-node; test ! -e " + lastGood)
}

// Each of these configs parses, so only root outside the sandboxes can find its fault.
func TestSocketAndFirewallFallBackWithTheNode(t *testing.T) {
	const template = "/etc/postern/key.tmpl"
	f := newFleet(t)
	f.seed("app/KEY", "one")
	node := f.installed("node")
	node.write(template, `key={{ secret "app/KEY" }}`)
	node.pipe(f.invite("node"), "postern-node enroll --listen :7641 --advertise https://"+node.v4+":7641 --hub-address "+f.hub.v4+","+f.hub.v6)
	node.setKey(nodeConfig, "profile", `"unprivileged"`)
	f.start(node, "[[target]]\nname = 'key'\npath = '/run/app/key'\ntemplate_file = 'key.tmpl'\n")
	node.sh("postern-node wait key; cp " + nodeConfig + " " + template + " .")
	node.expect("stat -c '%U %G %a' "+lastGood, "root postern-node 640")
	saved := node.sh("sha256sum " + lastGood)

	for i, c := range []struct{ damage, reason string }{
		{"echo '{{ end }}' >>" + template, "key.tmpl, or the target"},
		{"rm " + template, "key.tmpl cannot be read"},
		{"chmod 600 " + template, "postern-node cannot read " + template},
		{"sed -i '1i groups = [\"www-dta\"]' " + nodeConfig, "has no group"},
		{`sed -i '1i writable_paths = ["/srv/a\\u200bb"]' ` + nodeConfig, "no systemd units can be derived"},
	} {
		node.setKey(nodeConfig, "listen", `":7642"`)
		node.sh(c.damage)
		node.refuse("postern-node reload")
		if i == 0 {
			node.reboot()
		} else {
			node.sh("systemctl restart postern-node")
		}
		node.expect("systemctl start postern-ready@key; cat /run/app/key", "key=one")
		node.eventually("nft list table inet postern | grep 7641")
		f.hub.finds(node, 7641, answered)
		node.saysLastGood(c.reason)
		node.expect("sha256sum "+lastGood, saved)
		node.sh("install -m 644 node.toml key.tmpl /etc/postern")
	}
	node.sh("postern-node reload")
	f.awaitContact(node)
	node.runsOnItsConfig()

	node.sh("mount --bind /etc/postern /etc/postern; echo '# more' >>" + nodeConfig + "; mount -o remount,bind,ro /etc/postern")
	node.sh("systemctl restart postern-node")
	node.eventually("journalctl -u postern-node | grep 'Cannot keep this config'")
	node.isHealthy()
}
