package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

func execArgs(n *testfleet.Node, target, shell string) []string {
	return []string{"exec", target, "--config", n.ConfigPath, "--", "sh", "-c", shell}
}

func TestExecGivesWhatIsInForce(t *testing.T) {
	t.Parallel()
	hub, node := startForUsers(t)
	run := func(target, shell string) testfleet.Result {
		return testfleet.Command(t, []string{"A=inherited", "KEPT=kept"}, "", "postern-node", execArgs(node, target, shell)...)
	}
	const show = `echo "[$A $B ${#LARGE} $KEPT]"`
	hub.Run("node", "grant", "web1", "prod").OK()
	// While a value is being validated in place, a program still gets the one before.
	validate := script(node, "validate", `"$1" exec env --config node.toml -- printenv A >> seen; ! grep -q bad env`,
		testfleet.Binary("postern-node"))
	withTargets(t, node, formatTarget("env", "sh", "app/*", "prod/*")+validate,
		formatTarget("memory", "json", "app/*")+"cache = false\n",
		formatTarget("guarded", "sh", "app/A")+guarded,
		formatTarget("watched", "sh", "app/A")+"observe = true\n",
		formatTarget("clash", "template", "app/B", "prod/B")+"template = '{{ secret \"app/B\" }}'\n",
		formatTarget("text", "template", "app/*")+"template = '{{ secret \"app/A\" }}'\n"+guarded)
	run("env", show).Exits(1, "no values")
	setTogether(t, hub, "app/A", "one", "app/B", "common", "prod/B", "two\n'lines'", "app/LARGE", strings.Repeat("x", 20_000)).Exits(3, "held")
	hub.AwaitTarget("web1", "env", wire.Current)
	hub.AwaitTarget("web1", "memory", wire.Current)
	const first = "[one two\n'lines' 20000 kept]"
	run("env", show).Exits(0, first)
	run("memory", show).Exits(0, "[one common 20000 kept]")
	run("guarded", show).Exits(1, "held")
	run("watched", show).Exits(1, "only observes")
	run("clash", show).Exits(1, "app/B and prod/B would both be")
	run("emv", show).Exits(1, "did you mean env")
	run("env", "exit 42").Exits(42, "")
	run("env", "kill -TERM $$").Exits(-1, "")
	hub.Run("approve", "web1").OK()
	hub.AwaitTarget("web1", "guarded", wire.Current)
	hub.AwaitTarget("web1", "text", wire.Current)
	run("text", show).Exits(1, "not each value")

	hub.Set("app/A", "bad").OK()
	hub.AwaitTarget("web1", "env", wire.Failed)
	hub.AwaitTarget("web1", "guarded", wire.Held)
	run("env", show).Exits(0, first)
	run("guarded", show).Exits(0, "[one  0 kept]")
	if seen := node.File("seen"); !strings.Contains(seen, "one") || strings.Contains(seen, "bad") {
		t.Errorf("during validation, programs got %q", seen)
	}

	testfleet.Must(t, os.Chmod(node.ConfigPath, 0o644))
	other := exec.Command(testfleet.Binary("postern-node"), execArgs(node, "env", show)...)
	other.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: stranger, Gid: stranger}}
	if output, err := other.CombinedOutput(); err == nil || !strings.Contains(string(output), "permission denied") {
		t.Errorf("another user got %v: %s", err, output)
	}

	hub.Stop()
	run("env", show).Exits(0, first)
	node.Stop()
	run("env", show).Exits(1, "not running")
	node.Start()
	run("env", show).Exits(0, first)
	run("memory", show).Exits(1, "no values")
	node.Stop()
	hub.Start()
	hub.Unlock()
	hub.Run("node", "grant", "web1", "prod", "--remove").OK()
	node.Start()

	refused := func(target string, code int) {
		t.Helper()
		testfleet.Eventually(t, func() error {
			if result := run(target, show); result.Code != code || result.Stdout != "" {
				return fmt.Errorf("exec %s ends with %d: %s", target, result.Code, result.Stdout)
			}
			return nil
		})
	}
	refused("env", 1)
	hub.Run("rm", "app/A", "--force", "--purge").OK()
	refused("guarded", 1)
	hub.Run("node", "revoke", "web1").OK()
	refused("memory", 78)
}
