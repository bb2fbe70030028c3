//go:build system

package systemtest

import "testing"

func TestCommandsSayWhyTheHubCannotStart(t *testing.T) {
	f := newFleet(t)
	hub := f.hub
	hub.pipe(passphrase, "postern boot-key; useradd admin -G postern-admin")
	hub.sh(`ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; cp .ssh/id_ed25519.pub .ssh/authorized_keys
		echo 'StrictHostKeyChecking no' >.ssh/config; systemctl start ssh; cp ` + hubConfig + " good")

	hub.refuse("touch /var/lib/postern/restoring; systemctl restart postern")
	hub.sh(`try() { name=$1; shift; ! "$@" </dev/null >$name.said 2>&1 || rm $name.said; }
		try status postern status & try unlock postern unlock & try doctor postern doctor &
		try set postern set app/LATE --generate & try admin runuser -u admin postern ls &
		try remote postern --host ssh://localhost status & wait`)
	hub.expect(`grep -l 'the hub cannot start.*was cut short' *.said | wc -l`, "6")
	hub.write(hubConfig, "log_levle = 1\n")
	hub.refuse("rm /var/lib/postern/restoring; postern status", "the hub cannot start", `did you mean "log_level"`)

	// A slow start is waited for, and the call that failed is not carried out after all.
	const dropIn = "/etc/systemd/system/postern.service.d/test.conf"
	hub.write(dropIn, "[Service]\nExecStartPre=/bin/sleep 7\n")
	// A try that began with the bad config has got no boot key, so it is ended.
	hub.sh("systemctl daemon-reload; cp good " + hubConfig + "; systemctl stop postern || true; systemctl reset-failed postern")
	hub.sh("postern status 2>said | grep unlocked; grep 'Waiting for the hub' said")
	hub.refuse("postern get app/LATE", "not set")

	// Neither of these failures is one that the hub itself can report.
	hub.write(dropIn, "ExecStartPre=\nExecStart=\nExecStart=/usr/bin/absent\n")
	hub.refuse("systemctl daemon-reload; systemctl restart postern")
	hub.refuse("postern status", "the hub cannot start", "/usr/bin/absent")
	hub.write(dropIn, "[Unit]\nRequires=broken.service\nAfter=broken.service\n")
	hub.write("/etc/systemd/system/broken.service", "[Service]\nType=oneshot\nExecStart=/bin/false\n")
	hub.sh("systemctl stop postern.socket postern; systemctl daemon-reload; systemctl start postern.socket")
	hub.refuse("postern status", "the hub cannot start", "Dependency failed")
}

func TestHubStartsWithoutTheFilesThatItsConfigNames(t *testing.T) {
	f := newFleet(t)
	hub := f.hub
	hub.write("/etc/systemd/system/srv-dead.mount", "[Mount]\nWhat=/nowhere\nWhere=/srv/dead\nType=ext4\n")
	hub.sh("mkdir /etc/postern/folder; install -m 600 /dev/null /etc/postern/ca")
	hub.setKey(hubConfig, "passphrase_file", `"/srv/dead/passphrase"`)
	hub.setKey(hubConfig, "writable_paths", `["/srv/dead/backups"]`)
	hub.setKey(hubConfig, "heartbeat_url_file", `"/etc/postern/folder"`)
	hub.write(hubConfig, "[[webhook]]\nname = 'a'\nurl_file = 'url'\n[[webhook]]\nname = 'b'\nurl_credential = 'alerts'\nca_file = 'ca'\n")
	named := []string{"/srv/dead/passphrase", "/etc/postern/folder", "/etc/postern/url", "/etc/credstore/alerts", "/etc/postern/ca: permission denied"}
	hub.refuse("postern check-config", named...)
	hub.sh("systemctl daemon-reload; systemctl restart postern")
	hub.refuse("postern status; false", named...)
	hub.refuse("postern doctor", named...)
	hub.refuse("ls /srv/dead/backups", "No such file")

	hub.sh("umask 077; echo http://localhost/first >/etc/postern/url; systemctl restart postern")
	hub.eventually("grep 'POST /first' /var/log/nginx/access.log")
	hub.sh("echo http://localhost/second >/etc/postern/url")
	hub.setKey(hubConfig, "admin_socket", `"/run/postern/other.sock"`)
	hub.refuse("systemctl reload postern") // for the files that are still missing
	hub.sh(`postern status | grep 'admin_socket, url_file of webhook "a" needs a restart'`)
}

func TestNodeCommandsSayWhyTheNodeCannotStart(t *testing.T) {
	f := newFleet(t)
	m := f.hub
	m.follow("", "sudo apt install ./postern-node_*.deb")
	m.pipe(f.invite("hub"), "postern-node enroll")
	m.sh("chmod 644 /var/lib/postern-node/identity/identity.json")
	m.refuse("systemctl start postern-node")
	for _, command := range []string{"status", "reload", "doctor"} {
		m.refuse("postern-node "+command, "postern-node.service has failed", "identity.json")
	}
}
