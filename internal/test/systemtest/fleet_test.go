//go:build system

package systemtest

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const (
	passphrase = "correct horse battery"
	hubConfig  = "/etc/postern/hub.toml"
	nodeConfig = "/etc/postern/node.toml"
)

// follow runs a command that the manual gives, word for word.
func (m *machine) follow(input, command string) {
	m.t.Helper()
	m.followPage("install.md", input, command)
}

func (m *machine) followPage(page, input, command string) {
	m.t.Helper()
	manual, err := os.ReadFile("../../../docs/" + page)
	m.must(err)
	if !strings.Contains(string(manual), "\n"+command+"\n") && !strings.Contains(string(manual), "\n"+command+"  ") {
		m.t.Fatalf("docs/%s does not say: %s", page, command)
	}
	m.pipe(input, command)
}

// fleet is a hub with a vault, and its network.
type fleet struct {
	*network
	hub *machine
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{network: newNetwork(t)}
	f.hub = f.machine("hub")
	f.hub.follow("", "sudo apt install ./postern_*.deb")
	f.initHub()
	return f
}

func (f *fleet) initHub() {
	f.hub.sh(fmt.Sprintf(`sed -i 's|^# url = .*|url = "https://%s:7640"|' %s`, f.hub.v4, hubConfig))
	f.hub.follow("", "sudo postern reload")
	f.hub.follow(passphrase, "sudo postern init")
}

func (f *fleet) invite(name string) string {
	return f.hub.sh("postern invite " + name + " --grant app")
}

// seed stores a value that no target has asked for yet.
func (f *fleet) seed(name, value string) {
	f.t.Helper()
	f.hub.pipe(value, "cat >value; postern set --file value "+name)
}

// set stores a value, and waits until every target has it.
func (f *fleet) set(name, value string) {
	f.t.Helper()
	f.hub.pipe(value, "cat >value; postern set --wait --timeout 80s --file value "+name)
}

func (f *fleet) installed(name string) *machine {
	m := f.machine(name)
	m.follow("", "sudo apt install ./postern-node_*.deb")
	return m
}

// dialler is a running node, with more added to the config that enroll wrote.
func (f *fleet) dialler(name, more string) *machine {
	m := f.installed(name)
	m.follow(f.invite(name), "sudo postern-node enroll")
	f.start(m, more)
	return m
}

func (f *fleet) listener(name, more string) *machine {
	m := f.installed(name)
	m.pipe(f.invite(name), fmt.Sprintf("sudo postern-node enroll --token-file - --listen :7641 --advertise https://%s:7641 --hub-address %s,%s", m.v4, f.hub.v4, f.hub.v6))
	f.start(m, more)
	return m
}

func (f *fleet) start(m *machine, more string) {
	f.t.Helper()
	m.write(nodeConfig, more)
	m.follow("", "sudo systemctl start postern-node")
	f.awaitContact(m)
}

// awaitContact waits until the hub has heard from the node's present process.
func (f *fleet) awaitContact(m *machine) {
	f.t.Helper()
	m.await("contact with the hub", func() (string, bool) {
		_, _ = f.hub.try("postern node poll " + m.name) // only a listening node can be
		status, _ := m.try("postern-node status")
		return status, strings.Contains(status, "in touch with the hub")
	})
}

// target is a [[target]] that holds one secret as it is.
func target(name, path, secret, more string) string {
	return fmt.Sprintf("\n[[target]]\nname = %q\npath = %q\nsecrets = [%q]\nformat = \"raw\"\n%s\n", name, path, secret, more)
}

// setKey sets a key at the top of a config.
func (m *machine) setKey(config, key, value string) {
	m.t.Helper()
	m.pipe(key+" = "+value+"\n", fmt.Sprintf("{ cat; sed '0,/^%s = /{//d}' %s; } >edited; cat edited >%[2]s", key, config))
}

// The ways in which an attempt on a TLS port ends.
const (
	dropped  = "dropped"  // no TCP handshake
	refused  = "refused"  // nothing listens
	closed   = "closed"   // by the listener, before TLS
	answered = "answered" // in HTTP
)

func (m *machine) knock(address string, port int, options ...string) string {
	if strings.Contains(address, ":") {
		address = "[" + address + "]"
	}
	curl := strings.Join(append([]string{"curl"}, options...), " ")
	output, _ := m.try(curl + fmt.Sprintf(` -sk --connect-timeout 1 -m 20 -o /dev/null -w '%%{exitcode} %%{time_connect}' https://%s:%d/`, address, port))
	switch {
	case output == "28 0.000000":
		return dropped
	case strings.HasPrefix(output, "7 "):
		return refused
	case strings.HasPrefix(output, "35 "), strings.HasPrefix(output, "56 "):
		return closed
	case strings.HasPrefix(output, "0 "):
		return answered
	}
	return output
}

// finds checks what m meets at another machine's port, over IPv4 and IPv6. A
// busy machine can make anything look dropped, so only other outcomes are waited for.
func (m *machine) finds(other *machine, port int, want string) {
	m.t.Helper()
	for _, address := range []string{other.v4, other.v6} {
		m.await(fmt.Sprintf("%s:%d to be %s", address, port, want), func() (string, bool) {
			got := m.knock(address, port)
			if want == dropped && got != dropped {
				m.t.Errorf("%s: %s:%d is %s, not dropped", m.name, address, port, got)
				return got, true
			}
			return got, got == want
		})
	}
}

// isHealthy checks that no unit has failed, and that systemd had no quarrel with ours.
func (m *machine) isHealthy() {
	m.t.Helper()
	m.expect("systemctl list-units --failed --plain --no-legend 'postern*'", "")
	// A cycle at boot is broken before there is a journal to tell of it.
	m.expect("{ journalctl -b -o cat; systemd-analyze verify --man=no default.target 2>&1 || true; } | { grep -Ei 'ordering cycle|postern[^ ]*(service|socket|conf):[0-9]+:|not functional' || true; }", "")
}
