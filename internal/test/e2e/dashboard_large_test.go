package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/node/config"
	"postern/internal/secret"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// pagesOf returns a function that fetches a page of the hub's dashboard, which must have all that it is given.
func pagesOf(t *testing.T, hub *testfleet.Hub) func(path string, wanted ...string) string {
	return pagesBehind(t, hub.UI().Link())
}

func pagesBehind(t *testing.T, link string) func(path string, wanted ...string) string {
	home, cookie := signIn(t, link)
	return func(path string, wanted ...string) string {
		t.Helper()
		_, page := fetch(t, home+path, nil, "Cookie", cookie)
		for _, want := range wanted {
			if !strings.Contains(page, want) {
				t.Errorf("/%s lacks %q:\n%.6000s", path, want, page)
			}
		}
		return page
	}
}

func TestPagesCountWhatTheyDoNotList(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Reconfigure("[[rollout]]\nprefix = \"app\"\nsoak = \"1h\"")
	setAll := func(value string) {
		values := secret.Set{}
		for i := range 3000 {
			values[fmt.Sprintf("app/K%04d", i)] = secret.New([]byte(value))
		}
		_, err := api.Set.Do(t.Context(), hub.API, api.SetRequest{Values: api.ValuesOf(values)})
		testfleet.Must(t, err)
	}
	target := func(name string) string {
		return fmt.Sprintf("[[target]]\nname = %q\npath = %[1]q\nformat = \"sh\"\nsecrets = [\"app/*\"]\n", name)
	}
	setAll("one")
	hub.AddNode("web1", config.Dial, target("a"))
	hub.AddNode("db1", config.Dial, target("a")+target("b"), "--grant", "app", "--require-approval")
	hub.AwaitTarget("web1", "a", wire.Current)
	setAll("two")
	hub.Eventually(func() error {
		open := hub.Status().Rollouts
		if len(open) != 1 {
			return fmt.Errorf("%d rollouts are open", len(open))
		}
		if r := open[0]; r.Released != 1 || r.Nodes != 2 || len(r.Secrets) != 3000 {
			return fmt.Errorf("the rollout of %d secrets is on %d of %d nodes", len(r.Secrets), r.Released, r.Nodes)
		}
		return nil
	})

	// db1 was held before, so it is not in the first wave, and still awaits the first change.
	page := pagesOf(t, hub)
	for path, wanted := range map[string][]string{
		"node?name=web1":   {"the first 200", "app/K0199", " node show web1</code>"},
		"rollouts":         {"3,000 secrets", "on 1 of 2 nodes"},
		"held":             {"app/K0007:1", "and 2,992 more"},
		"held?q=k2999+DB1": {"push-db1/a", "push-db1/b"},
		"held?q=k3000":     {"No held push matches"},
		"held?node=db1":    {"&amp;node=db1\">Review change 1"},
		"audit":            {"app/K0007:2 and 2992 more"},
	} {
		if size := len(page(path, wanted...)); size > 25_000 {
			t.Errorf("/%s has %d bytes", path, size)
		}
	}
	page("review", "app/K2047:1", "and 952 more", "Approve 2 targets")
	page("review?node=db1&name=b", "app/K2999:1", "Approve 1 target")

	web1 := "web1"
	all := api.Query{Limit: api.MaxPage}
	o, err := api.GetOverview.Do(t.Context(), hub.API, api.OverviewRequest{Nodes: all, Held: all, Node: &web1})
	testfleet.Must(t, err)
	if listed := strings.Count(fmt.Sprint(o), "app/K"); listed != 200+2*8 {
		t.Errorf("an overview lists %d names", listed)
	}
}

func TestALongAuditLogIsReadInParts(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Set("app/EARLY", "one").OK() // row 2
	hub.Stop()
	hub.EditDB(func(tx store.Tx) (err error) {
		for audit.Last(tx) < api.AuditReach+50 && err == nil {
			err = audit.Append(tx, audit.Row{Action: "renew", Node: fmt.Sprint("web", (audit.Last(tx)+1)%1000)})
		}
		return err
	})
	hub.Start()

	page := pagesOf(t, hub)
	expect := func(path, first, last string, wanted ...string) {
		t.Helper()
		rows := regexp.MustCompile(`id="row-(\d+)"`).FindAllStringSubmatch(page(path, wanted...), -1)
		if len(rows) == 0 || rows[0][1] != first || rows[len(rows)-1][1] != last {
			t.Errorf("/%s has the rows %v, not %s to %s", path, rows, first, last)
		}
	}
	expect("audit", "100050", "99951", "data-live", `href="?before=99951" rel="next"`)
	expect("audit?before=99951", "99950", "99851")
	expect("audit?node=web7", "100007", "1007", `href="?before=1007&amp;node=web7" rel="next"`)
	page("audit?name=app", "Nothing matches as far back as row 51", `href="?before=51&amp;name=app" rel="next"`)
	expect("audit?name=app&before=51", "2", "2")
	if end := page("audit?before=101"); strings.Contains(end, "Older") || strings.Contains(end, "data-live") {
		t.Error("the log's first page leads further, or refreshes")
	}

	for flags, want := range map[string][]uint64{
		"--node web7 --limit 3": {98007, 99007, 100007},
		"--name app --limit 50": {2},
		"--name app --since 1h": {2},
		"--name app/E":          nil,
		"--name none --limit 1": nil,
	} {
		var got []uint64
		for _, e := range testfleet.JSON[[]audit.Entry](hub, strings.Fields("audit "+flags)...) {
			got = append(got, e.Seq)
		}
		if !slices.Equal(got, want) {
			t.Errorf("audit %s gives the rows %v, not %v", flags, got, want)
		}
	}
	largest, rows := 0, 0
	testfleet.Must(t, api.Audit.Each(t.Context(), hub.API, api.AuditRequest{Limit: 4321}, func(part []audit.Entry) error {
		largest, rows = max(largest, len(part)), rows+len(part)
		return nil
	}))
	if largest > 2000 || rows != 4321 {
		t.Errorf("%d rows came in parts of up to %d", rows, largest)
	}
	hub.Run("audit", "verify").Exits(0, "100050 rows is whole")
}
