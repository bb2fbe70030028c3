package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
	"postern/internal/wire"
)

// noSoak ends a [[rollout]] whose test has no use for the default.
const noSoak = "soak = \"0s\"\n"

func awaitRollout(t *testing.T, hub *testfleet.Hub, phase api.RolloutPhase, reason string) (found api.Rollout) {
	t.Helper()
	testfleet.Eventually(t, func() error {
		rollouts, err := api.ListRollouts.Do(t.Context(), hub.API, api.StatusRequest{RolloutSecrets: true})
		if err == nil && len(rollouts) == 1 {
			found = rollouts[0]
		}
		if found.State != phase || !strings.Contains(found.Reason, reason) {
			return fmt.Errorf("the rollout is %+v, not %s (%s): %w", found, phase, reason, err)
		}
		return nil
	})
	return found
}

// healthPage serves whether healthy passes, and returns a check that only that node runs.
func healthPage(t *testing.T, node string, healthy func() error) (rule string) {
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if healthy() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(page.Close)
	return fmt.Sprintf("[[check]]\nname = %q\nkind = \"http\"\nurl = %q\nfrom = [%[1]q]\n", node, page.URL) + unscheduled
}

func TestWrongPasswordReachesOneNodeOfTwenty(t *testing.T) {
	t.Parallel()
	postgres := testserver.StartPostgres(t)
	postgres.SetUser(t, "app_a", "old")
	postgres.SetUser(t, "app_b", "new")
	hook := newWebhook(t, "json")
	hub := testfleet.StartHub(t)
	change := func(user, password string) testfleet.Result {
		return hub.Pipe("USER="+user+"\nPASSWORD="+password+"\n", "import", "app", "-", "--wait")
	}
	change("app_a", "old").Exits(3, "no target uses")

	var nodes []*testfleet.Node
	var rules string
	var pages []string
	for i := range 20 {
		node := hub.NewNode(fmt.Sprintf("web%02d", i), []config.Mode{config.Dial, config.Listen}[i%2], "")
		node.Configure(allowLoopback + formatTarget("env", "sh", "app/*") + script(node, "reload", "cat env >> ever"))
		node.Enroll()
		node.Start()
		rules += healthPage(t, node.Name, func() error { return logIn(postgres, node.Path("env")) })
		nodes, pages = append(nodes, node), append(pages, node.Name)
	}
	everywhere := func(user, password string) {
		t.Helper()
		for _, node := range nodes {
			node.AwaitFile("env", fmt.Sprintf("PASSWORD='%s'\nUSER='%s'\n", password, user))
		}
	}
	everywhere("app_a", "old")
	hub.Reconfigure(hook.TOML + rules + "[[rollout]]\nprefix = \"app\"\nwaves = [1, \"25%\", \"rest\"]\nsoak = \"200ms\"\ngrace = \"0s\"\nchecks = " + tomlList(pages...))

	change("app_b", "wrong").Exits(3, "the rollout of app is halted: check web00 is down")
	hook.await("firing attention rollout app")
	everywhere("app_a", "old")
	written := 0
	for _, node := range nodes {
		written += strings.Count(node.File("ever"), "wrong")
	}
	if written != 1 {
		t.Fatalf("the wrong password was written %d times", written)
	}

	change("app_b", "new").OK()
	everywhere("app_b", "new")
	awaitRollout(t, hub, api.RolloutDone, "")
	hook.await("resolved attention rollout app")
	hub.Run("audit").Exits(0, "(change 4: wave 2: web01, web02, web03, web04)")
}

// stagedFleet is three nodes with "old" in a file, whose health pages refuse "bad".
func stagedFleet(t *testing.T, plan string) (*testfleet.Hub, []*testfleet.Node, string) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Set("app/PASSWORD", "old").OK()
	var nodes []*testfleet.Node
	var rules string
	for i, name := range []string{"a", "b", "c"} {
		node := hub.AddNode(name, []config.Mode{config.Dial, config.Listen}[i%2], allowLoopback+"cache = false\n"+passwordTarget+`validate = ["grep", "-qv", "invalid", "{file}"]`)
		node.AwaitFile("password", "old")
		nodes, rules = append(nodes, node), rules+healthPage(t, name, func() error {
			if node.File("password") == "bad" {
				return os.ErrInvalid
			}
			return nil
		})
	}
	rules += "[[rollout]]\nprefix = \"app\"\nwaves = [1, 1]\ngrace = \"0s\"\nchecks = [\"a\", \"b\", \"c\"]\n"
	hub.Reconfigure(rules + plan)
	return hub, nodes, rules
}

func TestNodesOutsideTheWaveKeepThePreviousValues(t *testing.T) {
	hub, nodes, rules := stagedFleet(t, `soak = "1h"`)
	hub.Set("app/PASSWORD", "new").Exits(0, "rollout of app has begun")
	awaitRollout(t, hub, api.RolloutRunning, "soaking")
	hub.AwaitTarget("b", "password", api.Staged)

	hub.Kill()
	hub.Start()
	awaitRollout(t, hub, api.RolloutPaused, "locked")
	hub.Unlock()
	nodes[1].Kill()
	testfleet.Must(t, os.Remove(nodes[1].Path("password")))
	nodes[1].Start()
	nodes[1].AwaitFile("password", "old")
	late := hub.AddNode("d", config.Dial, passwordTarget)
	late.AwaitFile("password", "old")
	expectFiles(t, nodes[0], "password", "new")
	hub.Run("who", "app/PASSWORD").Exits(0, "b/password  version 1")

	// A node that no check covers is unmeasured, which pauses and reverts nothing.
	hub.Reconfigure(rules + noSoak)
	hub.Run("rollout", "resume", "app").OK()
	awaitRollout(t, hub, api.RolloutPaused, "none of the rollout's checks has d in its `from` list")
	expectFiles(t, late, "password", "new")

	hub.Run("rollout", "abort", "app", "--wait").OK()
	for _, node := range append(nodes, late) {
		expectFiles(t, node, "password", "old")
	}
	if got := hub.Run("get", "app/PASSWORD").OK(); got != "old" {
		t.Errorf("after the abort the vault has %q", got)
	}
	hub.Set("app/PASSWORD", "urgent", "--no-rollout", "--wait").OK()
	expectFiles(t, late, "password", "urgent")
}

func TestRolloutThatOnlyHalts(t *testing.T) {
	hub, nodes, _ := stagedFleet(t, noSoak+`on_failure = "halt"`)
	hub.Set("app/PASSWORD", "invalid", "--wait").Exits(3, "a/password is failed")
	hub.Set("app/PASSWORD", "bad", "--wait").Exits(3, "check a is down")
	hub.AwaitTarget("a", "password", wire.Current)
	hub.AwaitTarget("b", "password", api.Halted)
	expectFiles(t, nodes[0], "password", "bad")
	expectFiles(t, nodes[1], "password", "old")

	nodes[0].Reconfigure("cache = false\n" + passwordTarget) // its check is now not allowed
	hub.Run("rollout", "resume", "app").OK()
	awaitRollout(t, hub, api.RolloutPaused, "unmeasured")
	expectFiles(t, nodes[1], "password", "old")
}

// soakingFleet is two nodes with "old" in a file, of which the first soaks in "new" for good.
func soakingFleet(t *testing.T) (*testfleet.Hub, *testfleet.Node) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Set("app/PASSWORD", "old").OK()
	hub.AddNode("a", config.Dial, passwordTarget).AwaitFile("password", "old")
	second := hub.AddNode("b", config.Dial, passwordTarget)
	second.AwaitFile("password", "old")
	hub.Reconfigure("[[rollout]]\nprefix = \"app\"\nsoak = \"1h\"\n")
	hub.Set("app/PASSWORD", "new").OK()
	awaitRollout(t, hub, api.RolloutRunning, "soaking")
	return hub, second
}

func TestRevokedWaveProvesNothing(t *testing.T) {
	hub, second := soakingFleet(t)
	hub.Run("node", "revoke", "a").OK()
	second.AwaitFile("password", "new")
	if r := awaitRollout(t, hub, api.RolloutRunning, "soaking"); r.Wave != 1 {
		t.Errorf("the next node is in wave %d, as if the first had passed", r.Wave)
	}
}

func TestPrefixThatChangesDuringARolloutLosesNoVersion(t *testing.T) {
	hub, second := soakingFleet(t)
	hub.Reconfigure("keep_versions = 2\n[[rollout]]\nprefix = \"app/PASSWORD\"\nsoak = \"1h\"\n")
	hub.Set("app/PASSWORD", "newer").OK()
	hub.Stop()
	hub.Start()
	hub.Unlock()
	hub.Run("rollout", "abort", "app/PASSWORD", "--wait").OK()
	expectFiles(t, second, "password", "old")
}

func TestHaltNamesNoSecretOutsideTheCallersScope(t *testing.T) {
	hub := startSharedHub(t)
	setTogether(t, hub, "app/PASSWORD", "old", "payroll/KEY", "x")
	target := formatTarget("files", "sh", "app/*", "payroll/KEY")
	hub.AddNode("a", config.Dial, target, "--grant", "app", "--grant", "payroll")
	hub.AwaitTarget("a", "files", wire.Current)
	hub.Reconfigure("[[access]]\nuser = \"61001\"\nverbs = [\"ls\"]\nprefixes = [\"app\"]\n[[rollout]]\nprefix = \"app\"\n")
	hub.Set("app/not-a-variable", "x").OK()
	// The node's own words may name any of the target's secrets, so they need a scope that has them all.
	awaitRollout(t, hub, api.RolloutHalted, "not-a-variable")
	for _, args := range []string{"status", "rollout status"} {
		said := unixUser{t, hub, 61001, nil}.expect(0, "a/files is failed; the changed nodes go back", "", args)
		if strings.Contains(said, "payroll") {
			t.Errorf("whoever may see app reads: %s", said)
		}
	}
}
