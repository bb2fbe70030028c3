package e2e

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

func TestTargetsThatShareAHookRetryTogether(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"validate", "reload"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			hub, node := startWithNode(t, config.Dial)
			withTargets(t, node, pairTargets(script(node, key, "cmp cert key"))...)
			setTogether(t, hub, "app/cert", "1", "app/key", "1").OK()
			hub.Set("app/cert", "2", "--wait").Exits(3, "failed")
			hub.Set("app/key", "2", "--wait").OK()
			hub.AwaitTarget("web1", "cert", wire.Current)
			expectFiles(t, node, "cert", "2", "key", "2")
		})
	}
}

func TestNoTargetLandsWithoutItsPartner(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	reload := script(node, "reload", `echo $(cat cert key env) >> seen`)
	withTargets(t, node, testfleet.RawTarget("cert", "app/cert")+reload+script(node, "validate", `! grep -q bad "$1"`, "{file}"),
		testfleet.RawTarget("key", "app/key")+reload, formatTarget("env", "docker", "app/ENV")+reload, passwordTarget)
	setTogether(t, hub, "app/cert", "c1", "app/key", "k1", "app/ENV", "e1", "app/PASSWORD", "p1").OK()

	setTogether(t, hub, "app/cert", "bad", "app/key", "k2", "app/PASSWORD", "p2").Exits(3, "it shares a hook with target cert")
	hub.Set("app/key", "k3", "--wait").Exits(3, "it shares a hook with target cert")
	expectFiles(t, node, "cert", "c1", "key", "k1", "password", "p2")
	// A change of its own is not held up by one that keeps failing.
	hub.Set("app/ENV", "e2", "--wait").OK()
	hub.Set("app/cert", "c3", "--wait").OK()
	setTogether(t, hub, "app/ENV", "two\nlines", "app/key", "k4").Exits(3, "it shares a hook with target env")
	expectFiles(t, node, "seen", "c1k1ENV=e1\nc1k1ENV=e2\nc3k3ENV=e2\n")
}

func TestKeyLandsOnlyWithItsApprovedCertificate(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	reload := script(node, "reload", `echo $(cat cert key) >> seen`)
	withTargets(t, node, testfleet.RawTarget("cert", "app/cert")+reload+guarded, testfleet.RawTarget("key", "app/key")+reload)
	for _, number := range []string{"1", "2"} {
		setTogether(t, hub, "app/cert", "c"+number, "app/key", "k"+number).Exits(3, "held")
		awaitSaid(t, "it shares a hook with target cert", func() string { return hub.Run("status").OK() })
		hub.Run("approve", "web1").OK()
		hub.AwaitTarget("web1", "key", wire.Current)
	}
	expectFiles(t, node, "seen", "c1k1\nc2k2\n")
}

func TestFirstFileStaysThoughItsReloadFails(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	withTargets(t, node, passwordTarget+script(node, "reload", "test -e installed"), testfleet.RawTarget("invalid", "app/PASSWORD")+"validate = [\"false\"]\n")
	for _, value := range []string{"first", "second"} {
		hub.Set("app/PASSWORD", value, "--wait").Exits(3, "reload sh failed")
		expectFiles(t, node, "password", value)
	}
	node.Run("wait", "invalid", "--timeout", "100ms").Exits(1, "not in place")
	testfleet.WriteFile(t, node.Path("installed"), "")
	node.Run("wait", "password").OK()
	// Its back-off alone would take a minute or more by now.
	hub.AwaitTarget("web1", "password", wire.Current)

	testfleet.Must(t, os.Remove(node.Path("installed")))
	hub.Set("app/PASSWORD", "third", "--wait").Exits(3, "reload sh failed")
	expectFiles(t, node, "password", "second")
}

// Promise 7.
func TestLastGoodFileOutlastsAConfigThatCannotBeApplied(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	withTargets(t, node, formatTarget("unset", "sh", "app/A"), formatTarget("folder", "directory", "app/A"),
		formatTarget("page", "template", "app/A")+"template = '<{{ secret \"app/A\" }}>'\n", testfleet.RawTarget("orphan", "app/A")+"mode = \"0440\"\n")
	hub.Set("app/A", "a", "--wait").OK()
	node.Reconfigure(formatTarget("unset", "sh", "app/A", "app/UNSET") + formatTarget("folder", "directory", "app/A", "app/UNSET") +
		formatTarget("page", "template", "app/A") + "template = '{{ secret \"app/A\" | base64decode }}'\n" + testfleet.RawTarget("orphan", "app/A") + "owner = \"no-such-user\"\n")
	hub.AwaitTarget("web1", "unset", wire.Blocked)
	hub.AwaitTarget("web1", "page", wire.Failed)
	node.Stop()
	hub.Stop()
	for _, name := range []string{"unset", "folder", "page", "orphan"} {
		testfleet.Must(t, os.RemoveAll(node.Path(name)))
	}
	node.Start()
	for _, name := range []string{"unset", "folder", "page", "orphan"} {
		node.Run("wait", name).OK()
	}
	expectFiles(t, node, "unset", "A='a'\n", "folder/A", "a", "page", "<a>", "orphan", "a")
	expectAccess(t, node.Path("orphan"), os.Geteuid(), os.Getegid(), 0o440)
}

func TestDoctorPassesNoTargetThatIsBeingRetried(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	withTargets(t, node, passwordTarget+script(node, "validate", "while test -e gate; do sleep 0.02; done; false"))
	hub.Set("app/PASSWORD", "value", "--wait").Exits(3, "failed")
	testfleet.WriteFile(t, node.Path("gate"), "")
	hub.Run("retry").OK()
	hub.AwaitTarget("web1", "password", wire.Applying)
	node.Run("doctor").Exits(1, "problem  target password: it is applying: trying again after: validate sh failed")

	node.Kill()
	node.Start()
	awaitSaid(t, "applying", func() string { return node.Run("status").OK() })
	if said := node.Run("doctor").Stdout; !strings.Contains(said, "skipped  target password") {
		t.Errorf("after a restart it says:\n%s", said)
	}
	testfleet.Must(t, os.Remove(node.Path("gate")))
}

func TestLastGoodTemplateKeepsTheNodesName(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	page := func(pipeline string) string {
		return formatTarget("page", "template", "app/{node}/A") + "template = '<{{ " + pipeline + " }}>'\n"
	}
	withTargets(t, node, page(`secret "app/{node}/A"`))
	hub.Set("app/web1/A", "a", "--wait").OK()
	node.Reconfigure(page(`secret "app/{node}/A" | base64decode`))
	hub.AwaitTarget("web1", "page", wire.Failed)
	node.Stop()
	testfleet.Must(t, os.Remove(node.Path("page")))
	node.Start()
	node.Run("wait", "page", "--timeout", "10s").OK()
	expectFiles(t, node, "page", "<a>")
}

// withWaitingKey leaves the key waiting for a certificate that is held. It returns both targets' config.
func withWaitingKey(t *testing.T, hub *testfleet.Hub, node *testfleet.Node) (cert, key string) {
	t.Helper()
	reload := script(node, "reload", "true")
	cert, key = testfleet.RawTarget("cert", "app/cert")+reload, testfleet.RawTarget("key", "app/key")+reload
	withTargets(t, node, cert, key)
	setTogether(t, hub, "app/cert", "c1", "app/key", "k1").OK()
	withTargets(t, node, cert+guarded, key)
	setTogether(t, hub, "app/cert", "c2", "app/key", "k2").Exits(3, "held")
	awaitSaid(t, "it shares a hook with target cert", func() string { return hub.Run("status").OK() })
	return cert, key
}

func TestPlanAndDryRunKnowWhetherAKeyGoesOnWaiting(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	cert, key := withWaitingKey(t, hub, node)
	dryRun := hub.Set("app/key", "k3", "--dry-run")
	dryRun.Exits(0, "would be held")
	dryRun.Exits(0, "it shares a hook with target cert")
	for _, edit := range []struct{ name, targets, want string }{
		{"none", cert + guarded + key, "wait for approval"},
		{"no partner", key, "replace"},
		{"no approval", cert + key, "replace"},
		{"no shared hook", testfleet.RawTarget("cert", "app/cert") + guarded + key, "replace"},
	} {
		node.Configure(edit.targets)
		plan := node.Run("plan").OK()
		if !regexp.MustCompile(`(?m)^key +` + edit.want).MatchString(plan) {
			t.Errorf("after the edit %q, the key would not %s:\n%s", edit.name, edit.want, plan)
		}
	}
	node.Run("reload").OK()
	hub.AwaitTarget("web1", "key", wire.Current)
	expectFiles(t, node, "key", "k2")
}

// The next poll is 30 seconds away, so the round that brings a change must also bring back all that follows from it.
func TestListeningNodeReportsLeftoversInTheSameRound(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Listen)
	withTargets(t, node, passwordTarget)
	expectLeftover := func(want bool) {
		t.Helper()
		testfleet.Eventually(t, func() error {
			if status := hub.Run("status").OK(); strings.Contains(status, "left over") != want {
				return errors.New(status)
			}
			return nil
		})
	}
	for range 3 {
		hub.Set("app/PASSWORD", "value", "--wait").OK()
		expectLeftover(false)
		hub.Run("rm", "app/PASSWORD", "--purge", "--force").OK()
		expectLeftover(true)
	}
}

func TestDryRunKnowsThatATargetIsPaused(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	target := fmt.Sprintf("[[target]]\nname = 'a'\npath = %q\nsecrets = ['app/A']\n", node.Path("a"))
	testfleet.WriteFile(t, node.Path("node.d/a.toml"), target)
	node.Run("reload").OK()
	hub.Set("app/A", "one", "--wait").OK()
	dryRun := func() string { return hub.Set("app/A", "two", "--dry-run").Stdout }

	testfleet.WriteFile(t, node.Path("node.d/a.toml"), target+"oops")
	node.Run("reload").Exits(1, "a.toml")
	awaitSaid(t, "would be blocked", dryRun)
	testfleet.WriteFile(t, node.Path("node.d/a.toml"), target)
	node.Run("reload").OK()
	awaitSaid(t, "would be rewritten", dryRun)
}
