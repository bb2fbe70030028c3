//go:build system

package systemtest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"postern/internal/api"
)

// join makes a new machine a member, as docs/hubs.md says.
func (f *fleet) join(name string) *machine {
	m := f.machine(name)
	m.follow("", "sudo apt install ./postern_*.deb")
	f.joinInstalled(m)
	return m
}

func (f *fleet) joinInstalled(m *machine) {
	m.setKey(hubConfig, "url", fmt.Sprintf(`"https://%s:7640"`, m.v4))
	m.sh("systemctl restart postern")
	m.followPage("hubs.md", f.hub.sh("sudo postern hub invite "+m.name), "sudo postern hub join")
	m.followPage("hubs.md", passphrase, "sudo postern unlock")
	m.followPage("hubs.md", passphrase, "sudo postern boot-key")
}

// awaitHubs waits until what m says of the members is as wanted, and returns the active one's name.
func (m *machine) awaitHubs(mayFail int) (active string) {
	m.t.Helper()
	m.await(fmt.Sprintf("%d hubs may fail", mayFail), func() (string, bool) {
		var hubs api.Hubs
		output, _ := m.try("postern hub ls --json")
		err := json.Unmarshal([]byte(output), &hubs)
		active = hubs.Active
		return output, err == nil && active != "" && hubs.MayFail == mayFail
	})
	return active
}

// keepSetting stores new values on m until the returned function is called, which fails if any was not stored.
func (m *machine) keepSetting() (check func()) {
	m.sh(`(for _ in {1..2000}; do [ -e stop ] && break; postern set other/` + m.name + ` --generate >>stored 2>>errors || echo "exit $?" >>errors; sleep 0.1; done
		touch stopped) >/dev/null 2>&1 &`)
	return func() {
		m.t.Helper()
		m.eventually("touch stop; test -e stopped")
		m.expect("cat errors", "")
		// Each command made one version: none was lost, and none acted twice.
		m.sh(`test -s stored; postern history other/` + m.name + ` --json | grep -E "\"version\": $(wc -l <stored),"; tail -n 1 stored | grep "version $(wc -l <stored)$"`)
	}
}

func TestThreeHubsAreRebootedAndUpgradedInTurn(t *testing.T) {
	f := newFleet(t)
	first := f.hub
	f.seed("app/KEY", "before")
	key := target("key", "/etc/app/key", "app/KEY", "")
	dialler, listener := f.dialler("dialler", key+vpsProfile), f.listener("listener", key+vpsProfile)
	first.follow(passphrase, "sudo postern boot-key")
	hubs := []*machine{first, f.join("hub2"), f.join("hub3")}

	first.eventually("postern doctor | grep 'hub hub3 is not in the hub_addresses of listener'")
	listener.setKey(nodeConfig, "hub_addresses", fmt.Sprintf("[%q, %q, %q]", hubs[0].v4, hubs[1].v4, hubs[2].v4))
	listener.sh("postern-node reload")
	f.awaitContact(listener)

	arrives := func(value string) {
		t.Helper()
		f.set("app/KEY", value)
		dialler.expect("cat /etc/app/key", value)
		listener.expect("cat /etc/app/key", value)
	}
	// Each is the active one when it goes, and the value is set while it is off.
	for i, m := range hubs {
		f.hub = hubs[(i+1)%len(hubs)]
		if f.hub.awaitHubs(1) != m.name {
			f.hub.sh("postern hub transfer " + m.name)
		}
		m.powerOff()
		arrives("without " + m.name)
		if i == 0 {
			dialler.sh("systemctl restart postern-node") // it must have kept the addresses that it learnt
			f.awaitContact(dialler)
		}
		m.boot()
		m.eventually("systemctl show --value -p StatusText postern | grep -i standby | grep unlocked")
	}

	// A crash differs from that of a bare process: systemd keeps the port open, and nothing answers on it.
	active := first.awaitHubs(1)
	crashed := slices.IndexFunc(hubs, func(m *machine) bool { return m.name == active })
	f.hub = hubs[(crashed+1)%len(hubs)]
	hubs[crashed].sh("systemctl kill --signal=KILL postern")
	killed := time.Now()
	arrives("after a crash")
	t.Logf("from kill -9 to both files: %s", time.Since(killed))
	hubs[crashed].awaitHubs(1)

	var checks []func()
	for _, m := range hubs {
		checks = append(checks, m.keepSetting())
	}
	upgraded := map[*machine]bool{}
	for range hubs {
		// The active one goes first wherever it can, since that is the harder case.
		active := first.awaitHubs(1)
		waiting := slices.DeleteFunc(slices.Clone(hubs), func(m *machine) bool { return upgraded[m] })
		m := waiting[max(0, slices.IndexFunc(waiting, func(m *machine) bool { return m.name == active }))]
		pid := m.property("postern", "MainPID")
		m.sh("dpkg -i postern_*.deb; systemctl is-active postern; test $(systemctl show --value -p MainPID postern) != " + pid)
		upgraded[m] = true
		m.awaitHubs(1)
	}
	for _, check := range checks {
		check()
	}
	arrives("after")
	for _, m := range hubs {
		m.eventually("postern doctor")
		m.isHealthy()
		if log := m.sh("journalctl -u postern.service -o cat"); regexp.MustCompile(`Failed with result '(exit-code|timeout|watchdog)`).MatchString(log) {
			t.Errorf("%s did not stop cleanly:\n%s", m.name, log)
		}
	}

	// Without a majority a member still starts, unlocks and answers.
	hubs[1].powerOff()
	hubs[2].powerOff()
	first.sh("systemctl restart postern")
	first.eventually("systemctl show --value -p StatusText postern | grep -i 'no majority'")
	first.refuse("postern doctor", "no hub is active", "ok       vault")
}
