package e2e

import (
	"os"
	"strings"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

const (
	onLastGood     = "RUNNING ON THE LAST GOOD CONFIG: "
	templateTarget = "[[target]]\nname = 'env'\npath = 'env'\ntemplate_file = 'env.tmpl'\n"
	envTemplate    = `key={{ secret "app/KEY" }}`
)

// templateNode is a running node whose target "env" holds "key=one".
func templateNode(t *testing.T, mode config.Mode, more string) *testfleet.Node {
	hub := testfleet.StartHub(t)
	hub.Set("app/KEY", "one").OK()
	node := hub.NewNode("web1", mode, templateTarget+more)
	testfleet.WriteFile(t, node.Path("env.tmpl"), envTemplate)
	node.Enroll()
	node.Start()
	node.AwaitFile("env", "key=one")
	return node
}

func TestABrokenConfigStartsFromTheLastGoodOne(t *testing.T) {
	testfleet.BothModes(t, func(t *testing.T, mode config.Mode) {
		node := templateNode(t, mode, "")
		template, value := node.Path("env.tmpl"), "one"
		for _, fault := range []struct {
			name   string
			commit func()
			reason string
		}{
			{"syntax", func() { node.Configure("hunter2") }, "line 8 of " + node.ConfigPath},
			{"key", func() { node.Configure("\nhunter2 = 1") }, "line 9 of " + node.ConfigPath},
			{"value", func() { node.Configure("\n\nprofile = 'hunter2'") }, "line 10 of " + node.ConfigPath},
			{"template", func() { testfleet.WriteFile(t, template, "{{ hunter2 }}") }, template + ", or the target"},
			{"no template", func() { testfleet.Must(t, os.Remove(template)) }, template + " cannot be read"},
		} {
			node.Run("wait", "env").OK()
			node.Stop()
			fault.commit()
			testfleet.Must(t, os.Remove(node.Path("env")))
			node.Start()
			node.Run("wait", "env").Exits(0, "Using the last good config")
			expectFiles(t, node, "env", "key="+value)
			value = fault.name
			if set := node.Hub.Set("app/KEY", value, "--wait"); strings.Contains(fault.name, "template") {
				set.OK() // no edit of the config goes unread
				expectFiles(t, node, "env", "key="+value)
			} else {
				set.Exits(3, config.WhyPaused)
			}

			status, asJSON := node.Run("status").OK(), node.Run("status", "--json").OK()
			if !strings.HasPrefix(status, onLastGood+fault.reason) || !strings.Contains(asJSON, `"config_fallback": "`+fault.reason) {
				t.Errorf("%s: status does not give the reason %q:\n%s\n%s", fault.name, fault.reason, status, asJSON)
			}
			awaitSaid(t, fault.reason, node.Log)
			if said := status + asJSON + node.Log(); strings.Contains(said, "hunter2") {
				t.Errorf("%s: the fault is quoted:\n%s", fault.name, said)
			}
			doctor := node.Run("doctor")
			for _, finding := range []string{"problem  config", "problem  running config", " target env"} {
				doctor.Exits(1, finding)
			}
			node.Run("check-config").Exits(1, node.ConfigPath)
			node.Run("reload").Exits(1, node.ConfigPath)

			node.Configure(templateTarget)
			testfleet.WriteFile(t, template, envTemplate)
			node.Run("doctor").Exits(1, "problem  running config")
			node.Run("reload").OK()
			node.AwaitFile("env", "key="+value)
			if status := node.Run("status").OK(); !strings.HasPrefix(status, "web1 ") {
				t.Errorf("%s: a reload did not end the fallback:\n%s", fault.name, status)
			}
		}
	})
}

func TestTheLastGoodConfigIsTheLastThatRan(t *testing.T) {
	t.Parallel()
	node := templateNode(t, config.Dial, "")
	node.Reconfigure(templateTarget + testfleet.RawTarget("reloaded", "app/KEY") + sourceTarget("cert", "app/CERT"))

	// This one is valid, and never runs.
	node.Configure(testfleet.RawTarget("refused", "app/KEY"))
	node.Run("check-config").OK()

	node.Configure("nonsense")
	node.Run("status").Exits(0, "Using the last good config")
	node.Stop()
	node.Pipe(node.Hub.Run("invite", "web1", "--replace").OK(), "enroll").Exits(1, node.ConfigPath+":8")
	node.Start()
	node.Run("wait", "reloaded").OK()
	node.Run("wait", "refused").Exits(1, "has no target")
	node.Hub.Reconfigure("[[upload]]\nfrom = [\"web1\"]\nprefixes = [\"app\"]\n")
	testfleet.WriteFile(t, node.Path("live/cert"), "a certificate")
	node.Hub.Run("pull", "web1/cert").Exits(1, config.WhyPaused)
	node.Run("upload", "cert").Exits(0, "The hub has 1 file")

	node.Stop()
	testfleet.Must(t, os.Remove(node.ConfigPath))
	node.Run("run").Exits(78, "there is no "+node.ConfigPath)
	node.Run("wait", "env").Exits(78, "there is no "+node.ConfigPath)
}

func TestAGoodConfigStartsThoughItCannotBeKept(t *testing.T) {
	t.Parallel()
	node := templateNode(t, config.Dial, "")
	node.Stop()
	// Unlike a folder's mode, this stops root too.
	lastGood := config.LastGoodPath(node.ConfigPath)
	testfleet.Must(t, os.Remove(lastGood))
	testfleet.Must(t, os.Mkdir(lastGood, 0o700))
	node.Start()
	node.Hub.Set("app/KEY", "two", "--wait").OK()
	awaitSaid(t, "cannot keep this config", node.Log)

	node.Stop()
	node.Configure("nonsense")
	node.Run("run").Exits(1, node.ConfigPath+":8")
}
