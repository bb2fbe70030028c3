//go:build system && soak

package systemtest

import (
	"fmt"
	"strings"
	"testing"
)

// releasedFleet runs the packages of the first release, and uses all that their manual shows.
type releasedFleet struct {
	*fleet
	dialler, listener *machine
	// worker is unprivileged and takes only signed approvals. It is stopped when the hub's keys change, and stays so.
	worker *machine
	// revoked is the machine of a revoked node.
	revoked *machine
	// openInvite is a token that nobody has used yet.
	openInvite string
	// auditHead and secretsAtBackup are from just before the upgrade, when old.age was made.
	auditHead       string
	secretsAtBackup record
}

func newReleasedFleet(t *testing.T) *releasedFleet {
	f := &releasedFleet{fleet: &fleet{network: newNetwork(t)}}
	f.hub = f.released("hub", "postern")
	f.initHub()
	f.storeSecrets()
	f.enrolNodes()
	f.configureHub()
	f.troubleTargets()
	f.leaveRollouts()
	f.leaveApprovals()
	f.replaceKeys()
	f.openInvite = f.hub.sh("postern invite late --grant app --label role=late --ttl 1d")
	return f
}

func (f *releasedFleet) released(name, program string) *machine {
	m := f.machine(name)
	m.sh("apt install /mnt/release/" + program + "_*.deb")
	return m
}

func (f *releasedFleet) storeSecrets() {
	f.hub.sh(`
		for value in first second third; do echo $value | postern set app/PASSWORD; done
		postern rollback app/PASSWORD 2
		echo removed | postern set app/REMOVED; postern rm app/REMOVED
		echo purged | postern set app/PURGED; postern rm app/PURGED --purge
		postern set app/GENERATED --generate --length 64
		postern set app/EMPTY --allow-empty </dev/null
		echo before | postern set app/EDITED; EDITOR='sed -i s/before/after/' postern edit app/EDITED
		echo folder | postern set app/both; echo inside | postern set app/both/NAME
		printf '\0\377\r\n' >small; head -c 1048576 /dev/urandom >large
		postern set blobs/SMALL blobs/LARGE --file small --file large
		echo '{"db": {"port": 5432, "hosts": ["a", "b"]}}' | postern import app/json -
		printf 'text: |\n  two\n  lines\n' >in.yaml; postern import app/yaml in.yaml
		mkdir folder; echo one >folder/a.pem; cp small folder/b.der; postern import blobs/folder folder
		for name in reverted halted staged done; do echo old | postern set app/$name/KEY; done
		for name in FAILING PUSHED HELD DENIED SIGNED TOKEN; do echo old | postern set app/$name; done`)
	f.hub.pipe("KEY=one\nQUOTED='a \"b\" $c `d` \\e #f'\nexport UNICODE=\"pâté\"\n", "postern import app/env -")
}

// loggedTarget is a target in /srv/files whose reloads add its name to /var/log/reloads.
func loggedTarget(name string, keys ...string) string {
	return fmt.Sprintf("\n[[target]]\nname = %q\npath = \"/srv/files/%[1]s\"\nreload = [\"sh\", \"-c\", \"echo %[1]s >>/var/log/reloads\"]\n%s\n",
		name, strings.Join(keys, "\n"))
}

func takes(secret string) string { return fmt.Sprintf("secrets = [%q]", secret) }

// rejecting fails a target whose value is the given one.
func rejecting(value string) string {
	return fmt.Sprintf(`validate = ["grep", "-qvx", %q, "{file}"]`, value)
}

// everyTarget has a target of each format and each option.
func everyTarget() string {
	const password, guarded = `secrets = ["app/PASSWORD"]`, "require_approval = true"
	targets := appTarget +
		loggedTarget("raw", password) +
		loggedTarget("pushed", takes("app/PUSHED")) +
		loggedTarget("empty", takes("app/EMPTY")) +
		loggedTarget("binary", takes("blobs/SMALL")) +
		loggedTarget("large", takes("blobs/LARGE")) +
		loggedTarget("folder", takes("blobs/folder/*"), `format = "directory"`, `owner = "www-data"`) +
		loggedTarget("template", `template = 'db://{{ secret "app/env/QUOTED" | url }} {{ secrets "app/json/db/*" | yaml }}'`) +
		loggedTarget("template-file", `template_file = "app.tmpl"`) +
		loggedTarget("owned", password, `owner = "www-data"`, `group = "adm"`, `mode = "0440"`) +
		loggedTarget("inherited", password) +
		loggedTarget("uncached", password, "cache = false") +
		loggedTarget("uncached-folder", takes("blobs/folder/*"), `format = "directory"`, "cache = false") +
		loggedTarget("observed", password, "observe = true") +
		loggedTarget("drifted", password) +
		loggedTarget("repaired", password, `on_drift = "repair"`) +
		loggedTarget("blocked", takes("app/MISSING")) +
		loggedTarget("failing", takes("app/FAILING"), rejecting("bad")) +
		loggedTarget("reverted", takes("app/reverted/KEY"), rejecting("bad")) +
		loggedTarget("staged", takes("app/staged/KEY")) +
		loggedTarget("done", takes("app/done/KEY")) +
		loggedTarget("approved", password, guarded, "cache = false") +
		loggedTarget("held", takes("app/HELD"), guarded) +
		loggedTarget("denied", takes("app/DENIED"), guarded)
	for _, format := range []string{"systemd", "sh", "compose", "docker", "json"} {
		targets += loggedTarget(format, takes("app/env/*"), fmt.Sprintf("format = %q", format))
	}
	return targets
}

const (
	siteTarget = `
[[target]]
name = "site"
path = "/srv/files/site"
secrets = ["site/*"]
format = "directory"
validate = ["nginx", "-t"]
reload_units = ["nginx.service"]
`
	sourceTarget = `
[[target]]
name = "cert"
path = "/srv/issued/cert.pem"
source = "site/cert.pem"
`
	// loginSite accepts a key while there is a file of its name.
	loginSite = "server { listen 127.0.0.1:8099; if (-f /srv/keys/$http_key) { return 200; } return 401; }\n"
)

func (f *releasedFleet) enrolNodes() {
	const grants = " --grant app --grant blobs --grant site --label role=web"
	f.dialler, f.listener = f.released("dialler", "postern-node"), f.released("listener", "postern-node")
	f.dialler.pipe(f.hub.sh("postern invite dialler"+grants), "postern-node enroll")
	request := f.listener.pipe(f.hub.sh("postern invite listener --adopt"+grants),
		fmt.Sprintf("postern-node enroll --advertise https://%s:7641 --hub-address %s", f.listener.v4, f.hub.v4))
	f.hub.pipe(request, "postern node adopt")

	for m, own := range map[*machine]string{
		f.dialler:  loggedTarget("halted", takes("app/halted/KEY")) + siteTarget,
		f.listener: loggedTarget("halted", takes("app/halted/KEY"), rejecting("new")) + sourceTarget + vpsProfile,
	} {
		m.write("/etc/systemd/system/app.service", appUnit)
		m.write("/etc/postern/app.tmpl", "{{ range $key, $value := secrets \"app/env/*\" }}{{ $key }} = {{ toml $value }}\r\n{{ end }}")
		m.write("/etc/nginx/conf.d/login.conf", loginSite)
		m.write("/srv/issued/cert.pem", "first certificate\n")
		m.write("/srv/files/observed", "another tool's")
		m.write("/srv/files/inherited", "from before Postern")
		m.write("/srv/keys/old", "")
		m.sh("chown www-data:adm /srv/files/inherited; chmod 640 /srv/files/inherited; systemctl daemon-reload; systemctl reload nginx")
		m.setKey(nodeConfig, "allow_checks", `["localhost"]`)
		f.start(m, everyTarget()+own)
		m.sh("systemctl enable --now app")
	}

	f.worker = f.released("worker", "postern-node")
	f.worker.pipe(f.hub.sh("postern invite pool --count 2 --grant app"), "postern-node enroll")
	f.worker.setKey(nodeConfig, "profile", `"unprivileged"`)
	f.worker.setKey(nodeConfig, "approvers", fmt.Sprintf("[%q]", f.hub.sh("ssh-keygen -q -t ed25519 -N '' -f approver; cat approver.pub")))
	f.start(f.worker, target("signed", "/srv/files/signed", "app/SIGNED", ""))

	f.revoked = f.released("revoked", "postern-node")
	f.revoked.pipe(f.invite("revoked"), "postern-node enroll")
	f.start(f.revoked, target("token", "/srv/files/token", "app/TOKEN", ""))
	f.revoked.sh("postern-node wait token")
	f.hub.sh("postern node revoke revoked; postern node label dialler zone=a; postern node grant dialler extra")
	f.revoked.eventually("systemctl is-failed postern-node")
}

// receiverSite logs what is posted to it. nginx reads a request's body only to pass it on.
const receiverSite = `log_format body escape=none '$request_body';
server { listen 8098; location /alerts { access_log /var/log/alerts body; proxy_pass http://127.0.0.1:8098/taken; } location / { return 200; } }
`

const releasedRules = `
[[webhook]]
url_file = "/etc/postern/alerts-url"

[[access]]
user = "ci"
verbs = ["ls", "get", "set", "audit"]
prefixes = ["app/env"]

[[upload]]
from = ["listener"]
prefixes = ["site"]
follow = true

[[check]]
name = "login"
kind = "http"
url = "http://127.0.0.1:8099/"
auth = "header"
header = "Key"
secret = "app/TOKEN"
from = ["dialler"]

[[check]]
name = "port"
kind = "tcp"
address = "127.0.0.1:80"
from = ["role=web"]
each = true

[[check]]
name = "database"
kind = "postgres"
address = "127.0.0.1:5432"
user = "app"
secret = "app/GENERATED"
from = ["dialler"]
alert_after = 1

[[rollout]]
prefix = "app/reverted"

[[rollout]]
prefix = "app/halted"
on_failure = "halt"

[[rollout]]
prefix = "app/staged"
soak = "1000h"

[[rollout]]
prefix = "app/done"
checks = ["port"]
`

func (f *releasedFleet) configureHub() {
	hub := f.hub
	hub.write("/etc/nginx/conf.d/receiver.conf", receiverSite)
	hub.sh(fmt.Sprintf("systemctl reload nginx; useradd ci; umask 077; echo http://%s:8098/alerts >/etc/postern/alerts-url", hub.v4))
	hub.setKey(hubConfig, "heartbeat_url", fmt.Sprintf(`"http://%s:8098/heartbeat"`, hub.v4))
	hub.setKey(hubConfig, "metrics_listen", `"127.0.0.1:7642"`)
	hub.setKey(hubConfig, "alert_silent_after", `"1h"`)
	hub.setKey(hubConfig, "writable_paths", `["/var/backups/postern"]`)
	hub.setKey(hubConfig, "backup_command", `["sh", "-c", "cd /var/backups/postern && cat >new && mv new latest"]`)
	hub.write(hubConfig, releasedRules)
	hub.pipe(passphrase, "postern boot-key; systemctl restart postern")
	f.hubSays("unlocked")
	f.awaitContact(f.dialler)
	f.awaitContact(f.listener)

	hub.sh("postern pull listener/cert")
	f.upload("second certificate")
	hub.sh("echo two | runuser -u ci -- postern set app/env/KEY --wait")
	hub.refuse("runuser -u ci postern get app/PASSWORD")
	hub.eventually("postern checks run login && postern checks run port")
	hub.sh("postern checks mute port --for 100h")
	f.dialler.sh("touch /srv/keys/proven")
	hub.sh("echo proven | postern set app/TOKEN --verify")
}

// upload changes the file that the hub follows, and waits until the other node has it.
func (f *releasedFleet) upload(content string) {
	f.t.Helper()
	f.listener.pipe(content, "cat >/srv/issued/cert.pem")
	f.dialler.await("the upload", func() (string, bool) {
		_, _ = f.hub.try("postern node poll listener")
		got, _ := f.dialler.try("cat /srv/files/site/cert.pem")
		return got, got == content
	})
}

func (f *releasedFleet) troubleTargets() {
	f.hub.refuse("echo bad | postern set app/FAILING --wait", "failed")
	for _, m := range []*machine{f.dialler, f.listener} {
		m.sh("echo by hand | tee /srv/files/drifted /srv/files/repaired")
		m.eventually("grep second /srv/files/repaired && postern-node status | grep 'drifted  *drifted'")
	}
}

func (f *releasedFleet) leaveRollouts() {
	f.set("app/done/KEY", "new")
	f.hub.refuse("echo bad | postern set app/reverted/KEY --wait", "halted")
	f.hub.refuse("echo new | postern set app/halted/KEY --wait", "halted")
	f.seed("app/staged/KEY", "new")
	f.dialler.eventually("grep new /srv/files/staged")
}

func (f *releasedFleet) leaveApprovals() {
	f.hub.sh("postern approve dialler listener; postern approve pool-worker --key approver")
	f.worker.sh("postern-node wait signed")
	for _, m := range []*machine{f.dialler, f.listener} {
		m.sh("for name in approved held denied; do postern-node wait $name; done")
	}
	f.hub.sh("for name in HELD DENIED SIGNED; do echo new | postern set app/$name; done; postern deny dialler/denied listener/denied")
}

func (f *releasedFleet) replaceKeys() {
	f.hub.sh("postern node rotate --all")
	f.worker.sh("systemctl stop postern-node")
	f.hub.sh("for key in certificate transport-key approval-key; do postern rotate $key; done")
	f.hub.pipe(passphrase, "cat >phrase; postern rotate recovery-key <phrase >recovery-key; postern boot-key <phrase")
	f.hub.sh("postern approve pool-worker --key approver --ttl 1d")
	f.set("app/PUSHED", "with new keys")
}
