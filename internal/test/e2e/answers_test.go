package e2e

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// expectLines checks a command's exit status, and that each pattern is a whole line of its output.
// A space stands for any number of them, as between a table's columns.
func expectLines(t *testing.T, result testfleet.Result, code int, patterns ...string) {
	t.Helper()
	result.Exits(code, "")
	output := result.Stdout + result.Stderr
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + strings.ReplaceAll(pattern, " ", " +") + "$").MatchString(output) {
			t.Errorf("no line is %q:\n%s", pattern, output)
		}
	}
}

func TestCommandsSayWhatBecomesOfEachTarget(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	setTogether(t, hub, "app/common/KEY", "common", "app/prod/KEY", "prod")
	hub.AddNode("web1", config.Dial,
		formatTarget("plain", "sh", "app/common/*")+`reload = ["true"]`+"\n"+formatTarget("layered", "sh", "app/common/*", "app/prod/*"))
	hub.AwaitTarget("web1", "plain", wire.Current)
	hub.AwaitTarget("web1", "layered", wire.Current)

	expectLines(t, hub.Set("app/common/KEY", "two", "--dry-run"), 0,
		"web1/plain would be rewritten .*true.*", "web1/layered would stay as it is its file has app/prod/KEY instead", "Nothing was stored.")
	expectLines(t, hub.Set("app/common/not-a-variable", "x", "--dry-run"), 3,
		"web1/plain would fail .*not-a-variable.*", ".*2 of 2 targets could not take this change")
	expectLines(t, hub.Set("app/common/KEY", "two", "--wait"), 0,
		"web1/plain current .* ms", "web1/layered overridden .* ms its file has app/prod/KEY instead")

	hub.AddNode("db1", config.Dial, testfleet.RawTarget("key", "app/common/KEY")+guarded)
	hub.AwaitTarget("db1", "key", wire.Held)
	expectLines(t, hub.Run("who", "app/common/KEY"), 0, "app/common/KEY is at version 2, and goes to 2 targets.",
		"db1/key no version held .*", "web1/plain version 2 current", "web1/layered overridden .* its file has app/prod/KEY instead.*")
	expectLines(t, hub.Set("app/common/KEY", "three", "--dry-run"), 0, "db1/key would be held it awaits .*")
}

func TestRollbackOfAWholeChange(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	setTogether(t, hub, "app/USER", "a", "app/PW", "1")
	node := hub.AddNode("web1", config.Dial, formatTarget("env", "sh", "app/*"))
	setTogether(t, hub, "app/USER", "b", "app/PW", "2", "app/NEW", "x")
	node.AwaitFile("env", "NEW='x'\nPW='2'\nUSER='b'\n")
	hub.AwaitTarget("web1", "env", wire.Current)

	hub.Run("rollback").Exits(2, "either one secret, or a whole change")
	hub.Run("rollback", "app/PW", "--revision", "2").Exits(2, "either one secret, or a whole change")
	hub.Run("rollback", "--revision", "0").Exits(2, "a revision is a number")
	hub.Run("rollback", "--revision", "2", "--verify").Exits(1, "no check")
	expectLines(t, hub.Run("rollback", "--revision", "2", "--dry-run"), 0,
		"app/NEW would be removed", "app/PW would be changed", "app/USER would be changed", "web1/env would be rewritten")
	expectLines(t, hub.Run("rollback", "--revision", "2", "--wait"), 0, "app/PW changed version 3", "web1/env current .*")
	expectFiles(t, node, "env", "PW='1'\nUSER='a'\n")
	hub.Run("rollback", "--revision", "2").Exits(1, "since")
}

func TestCommandsFollowSeveralRolloutsOfOnePrefix(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	setTogether(t, hub, "app/A", "old", "app/B", "old", "app/C", "old")
	nodes := map[string]*testfleet.Node{}
	for _, name := range []string{"a", "b"} {
		nodes[name] = hub.AddNode(name, config.Dial, formatTarget("env", "sh", "app/*"))
		hub.AwaitTarget(name, "env", wire.Current)
	}
	hub.Reconfigure("[[rollout]]\nprefix = \"app\"\nwaves = [1]\nsoak = \"1h\"\n")
	both := func(flags ...string) testfleet.Result {
		return hub.Pipe("A=new\nB=new\n", append([]string{"import", "app", "-"}, flags...)...)
	}
	expectLines(t, both("--dry-run"), 0, "It would begin a rollout of app.")
	expectLines(t, both(), 0, "The rollout of app has begun, as change 2: .*")
	expectLines(t, hub.Set("app/A", "newer", "--dry-run"), 0, "app/B would go with it version 2", "It would take over the rollout of change 2.")
	expectLines(t, hub.Set("app/A", "newer"), 0,
		"app/B goes with it version 2", "This takes over the rollout of change 2.", "The rollout of app has begun, as change 3: .*")
	expectLines(t, hub.Set("app/C", "new", "--dry-run"), 0, "It would queue behind an earlier rollout of app.")
	queued := hub.Set("app/C", "new")
	expectLines(t, queued, 0, "Change 4 is queued behind an earlier rollout of app: .*")
	if strings.Contains(queued.Stderr, "begun") {
		t.Errorf("a queued change says:\n%s", queued.Stderr)
	}
	nodes["a"].AwaitFile("env", "A='newer'\nB='new'\nC='old'\n")
	hub.AwaitTarget("a", "env", api.Staged)

	expectLines(t, hub.Run("rollout", "status"), 0, "app running 3 .* ago 1 of 2 1 of 2 .*", "app queued 4 .* ago - 0 of 2.*")
	expectLines(t, hub.Run("status"), 0, "The rollout of app, change 3, is running in wave 1 of 2.*", "The rollout of app, change 4, is queued.*")
	expectLines(t, hub.Run("__complete", "rollout", "abort", ""), 0, "app", "3\tapp, running", "4\tapp, queued")
	page := pagesOf(t, hub)
	page("rollouts", `id="rollout-3"`, `id="rollout-4"`, "rollout abort 4")
	hub.Run("rollout", "abort", "app").Exits(1, "3")
	expectLines(t, hub.Run("rollout", "abort", "4", "--wait"), 0, `app/C \w+ version 1`)

	// A node that is away still holds what was taken back.
	nodes["a"].Stop()
	hub.AwaitNode("a", api.Offline)
	hub.Run("rollout", "abort", "app").OK()
	expectLines(t, hub.Run("rollout", "status"), 0, "app aborted 3 .* ago - 1 of .*it is still on a")
	expectLines(t, hub.Run("status"), 0, "a env behind .* it still holds change 3, which was taken back.*")
	expectLines(t, hub.Run("history", "app/B"), 0, "1 1 .* current", "2 2 .* aborted")
	page("rollouts", `still on <a href="node?name=a">`)
}

func TestCommandsSayThatAChangeIsStillHalted(t *testing.T) {
	hub, nodes, _ := stagedFleet(t, noSoak)
	hub.Set("app/PASSWORD", "bad", "--wait").Exits(3, "check a is down")
	nodes[0].AwaitFile("password", "old")
	expectLines(t, hub.Run("history", "app/PASSWORD"), 0, "1 1 .* current", "2 2 .* halted")
	expectLines(t, hub.Run("status"), 0, "The rollout of app, change 2, is halted in wave 1 of 3: check a is down.*")
	expectLines(t, hub.Set("app/PASSWORD", "old"), 0,
		"app/PASSWORD unchanged version 1", "Change 2 has another value, and is still halted: `postern rollout abort 2` ends it.")
	expectLines(t, hub.Run("rollback", "app/PASSWORD", "2", "--no-rollout", "--wait"), 0, "c/password current .*")
	expectFiles(t, nodes[2], "password", "bad")
}

func TestReviewShowsTheDifferenceAndWhatWasDenied(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	setTogether(t, hub, "app/A", "1", "app/B", "1", "app/C", "1")
	node := hub.AddNode("db1", config.Dial, formatTarget("env", "sh", "app/*")+guarded)
	hub.AwaitTarget("db1", "env", wire.Held)
	expectLines(t, hub.Run("approve", "1"), 0, "1 db1 env held added app/A:1, added app/B:1, added app/C:1 .*")
	hub.AwaitTarget("db1", "env", wire.Current)

	hub.Set("app/A", "2").OK()
	expectLines(t, hub.Run("deny", "2"), 0, "2 db1 env held changed app/A:2, 2 unchanged .*")
	expectLines(t, hub.Run("history", "app/A"), 0, "2 2 .* current; denied by .*")
	hub.Run("rm", "app/B", "--force").OK()
	expectLines(t, hub.Run("approve"), 0, `3 db1 env \w+ changed app/A:2 \(DENIED by .*\), removed app/B, 1 unchanged .*`)
	page := pagesOf(t, hub)
	page("review", "removed <code>app/B</code>", "denied by", `name="denied" value="app/A:2"`)

	hub.Run("approve", "3").Exits(1, "to release it all the same, pass --denied app/A:2")
	hub.Run("approve", "3", "--denied", "app/A:1").Exits(1, "--denied app/A:2")
	hub.Run("approve", "3", "--denied", "app/A").Exits(2, "NAME:VERSION")
	hub.Run("approve", "--denied", "app/A:2").Exits(2, "--denied goes with")
	expectLines(t, hub.Run("approve", "--all"), 0, "Left out, for a version that was denied: 1 target.*", "Nothing was approved.")
	expectLines(t, hub.Run("__complete", "approve", "--denied", ""), 0, "app/A:2")

	// An approval that its node has yet to fetch can be withdrawn.
	node.Stop()
	hub.AwaitNode("db1", api.Offline)
	hub.Run("approve", "db1", "--denied", "app/A:2").Exits(0, "Approved 1 target")
	expectLines(t, hub.Run("approve"), 0, "3 db1 env approved .*")
	hub.Run("approve", "--all").Exits(0, "as already approved: 1 target")
	if review := page("review", "Denying withdraws", `id="deny"`); strings.Contains(review, `id="approve"`) {
		t.Error("the review offers to approve what is approved")
	}
	hub.Run("deny", "--all").Exits(0, "Denied 1 target")
	node.Start()
	hub.AwaitNode("db1", api.Online)
	hub.AwaitTarget("db1", "env", wire.Denied)
	expectFiles(t, node, "env", "A='1'\nB='1'\nC='1'\n")

	// The change that made a denied version names it.
	setTogether(t, hub, "app/A", "3", "app/B", "3")
	hub.Run("deny", "4").OK()
	hub.Run("approve", "db1").Exits(1, "--denied app/A:3 --denied app/B:3")
	hub.Run("approve", "4").OK()
	node.AwaitFile("env", "A='3'\nB='3'\nC='1'\n")
}

func TestStatusSaysThatAFollowedFileWaits(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Set("app/PASSWORD", "old").OK()
	hub.AddNode("web1", config.Dial, passwordTarget)
	hub.AwaitTarget("web1", "password", wire.Current)
	hub.Reconfigure("[[rollout]]\nprefix = \"app\"\nsoak = \"1h\"\n[[upload]]\nfrom = [\"issuer\"]\nprefixes = [\"app\"]\nfollow = true\n")
	hub.Set("app/PASSWORD", "new").OK()
	issuer := hub.AddNode("issuer", config.Dial, "[[target]]\nname = \"issued\"\npath = \"issued\"\nsource = \"app/PASSWORD\"\n")
	testfleet.WriteFile(t, issuer.Path("issued"), "newer")
	const why = "a followed file is not in the vault"
	hub.Eventually(func() error {
		if said := hub.Run("status").OK(); !strings.Contains(said, why) {
			return errors.New(said)
		}
		return nil
	})
	pagesOf(t, hub)("", why)
}
