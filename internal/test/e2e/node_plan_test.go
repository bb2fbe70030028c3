package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"postern/internal/node/apply"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

type nodePlan struct {
	apply.Plan
	Changed      bool
	NeedsRestart []string `json:"needs_restart"`
}

// entry is what a change to a file or a folder would alter.
type entry struct {
	content  string
	mode     fs.FileMode
	modified int64
}

func entriesUnder(t *testing.T, root string) map[string]entry {
	entries := map[string]entry{}
	testfleet.Must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(path) // a folder has none
			entries[path] = entry{string(content), info.Mode(), info.ModTime().UnixNano()}
		}
		if errors.Is(err, fs.ErrNotExist) { // the node is at work
			return nil
		}
		return err
	}))
	return entries
}

func changesBetween(before, after map[string]entry) map[string]apply.FileAction {
	changes := map[string]apply.FileAction{}
	for path, now := range after {
		switch was, existed := before[path]; {
		case now.mode.IsDir(), now == was:
		case !existed:
			changes[path] = "create"
		case now.content == was.content:
			changes[path] = apply.SetAccess
		default:
			changes[path] = "replace"
		}
	}
	for path := range before {
		if _, exists := after[path]; !exists {
			changes[path] = "remove"
		}
	}
	return changes
}

func TestPlanIsWhatAReloadThenDoes(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	target := func(name, path, more string) string {
		return fmt.Sprintf("[[target]]\nname = %q\npath = 'out/%s'\n%s\n%s", name, path, more, script(node, "reload", `echo "$1" >> reloads`, name))
	}
	const a, all, folder = "secrets = ['app/A']\n", "secrets = ['app/*']\n", "format = 'directory'\n"
	targets := [][2]string{
		{target("same", "same", a), target("same", "same", a)},
		{target("memory", "memory", all+"format = 'sh'\ncache = false"), target("memory", "memory", all+"format = 'sh'\ncache = false")},
		{target("format", "format", all+"format = 'sh'"), target("format", "format", all+"format = 'json'")},
		{target("mode", "mode", a), target("mode", "mode", a+"mode = '0400'")},
		{target("moved", "moved", a), target("moved", "new/folder/moved", a)},
		{target("tidy", "tidy", a+"on_remove = 'delete'"), target("tidy", "tidied", a+"on_remove = 'delete'")},
		{target("fewer", "fewer", all+folder), target("fewer", "fewer", a+folder)},
		{target("old-name", "renamed", a), target("new-name", "renamed", a)},
		{target("broken", "broken", a), target("broken", "broken", a+"template = '{{ index 1 1 }}'")},
		{target("held", "held", a), target("held", "held", a+"format = 'sh'\n"+guarded)},
		{target("other", "other", a), target("other", "elsewhere", "secrets = ['app/B']")},
		{target("gone", "gone", a), target("added", "added", "secrets = ['app/B']")},
		{target("deleted", "deleted", a+"on_remove = 'delete'"), ""},
	}
	var old, edited string
	for _, pair := range targets {
		old, edited = old+pair[0], edited+pair[1]
	}
	testfleet.WriteFile(t, node.Path("node.d/more.toml"), "[[target]]\nname = 'drop-in'\npath = '"+node.Path("out/drop-in")+"'\n"+a)
	withTargets(t, node, old)
	setTogether(t, hub, "app/A", "first-value", "app/B", padded("second-value")).OK()
	planOf := func(path string, code int) (plan nodePlan) {
		t.Helper()
		result := testfleet.Command(t, nil, "", "postern-node", "plan", "--config", path, "--json")
		result.Exits(code, "")
		testfleet.Must(t, json.Unmarshal([]byte(result.Stdout), &plan))
		return plan
	}
	if plan := planOf(node.ConfigPath, 0); plan.Changed {
		t.Fatalf("the config in force would change something: %+v", plan)
	}

	testfleet.Must(t, os.Remove(node.Path("reloads")))
	next := node.Path("node.toml.new")
	testfleet.WriteFile(t, next, strings.Replace(node.File("node.toml"), old, "proxy = 'none'\n"+edited, 1))
	before := entriesUnder(t, node.Path("out"))
	plan := planOf(next, 1)
	text := testfleet.Command(t, nil, "", "postern-node", "plan", "--config", next)
	text.Exits(1, "has not been sent app/B")
	if strings.Contains(text.Stdout+text.Stderr+fmt.Sprint(plan), "-value") || !slices.Equal(plan.NeedsRestart, []string{"proxy"}) {
		t.Errorf("the plan shows a value, or misses the restart:\n%s", text.Stdout)
	}

	// A stopped node has the same plan, but for what it kept only in memory.
	node.Stop()
	everything := entriesUnder(t, node.Dir)
	stopped := planOf(next, 1)
	if stopped.Targets[1].Outcome != apply.Unknown {
		t.Errorf("without a cache, the plan is %+v", stopped.Targets[1])
	}
	stopped.Targets[1] = plan.Targets[1]
	if fmt.Sprint(stopped.Plan) != fmt.Sprint(plan.Plan) {
		t.Errorf("the stopped node's plan is\n%+v\nand not\n%+v", stopped.Plan, plan.Plan)
	}
	if !maps.Equal(everything, entriesUnder(t, node.Dir)) || !maps.Equal(before, entriesUnder(t, node.Path("out"))) {
		t.Fatal("a plan changed something")
	}
	node.Start()
	hub.AwaitTarget("web1", "memory", wire.Current)

	testfleet.Must(t, os.Rename(next, node.ConfigPath))
	node.Run("reload").Exits(0, "proxy needs a restart")
	testfleet.Eventually(t, func() error { return differsFromPlan(t, node, plan.Plan, before) })
}

func differsFromPlan(t *testing.T, n *testfleet.Node, plan apply.Plan, before map[string]entry) error {
	var status daemon.Status
	testfleet.Must(t, json.Unmarshal([]byte(n.Run("status", "--json").OK()), &status))
	states := map[apply.Outcome]wire.TargetState{
		apply.Unchanged: wire.Current, apply.Changes: wire.Current, apply.Unknown: wire.Current,
		apply.Fails: wire.Failed, apply.NeedsApproval: wire.Held,
	}
	planned, done := map[string]apply.FileAction{}, changesBetween(before, entriesUnder(t, n.Path("out")))
	var unknown, reloads, plannedLeft, left []string
	for i, target := range plan.Targets {
		if got := status.Targets[i]; got.State != states[target.Outcome] {
			return fmt.Errorf("%s is %s (%s), and the plan said %s", target.Name, got.State, got.Reason, target.Outcome)
		}
		for _, file := range target.Files {
			planned[file.Path] = file.Action
		}
		if target.Outcome == apply.Unknown {
			unknown, planned[target.Path] = append(unknown, target.Name), "create"
		}
		if target.Reload != nil {
			reloads = append(reloads, target.Name)
		}
	}
	for _, file := range plan.Deleted {
		planned[file.Path] = "remove"
	}
	for _, file := range plan.Leftovers {
		plannedLeft = append(plannedLeft, file.Path)
	}
	for _, leftover := range status.Leftovers {
		left = append(left, leftover.Paths...)
	}
	sorted := func(list []string) []string { return slices.Sorted(slices.Values(list)) }
	want := fmt.Sprintln(planned, sorted(reloads), sorted(plannedLeft), unknown)
	got := fmt.Sprintln(done, sorted(strings.Fields(n.File("reloads"))), sorted(left), []string{"other", "added"})
	if want != got {
		return fmt.Errorf("the plan said\n%sand the node did\n%s", want, got)
	}
	return nil
}

func TestPlanListsWhatTheHubMayDo(t *testing.T) {
	t.Parallel()
	_, node := startWithNode(t, config.Dial)
	node.Reconfigure("allow_rotations = ['db1:5432', 'db2:5432']\n")
	node.Run("plan").Exits(0, "No file would change")
	node.Configure("allow_rotations = ['db3:5432', 'db1:5432']\n" + sourceTarget("cert", "app/CERT"))
	node.Run("plan", "--json").Exits(0, `"changed": true`)
	got := strings.Join(strings.Fields(node.Run("plan").OK()), " ")
	want := "TARGET WOULD WHAT - unset allow_rotations: db2:5432 - set allow_rotations: db3:5432 - set source: cert ("
	if !strings.HasPrefix(got, want) {
		t.Errorf("the plan is %q", got)
	}
}

func TestPlanKnowsWhatIsHeldAndWhatABrokenDropInHides(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	expectPlan := func(want string) {
		t.Helper()
		var plan nodePlan
		testfleet.Must(t, json.Unmarshal([]byte(node.Run("plan", "--json").OK()), &plan))
		var got []apply.Outcome
		for _, target := range plan.Targets {
			got = append(got, target.Outcome)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("the plan is %+v, and not %s", plan, want)
		}
	}
	target := func(name string) string {
		return fmt.Sprintf("[[target]]\nname = %q\npath = %q\nsecrets = ['app/A']\n", name, node.Path(name))
	}
	testfleet.WriteFile(t, node.Path("node.d/t.toml"), target("moved"))
	node.Run("reload").OK()
	hub.Set("app/A", "one", "--wait").OK()

	testfleet.Must(t, os.Remove(node.Path("node.d/t.toml")))
	testfleet.WriteFile(t, node.Path("node.d/u.toml"), target("moved")+"oops")
	node.Run("reload").Exits(1, "as they last worked: moved")
	testfleet.WriteFile(t, node.Path("node.d/u.toml"), target("moved"))
	expectPlan("[unchanged]")
	hub.Set("app/A", "two", "--wait").Exits(3, config.WhyPaused)
	expectFiles(t, node, "moved", "one")
	expectPlan("[unknown]")

	// With no last good copy the target does not run, and misses what the hub has meanwhile.
	node.Stop()
	testfleet.Must(t, os.Remove(config.LastGoodPath(node.ConfigPath)))
	testfleet.WriteFile(t, node.Path("node.d/u.toml"), target("moved")+"oops")
	node.Start()
	testfleet.WriteFile(t, node.Path("node.d/u.toml"), target("moved")+target("new")+guarded)
	expectPlan("[unknown held]")
	node.Run("reload").OK()
	hub.AwaitTarget("web1", "moved", wire.Current)

	hub.Run("node", "approval", "web1", "on").OK()
	hub.Set("app/A", "three").OK()
	testfleet.Eventually(t, func() error {
		if status := node.Run("status", "--json").Stdout; strings.Count(status, `"state": "held"`) != 2 {
			return errors.New(status)
		}
		return nil
	})
	expectPlan("[held held]")
	testfleet.WriteFile(t, node.Path("node.d/u.toml"), target("moved")+"mode = '0400'\n"+target("new"))
	expectPlan("[changes unknown]")
}
