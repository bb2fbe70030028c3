package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// expectRow returns the page's table row with that id.
func expectRow(t *testing.T, page, id string, wanted ...string) string {
	t.Helper()
	row := regexp.MustCompile(`(?s)<tr id="` + id + `">.*?</tr>`).FindString(page)
	for _, want := range wanted {
		if !strings.Contains(row, want) {
			t.Errorf("the row %s lacks %q:\n%s", id, want, row)
		}
	}
	return row
}

func TestChangesPageCountsOnlyNodesThatHaveATakenBackChange(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Set("app/PASSWORD", "one").OK()
	web1 := hub.AddNode("web1", config.Dial, passwordTarget, "--grant", "app")
	hub.AwaitTarget("web1", "password", wire.Current)
	hub.Reconfigure("[[rollout]]\nprefix = \"app\"\nsoak = \"1h\"")
	hub.Set("app/PASSWORD", "two").OK()
	web1.AwaitFile("password", "two")
	hub.AwaitTarget("web1", "password", wire.Current)
	page := pagesOf(t, hub)

	web1.Stop()
	hub.Run("rollout", "abort", "app").OK()
	expectRow(t, page("changes"), "revision-2", "taken back", "still on 1 ")

	hub.Set("app/PASSWORD", "three", "--no-rollout").OK()
	web1.Start()
	hub.AwaitTarget("web1", "password", wire.Current)
	expectPageToLack(t, expectRow(t, page("changes"), "revision-2", "taken back"), "still on")
}

func TestPagesDateAMoveAndCountIndirectUsers(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Set("b/OLD", "value").OK()
	hub.Run("mv", "b/OLD", "a/NEW").OK()
	hub.Run("link", "c/LINK", "a/NEW").OK()
	hub.Reconfigure(`[[check]]
name = "cache"
kind = "redis"
address = "/run/no-such.sock"
secret = "cache/PASSWORD"
from = ["db1"]
[[rotation]]
check = "cache"
admin_user = "rotator"
admin_secret = "cache/ADMIN"`)
	hub.Set("cache/ADMIN", "value").OK()

	overview, err := api.GetOverview.Do(t.Context(), hub.API, api.OverviewRequest{ChangesBefore: new(uint64(3))})
	testfleet.Must(t, err)
	if move, set := overview.Changes.Changes[0], overview.Changes.Changes[1]; !move.Time.After(set.Time) {
		t.Errorf("the move is dated %s, and the value was set at %s", move.Time, set.Time)
	}
	page := pagesOf(t, hub)
	expectRow(t, page("secrets"), "secret-a/NEW", "1 derived value")
	expectRow(t, page("secrets"), "secret-c/LINK", "derived from a/NEW")
	expectRow(t, page("secrets"), "secret-cache/ADMIN", "the admin of 1 rotation")
	hub.Run("rm", "--purge", "b/OLD").OK()
	expectRow(t, page("changes"), "revision-2", "a/NEW:1")
}

func TestACardExplainsEachStateAndCountsLeftovers(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Set("app/PASSWORD", "one").OK()
	targets := testfleet.RawTarget("missing", "app/MISSING") + passwordTarget
	web1 := hub.AddNode("web1", config.Dial, targets+testfleet.RawTarget("old", "app/PASSWORD"), "--grant", "app")
	hub.AwaitTarget("web1", "old", wire.Current)
	web1.Reconfigure(targets)
	testfleet.WriteFile(t, web1.Path("password"), "edited")
	hub.AwaitTarget("web1", "password", wire.Drifted)
	command := "<code>postern --socket " + hub.Socket
	pagesOf(t, hub)("?state=drifted", command+" set app/MISSING", command+" retry web1/password", "1 leftover file")
}

func TestPagesOfHubsThatCannotDeliver(t *testing.T) {
	t.Parallel()
	hubs := testfleet.StartHubs(t, 3)
	active, standbys := hubs.Active(), hubs.Standbys()
	active.Set("app/PASSWORD", "one").OK()
	active.Set("db/KEY", "one").OK()
	targets := passwordTarget + testfleet.RawTarget("key", "db/KEY") + guarded
	web1 := active.AddNode("web1", config.Dial, "allow_checks = [\"localhost\"]\n"+targets, "--grant", "app,db")
	active.AwaitTarget("web1", "password", wire.Current)
	active.AwaitTarget("web1", "key", wire.Held)
	for _, hub := range hubs {
		hub.Reconfigure(fmt.Sprintf("[[rollout]]\nprefix = \"app\"\nsoak = \"1h\"\n"+
			"[[check]]\nname = \"port\"\nkind = \"tcp\"\naddress = %q\nfrom = [\"web1\"]", standbys[0].Listen))
	}
	active.Run("checks", "run", "port").OK()
	active.Set("app/PASSWORD", "two").OK()
	web1.AwaitFile("password", "two")

	active.Run("lock").OK()
	locked := pagesOf(t, active)
	expectPageToLack(t, locked("review?node=web1", "Review 1 target"), `name="verb"`)
	expectPageToLack(t, locked("rollouts", "rollout abort"), "rollout resume")

	standby := pagesOf(t, standbys[0])
	standby("hubs", "run <code>postern unlock</code> on it")
	standby("rollouts", "only the active hub knows")
	expectPageToLack(t, standby("held", "Only the active hub can list what is held"), "Nothing is held")
	expectPageToLack(t, standby("review?node=web1", "Only the active hub"), "no longer held")
	standby("", "<b>1</b> of 1 unknown")

	standbys[1].Kill()
	active.Kill()
	testfleet.Eventually(t, func() error {
		status := standbys[0].Status()
		c, r := status.Checks[0], status.Rollouts[0]
		if c.Verdict != wire.Unmeasured || c.Reason != "no hub is active" || r.State != api.RolloutPaused {
			return fmt.Errorf("with no majority, the check is %+v and the rollout %+v", c, r)
		}
		return nil
	})
}
