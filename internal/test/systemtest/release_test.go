//go:build system && soak

package systemtest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// Each of these matches differences that are no loss, as lostFrom words them.
const (
	// passingTime is what changes with no upgrade too.
	passingTime = `\.(latency_us|last_seen|last_polled|last_heard|last_contact|lag|retry_at) was|\.backup\.(last|lacks_revocation) |` +
		`(checks.*\]\.time|\[\]\.(total|up)|targets\[.*\.revision) was`
	// wording is for people to read, and is free to change.
	wording = `\.reason was`
	// otherValue leaves only fields that are gone.
	otherValue = `, and is `
	// hubChanges is what CHANGELOG.md announces for the hub.
	hubChanges = `ls --json: \[app/reverted/KEY\].* was|json: \.revision was|postern_revision|` +
		`\[app/halted\]\.released was|/observed\]\.version is gone|dry-run.*secrets\[app/PASSWORD\]\.version was`
	// nodeChanges is the same for nodes.
	nodeChanges = `\.host\.version was`
)

func anyOf(patterns ...string) *regexp.Regexp { return regexp.MustCompile(strings.Join(patterns, "|")) }

// `make test-upgrade` runs this, and puts the release's packages in dist/release.
func TestUpgradeFromTheFirstRelease(t *testing.T) {
	f := newReleasedFleet(t)
	f.upgradeHub()
	f.useOldNodes()
	hubs := f.growToThree()
	f.upgradeNodes()
	f.finishWhatWasOpen()
	f.useNewFeatures(hubs)
	f.restoreOldBackup()
}

// record waits until the hub has heard both nodes, and has sent its alerts.
func (f *releasedFleet) record() record {
	f.awaitNodes()
	f.hub.eventually("grep 'check database is down' /var/log/alerts && grep listener/drifted /var/log/alerts")
	return ask(f.questions())
}

func (f *releasedFleet) awaitNodes() {
	f.t.Helper()
	f.hub.eventually("postern node poll listener && postern node ls | grep 'dialler .*online'")
	f.hub.eventually("postern checks run login && postern checks run port")
}

func (f *releasedFleet) upgradeHub() {
	results := ask(f.actions())
	before := f.record()
	f.secretsAtBackup = ask(f.aboutSecrets())
	f.auditHead = f.hub.sh("postern audit verify | grep -oE '[0-9a-f]{64}'")
	f.hub.sh("postern backup old.age; cp /var/log/alerts alerts-before; rm /var/backups/postern/latest")

	f.hub.follow("", "sudo apt install ./postern_*.deb")
	f.hubSays("unlocked")
	f.awaitNodes()
	f.expectKept(before, "the hub's upgrade", anyOf(passingTime, wording, hubChanges))
	f.hub.sh("postern audit verify --head " + f.auditHead)
	f.hub.expect("postern get app/reverted/KEY", "old")
	f.hub.refuse("runuser -u ci postern get app/PASSWORD")
	f.hub.expect("diff alerts-before /var/log/alerts || true", "")
	f.expectKept(results, "the hub's upgrade", anyOf(otherValue))
	f.hub.isHealthy()
}

// arrives changes a secret, and finds it on both nodes.
func (f *releasedFleet) arrives(value string) {
	f.t.Helper()
	f.set("app/PUSHED", value)
	f.dialler.expect("cat /srv/files/pushed", value)
	f.listener.expect("cat /srv/files/pushed", value)
}

func (f *releasedFleet) useOldNodes() {
	f.arrives("from the new hub")
	f.hub.eventually("postern backup verify /var/backups/postern/latest <recovery-key")
	f.upload("third certificate")
	f.hub.sh("postern approve dialler/held")
	f.dialler.eventually("grep new /srv/files/held")

	// It has missed new keys and an approval, which the old hub kept for it.
	f.worker.sh("systemctl start postern-node")
	f.worker.eventually("grep new /srv/files/signed")

	late := f.released("late", "postern-node")
	late.pipe(f.openInvite, "postern-node enroll")
	f.start(late, target("raw", "/srv/files/raw", "app/PASSWORD", ""))
	late.expect("postern-node wait raw; cat /srv/files/raw", "second")
	f.hub.sh("postern node revoke late")
	late.eventually("systemctl is-failed postern-node")
	late.powerOff()
}

func (f *releasedFleet) growToThree() []*machine {
	before := f.record()
	hubs := []*machine{f.hub}
	for _, name := range []string{"hub2", "hub3"} {
		m := f.machine(name)
		m.follow("", "sudo apt install ./postern_*.deb")
		m.pipe(f.hub.sh("tar -C /etc/postern -c hub.toml alerts-url | base64"), "useradd ci; base64 -d | tar -C /etc/postern -x")
		f.joinInstalled(m)
		hubs = append(hubs, m)
	}
	f.listener.setKey(nodeConfig, "hub_addresses", fmt.Sprintf("[%q, %q, %q]", hubs[0].v4, hubs[1].v4, hubs[2].v4))
	f.listener.sh("postern-node reload")
	f.hub.awaitHubs(1)
	f.hub.sh("postern hub transfer hub2")
	f.awaitNodes()
	// The listener has a new config, and a standby has no metrics of the fleet.
	f.expectKept(before, "growing to three hubs", anyOf(passingTime, `/node\.toml$|/profile\.json |:7642/metrics`))
	f.arrives("through a standby")
	return hubs
}

func (f *releasedFleet) upgradeNodes() {
	before := f.record()
	for _, m := range []*machine{f.dialler, f.listener, f.worker, f.revoked} {
		m.follow("", "sudo apt install ./postern-node_*.deb")
	}
	f.awaitContact(f.worker)
	f.awaitNodes()
	f.expectKept(before, "the nodes' upgrade", anyOf(passingTime, wording, nodeChanges))
	f.revoked.refuse("systemctl is-active postern-node")
	f.revoked.finds(f.listener, 7641, dropped)
	f.revoked.finds(f.listener, 80, dropped)
	f.revoked.finds(f.listener, 443, refused)
	f.arrives("to new nodes")
	f.worker.isHealthy()
}

func (f *releasedFleet) finishWhatWasOpen() {
	both := func(file, want string) {
		f.t.Helper()
		f.dialler.eventually("grep -x " + want + " /srv/files/" + file)
		f.listener.eventually("grep -x " + want + " /srv/files/" + file)
	}
	f.hub.sh("postern approve listener/held")
	both("held", "new")
	f.hub.refuse("postern approve dialler/denied", "denied")
	f.hub.sh("for name in reverted staged; do postern rollout abort app/$name; done")
	both("reverted", "old")
	both("staged", "old")
	f.listener.sh(`sed -i '/"-qvx", "new"/d' ` + nodeConfig + "; postern-node reload")
	f.hub.sh("postern node poll listener; postern rollout resume app/halted")
	both("halted", "new")
	f.set("app/FAILING", "mended")
	f.hub.eventually("grep resolved /var/log/alerts | grep listener/failing")
	f.hub.sh("postern retry dialler/drifted listener/drifted")
	both("drifted", "second")
	f.set("app/env/KEY", "three")
	f.dialler.appSees("KEY", "three")
	f.listener.expect("stat -c '%U:%G %a' /srv/files/inherited", "www-data:adm 640")
	f.upload("fourth certificate")
	f.hub.sh("echo newest | postern set app/SIGNED; postern approve pool-worker --key approver")
	f.worker.eventually("grep newest /srv/files/signed")
}

func (f *releasedFleet) useNewFeatures(hubs []*machine) {
	f.hub.expect("postern ls --exposed-to late --json | grep '\"name\"' | tr -d ' '", `"name":"app/PASSWORD",`)
	f.hub.sh(`postern set app/URL --template 'db://{{ secret "app/PASSWORD" }}'
		postern set app/GENERATED --keep-value --expires 1d --owner payments; postern ls --expiring 2d | grep payments`)
	f.hub.expect("postern run app/env -- printenv KEY", "three")

	f.dialler.write("/etc/postern/node.d/new.toml", loggedTarget("url", takes("app/URL"))+loggedTarget("token", takes("app/TOKEN"))+`
[[rotation]]
name = "keys"
add = ["sh", "-c", "touch /srv/keys/$(cat)"]
retire = ["sh", "-c", "rm -f /srv/keys/$(cat)"]
`)
	f.dialler.expect("postern-node reload; postern-node wait token; postern-node wait url; cat /srv/files/url", "db://second")
	for _, m := range hubs {
		m.write("/etc/postern/hub.d/rotation.toml", "[[rotation]]\ncheck = \"login\"\ncommands = \"keys\"\nkeep_old = \"0s\"\n")
		m.sh("postern reload")
	}
	f.hub.sh("postern rotate login --wait")
	f.dialler.sh("test -e /srv/keys/$(cat /srv/files/token); test ! -e /srv/keys/proven")

	// The upgraded nodes no longer depend on the hub of their enrolment.
	f.hub.powerOff()
	f.hub = hubs[2]
	f.dialler.reboot()
	f.dialler.appSees("KEY", "three")
	f.arrives("without the first hub")
	f.dialler.eventually("! systemctl list-units --failed | grep postern")
	f.hub = hubs[0]
	f.hub.boot()
	f.hub.awaitHubs(1)
	f.hub.sh("postern rm app/REMOVED --purge; postern audit verify --head " + f.auditHead)
}

func (f *releasedFleet) restoreOldBackup() {
	spare := f.machine("spare")
	spare.follow("", "sudo apt install ./postern_*.deb")
	spare.pipe(f.hub.sh("tar -c old.age -C /etc/postern alerts-url | base64"), "base64 -d | tar -x; mv alerts-url /etc/postern")
	spare.pipe(passphrase, "systemctl stop postern.socket postern; postern restore old.age; systemctl start postern")
	spare.pipe(passphrase, "postern unlock; postern confirm --yes")
	spare.sh("postern audit verify --head " + f.auditHead)
	f.expectKept(movedTo(spare, f.secretsAtBackup), "a restore", anyOf(hubChanges))
	spare.isHealthy()
}

func movedTo(m *machine, answers record) record {
	moved := record{}
	for q, answer := range answers {
		moved[question{m, q.script}] = answer
	}
	return moved
}

// One machine is hub and node here, so both are upgraded at once. Then someone puts the release back by mistake.
func TestUpgradeFromTheFirstReleaseByTarball(t *testing.T) {
	f := &fleet{network: newNetwork(t)}
	f.hub = f.machine("hub")
	m := f.hub
	const unpackRelease = "tar -C /usr/local -xzf /mnt/release/postern_*.tar.gz; "
	const restart = "systemctl daemon-reload; systemctl restart postern postern-node"
	m.sh(unpackRelease + `systemd-sysusers; systemctl daemon-reload; install -D -m 644 /usr/local/share/postern/hub.toml ` + hubConfig +
		"; systemctl enable --now postern; systemctl enable postern-node")
	f.initHub()
	m.pipe(passphrase, "umask 077; cat >phrase; mkdir -p /etc/credstore; echo http://localhost/alerts >/etc/credstore/alerts")
	m.setKey(hubConfig, "passphrase_file", `"/root/phrase"`)
	m.write(hubConfig, "[[webhook]]\nurl_credential = \"alerts\"\n")
	m.sh("systemctl restart postern")
	f.hubSays("unlocked")
	f.seed("app/KEY", "one")
	m.pipe(f.invite("hub"), "postern-node enroll")
	f.start(m, loggedTarget("cached", takes("app/KEY"))+loggedTarget("uncached", takes("app/KEY"), "cache = false")+"[vps]\nenable = true\n")
	m.sh("postern-node wait cached; postern-node wait uncached")
	before := m.sh(filesAndReloads)

	upgrade := func() {
		t.Helper()
		m.follow("", "sudo tar -C /usr/local -xzf postern_*.tar.gz")
		m.sh(restart)
		f.hubSays("unlocked")
		m.sh("postern-node wait cached; postern-node wait uncached; postern doctor; postern-node doctor")
		m.expect(filesAndReloads, before)
	}
	upgrade()

	m.refuse(unpackRelease + restart)
	m.eventually("journalctl -u postern | grep 'hub.db has format 2'")
	m.eventually("journalctl -u postern-node | grep 'upgrade'")
	upgrade()
	f.set("app/KEY", "two")
	m.reboot()
	f.hubSays("unlocked")
	f.set("app/KEY", "three")
	m.isHealthy()
}

// Here the vault no longer has what the files hold: it has pruned one version, and a restore has lost another.
// The hub has no boot key, and is still locked when the node is upgraded.
func TestUpgradeFromTheFirstReleaseKeepsWhatOnlyFilesHave(t *testing.T) {
	f := &releasedFleet{fleet: &fleet{network: newNetwork(t)}}
	f.hub = f.released("hub", "postern")
	f.hub.setKey(hubConfig, "keep_versions", "2")
	f.initHub()
	f.hub.sh("for name in PRUNED LOST KEPT; do echo first | postern set app/$name; done")
	node := f.released("node", "postern-node")
	node.pipe(f.invite("node"), "postern-node enroll")
	f.start(node, loggedTarget("pruned", takes("app/PRUNED"), "require_approval = true")+
		loggedTarget("lost", takes("app/LOST"))+loggedTarget("kept", takes("app/KEPT"), "cache = false"))
	f.hub.eventually("postern approve node/pruned")
	node.sh("for name in pruned lost kept; do postern-node wait $name; done")
	f.hub.sh("for value in second third fourth; do echo $value | postern set app/PRUNED; done; postern backup old.age")
	f.set("app/LOST", "after the backup")
	f.hub.pipe(passphrase, "systemctl stop postern.socket postern; mv /var/lib/postern lost; postern restore old.age; systemctl start postern")
	f.hub.pipe(passphrase, "postern unlock; postern confirm --yes")
	bothAreHeld := "postern approve >held; grep -q lost held && grep -q pruned held"
	f.hub.eventually(bothAreHeld)
	before := node.sh(filesAndReloads)

	f.hub.follow("", "sudo apt install ./postern_*.deb")
	f.hubSays("LOCKED")
	node.follow("", "sudo apt install ./postern-node_*.deb")
	f.hub.eventually("postern node ls | grep online")
	f.hub.pipe(passphrase, "postern unlock")
	f.hub.sh("echo other | postern set app/OTHER")
	node.sh("postern-node wait kept")
	f.hub.eventually(bothAreHeld)
	node.expect(filesAndReloads, before)

	node.sh("rm /srv/files/pruned /srv/files/lost; systemctl restart postern-node")
	node.eventually("grep -x first /srv/files/pruned && grep -x 'after the backup' /srv/files/lost")
	f.hub.sh("postern approve node/pruned")
	node.eventually("grep -x fourth /srv/files/pruned")
}
