//go:build system

package systemtest

import (
	"fmt"
	"testing"
)

const (
	vpsProfile = "[vps]\nenable = true\ntcp_ports = [443]\n"
	listVPS    = "nft list table inet postern-vps"
)

// reachesSSH waits until another machine's SSH server answers, over IPv4 and IPv6.
func (m *machine) reachesSSH(other *machine, port int) {
	m.t.Helper()
	for _, address := range []string{other.v4, other.v6} {
		m.eventually(fmt.Sprintf("ip -6 neighbour flush all; ssh-keyscan -T 2 -t ed25519 -p %d %s | grep ssh-ed25519", port, address))
	}
}

// rebootWithATypo takes the last good config away too, so that only the stored VPS profile is left.
// It leaves the node stopped, since each of its attempts to start would run the loaders.
func (m *machine) rebootWithATypo() {
	m.t.Helper()
	m.write(nodeConfig, "nonsense\n")
	m.sh("rm -f " + lastGood)
	m.reboot()
	m.sh("systemctl stop postern-node")
	m.eventually("! systemctl list-jobs | grep postern")
}

func (m *machine) mendTypo() { m.sh("sed -i /nonsense/d " + nodeConfig) }

func TestTheLastGoodConfigBringsItsVPSProfile(t *testing.T) {
	f := newFleet(t)
	node, operator := f.listener("node", ""), f.hub
	node.sh("cp " + lastGood + " without-profile")
	node.write(nodeConfig, vpsProfile)
	node.sh("postern-node reload; rm /var/lib/postern-vps/profile.json")
	node.write(nodeConfig, "nonsense\n")
	node.reboot()
	operator.finds(node, 80, dropped)
	operator.finds(node, 443, refused)
	operator.finds(node, 7641, answered)
	node.isHealthy()

	// A copy that is older than the profile does not end it.
	node.sh("cp without-profile " + lastGood)
	node.reboot()
	operator.finds(node, 80, dropped)
	node.write("/etc/ssh/sshd_config.d/port.conf", "Port 2201\n")
	node.sh("systemctl restart ssh")
	operator.reachesSSH(node, 2201)
}

func TestABootWithNoUsableConfigKeepsTheVPSProfile(t *testing.T) {
	f := newFleet(t)
	node, operator := f.listener("node", vpsProfile), f.hub
	node.eventually(listVPS)

	node.write("/etc/ssh/sshd_config.d/port.conf", "Port 2201\n") // the profile has never seen it
	node.rebootWithATypo()
	operator.finds(node, 80, dropped)
	operator.finds(node, 443, refused)
	operator.finds(node, 7641, refused)
	operator.reachesSSH(node, 2201)
	node.expect("cat /proc/sys/net/ipv6/conf/eth0/accept_redirects; systemctl is-failed postern-vps", "0\nfailed")
	node.refuse("postern-node doctor", "problem  config")

	node.sh("sed -i s/2201/2202/ /etc/ssh/sshd_config.d/port.conf; systemctl restart ssh")
	operator.reachesSSH(node, 2202)
	node.sh("sed -i s/2202/2203/ /etc/ssh/sshd_config.d/port.conf; systemctl reload ssh")
	operator.reachesSSH(node, 2203)
	rules := node.sh(listVPS)
	node.refuse("systemctl restart postern-vps")
	node.expect(listVPS, rules)

	for _, verb := range []string{"start", "reload", "restart", "stop"} {
		node.sh("systemctl " + verb + " nftables")
		node.eventually(listVPS)
	}
	operator.finds(node, 80, dropped)

	// A tunnel opens no port that the profile had closed.
	node.sh("mkdir -p /dev/net; [ -e /dev/net/tun ] || mknod /dev/net/tun c 10 200; ip tuntap add tun0 mode tun")
	node.refuse("nft flush ruleset; systemctl restart postern-vps")
	node.refuse(listVPS + " | grep 'l4proto udp accept'")
	node.sh("ip link delete tun0")
	operator.finds(node, 80, dropped)

	node.refuse("nft flush ruleset; echo damage >/var/lib/postern-vps/profile.json; systemctl restart postern-vps")
	operator.finds(node, 443, dropped)
	operator.reachesSSH(node, 2203)

	node.mendTypo()
	node.sh("systemctl start postern-node")
	node.eventually("postern-node doctor | grep 'ok  *VPS profile'")
	operator.finds(node, 443, refused)
	node.isHealthy()

	// A profile that was switched off stays off.
	node.sh("sed -i 's/^enable = true/enable = false/' " + nodeConfig + "; systemctl reload postern-node")
	node.rebootWithATypo()
	operator.finds(node, 80, closed)
}
