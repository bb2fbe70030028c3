//go:build system

package systemtest

import "testing"

func TestDropInsFromACheckoutOutlastATypoAndABoot(t *testing.T) {
	f := newFleet(t)
	f.seed("app/KEY", "one")
	node := f.listener("node", "")
	// The sandbox hides /root, unless the units follow the link.
	node.sh("mkdir /root/fleet; ln -s /root/fleet /etc/postern/node.d")
	node.write("/root/fleet/key.toml", target("key", "/run/app/key", "app/KEY", ""))
	node.sh("postern-node reload")
	f.awaitContact(node)
	node.sh("postern-node wait key")

	node.write("/root/fleet/key.toml", "nonsense\n")
	node.write("/root/fleet/more.toml", target("more", "/srv/more/key", "app/KEY", ""))
	node.reboot()
	f.awaitContact(node)
	f.hub.refuse("printf two | postern set app/KEY --wait", "config has an error")
	node.eventually("grep two /srv/more/key")
	node.expect("cat /run/app/key", "one")
	node.refuse("postern-node doctor", "problem  drop-in", "key.toml is used as it last worked")
	node.refuse("systemctl reload postern-node")
	node.isHealthy()

	f.hub.sh("mkdir /etc/postern/hub.d; install -m 600 /dev/null /etc/postern/hub.d/private.toml")
	f.hub.refuse("postern check-config", "the user postern cannot read /etc/postern/hub.d/private.toml")
	f.hub.refuse("postern reload", "private.toml: it cannot be read")
	f.hub.sh("rm /etc/postern/hub.d/private.toml; postern reload")
	f.hub.write("/etc/postern/hub.d/typo.toml", "nonsense\n")
	f.hub.refuse("systemctl reload postern")
	f.hub.sh("postern status | grep 'line 1 of /etc/postern/hub.d/typo.toml'")
}
