//go:build system

package systemtest

import (
	"fmt"
	"strings"
	"testing"
)

func site(body string) string {
	return fmt.Sprintf("server { listen 81; location / { return 200 %q; } }\n", body)
}

func TestNginxIsReloadedAndRolledBack(t *testing.T) {
	f := newFleet(t)
	f.seed("app/SITE", site("one"))
	web := f.listener("web", target("site", "/etc/nginx/conf.d/site.conf", "app/SITE", `validate = ["nginx", "-t"]`+"\n"+`reload_units = ["nginx"]`))
	web.eventually("curl -s localhost:81 | grep -x one")
	master := web.property("nginx", "MainPID")

	f.set("app/SITE", site("two"))
	web.eventually("curl -s localhost:81 | grep -x two")
	f.hub.refuse("echo 'nonsense;' | postern set app/SITE --wait", "validate nginx failed: exit status 1")
	web.expect("cat /etc/nginx/conf.d/site.conf", strings.TrimSpace(site("two")))
	web.sh(`postern-node status | grep 'unknown directive "nonsense"'`)

	// Without validate, the failure is that of systemd's reload job.
	f.set("app/SITE", site("two"))
	web.sh("sed -i /^validate/d " + nodeConfig + "; systemctl reload postern-node")
	f.hub.refuse("echo 'rubbish;' | postern set app/SITE --wait", "reload of nginx.service failed")
	web.expect("cat /etc/nginx/conf.d/site.conf", strings.TrimSpace(site("two")))
	web.expect("curl -s localhost:81", "two")
	web.expect("systemctl show --value -p MainPID nginx", master)
	web.isHealthy()
}

const appUnit = `[Unit]
Requires=postern-ready@app-env.service
After=postern-ready@app-env.service
[Service]
EnvironmentFile=/run/app/env
ExecStart=/bin/sleep infinity
[Install]
WantedBy=multi-user.target
`

const appTarget = `
[[target]]
name = "app-env"
path = "/run/app/env"
secrets = ["app/env/*"]
format = "systemd"
restart_units = ["app"]
`

// appSees waits until the running app has a value in its environment.
func (m *machine) appSees(key, value string) {
	m.t.Helper()
	m.await("the app to see "+key, func() (string, bool) {
		environment, _ := m.try("cat /proc/$(systemctl show --value -p MainPID app)/environ")
		return environment, strings.Contains("\x00"+environment, "\x00"+key+"="+value+"\x00")
	})
}

func TestServiceWaitsForItsFileAndReadsAwkwardValues(t *testing.T) {
	f := newFleet(t)
	node := f.dialler("node", appTarget)
	node.write("/etc/systemd/system/app.service", appUnit)
	node.sh("systemctl daemon-reload; systemctl start --no-block app")
	node.eventually("systemctl is-active postern-ready@app-env | grep -x activating")
	node.expect("systemctl show --value -p MainPID app", "0")

	for i, value := range []string{`it's "$HOME" \n \ %h` + "`id`", " two\nlines # ü\t\\"} {
		key := fmt.Sprint("VALUE_", i)
		f.set("app/env/"+key, value)
		node.appSees(key, value)
	}

	// A service that has failed is started, and one that was stopped is not.
	node.sh("systemctl kill --signal=KILL app")
	node.eventually("systemctl is-failed app")
	f.set("app/env/STATE", "failed")
	node.appSees("STATE", "failed")
	node.sh("systemctl stop app")
	f.set("app/env/STATE", "stopped")
	node.refuse("systemctl is-active app", "inactive")
	node.isHealthy()
}

func TestHooksHaveAnOrdinaryMachine(t *testing.T) {
	f := newFleet(t)
	f.seed("app/KEY", "one")
	node := f.dialler("node", "")
	node.write("/etc/nginx/conf.d/socket.conf", "server { listen unix:/run/engine.sock; location / { return 200 engine; } }")
	node.write("/root/.engine/config", "settings")
	node.write("/root/deploy", fmt.Sprintf(`#!/bin/sh -e
echo "$(cat ~/.engine/config) $(curl -s --unix-socket /run/engine.sock http://engine/) $(curl -sk -w '%%{http_code}' https://%s:7640/) $1" >~/deployed
case $(cat /etc/app/key) in slow) sleep 8 ;; hung) sleep 1234 & sleep 1234 ;; esac
`, f.hub.v4))
	node.write(nodeConfig, target("key", "/etc/app/key", "app/KEY", `reload = ["/root/deploy", "${HOME} $USER %h \"a b\""]`))
	node.write("/etc/systemd/system/postern-node.service.d/watchdog.conf", "[Service]\nWatchdogSec=3s\n")
	node.sh("chmod +x deploy; systemctl reload nginx; systemctl daemon-reload; systemctl reload postern-node")
	node.eventually("test -s deployed")
	node.expect("cat deployed", `settings engine 401 ${HOME} $USER %h "a b"`)

	// The watchdog outwaits a hook that is within its time.
	f.set("app/KEY", "slow")
	node.expect("systemctl show --value -p NRestarts postern-node", "0")

	node.write(nodeConfig, `hook_timeout = "2s"`)
	f.set("app/KEY", "quick")
	node.sh("systemctl reload postern-node")
	f.hub.refuse("echo hung | postern set app/KEY --wait", "longer than hook_timeout")
	f.set("app/KEY", "quick again")
	node.eventually("! pgrep -fx 'sleep 1234'")
	node.isHealthy()

	node.sh("kill -STOP $(systemctl show --value -p MainPID postern-node)")
	node.eventually("journalctl -u postern-node | grep 'Watchdog timeout'")
}

func TestSandboxFollowsTheTargets(t *testing.T) {
	f := newFleet(t)
	f.seed("app/KEY", "one")
	node := f.dialler("node", "")
	node.sh("mkdir -p /etc/certs/{live,archive}; ln -s ../archive/key /etc/certs/live/key")
	paths := []string{`/srv/a b/100%h "q" \x/$key`, "/home/app/key", "/tmp/app/key", "/run/app/key", "/etc/certs/live/key"}
	for i, path := range paths {
		node.write(nodeConfig, target(fmt.Sprint("t", i), path, "app/KEY", `owner = "www-data"`))
	}
	node.sh("systemctl reload postern-node")
	f.awaitContact(node)
	// The node stands still meanwhile, or it could put the file back before its folder is gone.
	node.sh("postern-node wait t3; pid=$(systemctl show --value -p MainPID postern-node); kill -STOP $pid; rm -r /run/app; kill -CONT $pid")
	f.set("app/KEY", "two")
	for _, path := range paths {
		node.expect(fmt.Sprintf("stat -L -c '%%U %%a' '%s'; cat '%[1]s'", path), "www-data 600\ntwo")
	}
	inside := "nsenter -m -t $(systemctl show --value -p MainPID postern-node) "
	node.refuse(inside+"touch /etc/other", "Read-only file system")
	node.expect("stat -c %a /var/lib/postern-node; find /var/lib/postern-node -perm /077", "700")
	node.sh("grep -E '^Max core file size +0 +0' /proc/$(systemctl show --value -p MainPID postern-node)/limits")

	// A bad edit changes nothing that runs, whoever has systemd reload.
	pid := node.property("postern-node", "MainPID")
	node.write(nodeConfig, "nonsense")
	node.refuse("systemctl reload postern-node")
	node.sh("systemctl daemon-reload; systemctl start postern-node")
	f.set("app/KEY", "three")
	node.expect("systemctl show --value -p MainPID postern-node", pid)
	node.isHealthy()
}

func TestUnprivilegedProfile(t *testing.T) {
	f := newFleet(t)
	f.seed("app/KEY", "one")
	node := f.installed("node")
	node.write(nodeConfig, `profile = "unprivileged"`+"\n"+`groups = ["www-data"]`+target("key", "/srv/app/key", "app/KEY", `group = "www-data"`))
	node.write(nodeConfig, target("inner", "/dev/shm/app/inner/key", "app/KEY", "")+target("outer", "/dev/shm/app/key", "app/KEY", ""))
	node.pipe(f.invite("node"), "postern-node enroll --token-file -")
	f.start(node, "")
	node.sh("postern-node wait inner --timeout 20s; postern-node wait outer --timeout 20s")
	node.expect("systemctl stop postern-node; cat /dev/shm/app/{,inner/}key", "oneone")
	f.start(node, "")
	node.sh("systemctl start postern-ready@key")
	node.expect("stat -c '%U %G' /srv/app/key; ps -o user:20= -C postern-node", "postern-node www-data\npostern-node")
	node.sh("postern-node doctor")

	node.setKey(nodeConfig, "groups", `["www-dta"]`)
	node.refuse("postern-node reload", `no group "www-dta"`)
	node.refuse("postern-node doctor", `no group "www-dta"`, "ok       service")
	node.setKey(nodeConfig, "groups", `["www-data"]`)

	node.write(nodeConfig, target("other", "/etc/nginx/key", "app/KEY", ""))
	node.refuse("postern-node doctor", "cannot write in /etc/nginx", "has changed since the last start of postern-node.service")

	// A change of profile takes the state along, either way.
	node.setKey(nodeConfig, "profile", `"default"`)
	node.sh("systemctl reload postern-node; postern-node wait other")
	node.setKey(nodeConfig, "profile", `"unprivileged"`)
	node.sh("postern-node reload; systemctl stop postern-node")
	node.pipe(f.hub.sh("postern invite node --replace"), "postern-node enroll --token-file -")
	f.start(node, "")
	node.isHealthy()
}
