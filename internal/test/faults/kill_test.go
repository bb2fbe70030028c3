package faults

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// busyValue spans several pages, and any part of it tells what the whole must be.
func busyValue(n int) string { return strings.Repeat(fmt.Sprintf("%07d\n", n), 2048) }

func receipt(n int) string { return fmt.Sprint("receipts/", n) }

// changeConstantly returns the changes that the hub acknowledged. Each also
// sets a name of its own, since the next change would hide a lost one.
func changeConstantly(ctx context.Context, hub *testfleet.Hub) (acknowledged []int) {
	for n := 1; ctx.Err() == nil; n++ {
		values := api.Values{"app/BUSY": plain(busyValue(n)), receipt(n): plain(fmt.Sprint(n))}
		if _, err := api.Set.Do(hub.Context(), hub.API, api.SetRequest{Values: values}); err == nil {
			acknowledged = append(acknowledged, n)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return acknowledged
}

// wholeBusyFile passes any value: the file may go back, since a start undoes an unfinished apply.
func wholeBusyFile(node *testfleet.Node) error {
	var n int
	content := node.File("busy")
	if _, err := fmt.Sscanf(content, "%d", &n); err != nil || content != busyValue(n) {
		return fmt.Errorf("%s has %d bytes that begin %.20q", node.Name, len(content), content)
	}
	return nil
}

// readConstantly fails the test if a node's file is ever less than whole.
func readConstantly(ctx context.Context, t *testing.T, node *testfleet.Node) {
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if err := wholeBusyFile(node); err != nil {
			t.Error(err)
			return
		}
	}
}

// rareTarget changes once before each kill, so that no later change pays a
// forgotten reload. Its service logs each value that it loads.
func rareTarget(node *testfleet.Node) string {
	return testfleet.RawTarget("rare", "app/"+node.Name) + fmt.Sprintf(
		`reload = ["sh", "-c", 'sleep 0.005; read -r value <"$0"; echo "$value" >>"$0.loaded"', %q]`, node.Path("rare"))
}

func awaitReload(t *testing.T, node *testfleet.Node, value string) {
	t.Helper()
	node.AwaitFile("rare", value+"\n")
	testfleet.Eventually(t, func() error {
		if !strings.HasSuffix(node.File("rare.loaded"), value+"\n") {
			return fmt.Errorf("%s wrote %q and never reloaded", node.Name, value)
		}
		return nil
	})
}

func TestKillsAtRandomMoments(t *testing.T) {
	shareMachine(t)
	random := seeded(t)
	hub := testfleet.StartHub(t)
	testfleet.Must(t, set(hub, "app/BUSY", busyValue(0)))
	nodes := addBothModes(hub, "")
	for _, node := range nodes {
		testfleet.Must(t, set(hub, "app/"+node.Name, "first\n"))
		node.Reconfigure(testfleet.RawTarget("busy", "app/BUSY") + rareTarget(node))
		// A first apply that is cut short is undone, which leaves no file.
		hub.AwaitTarget(node.Name, "busy", wire.Current)
	}

	ctx, stop := context.WithCancel(t.Context())
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	stopReads := crowdReads(t, hub)
	var acknowledged []int
	background.Go(func() { acknowledged = changeConstantly(ctx, hub) })
	for _, node := range nodes {
		background.Go(func() { readConstantly(ctx, t, node) })
	}

	kills := map[string]int{}
	kill := func(name string, p *testfleet.Process) {
		for again := true; again; kills[name]++ {
			time.Sleep(time.Duration(random.Int64N(int64(40 * time.Millisecond))))
			p.Kill()
			if again = random.IntN(5) == 0; again {
				p.Launch() // to be killed while it recovers
			}
		}
	}
	for round := 0; kills["hub"]+kills["nodes"] < scale(15, 1000) && !t.Failed(); round++ {
		node, value := nodes[random.IntN(len(nodes))], fmt.Sprint("round ", round)
		testfleet.Must(t, set(hub, "app/"+node.Name, value+"\n"))
		if random.IntN(3) == 0 {
			kill("hub", hub.Process)
			hub.Start()
			hub.UnlockQuickly()
			continue
		}
		kill("nodes", node.Process)
		node.Start()
		awaitReload(t, node, value)
	}
	stop()
	background.Wait()
	stopReads()

	for _, node := range nodes {
		node.AwaitFile("busy", hub.Run("get", "app/BUSY").OK())
		hub.AwaitTarget(node.Name, "busy", wire.Current)
		hub.AwaitTarget(node.Name, "rare", wire.Current)
		awaitReload(t, node, strings.TrimSpace(hub.Run("get", "app/"+node.Name).OK()))
		expectNoLitter(t, node, "busy", "rare", "rare.loaded")
	}
	expectStoredAndAudited(t, hub, acknowledged)
	t.Logf("kills %v; %d changes acknowledged; %d audit rows", kills, len(acknowledged), auditRows(t, hub))
}

// expectNoLitter looks for staged copies of secrets that a kill left beside the files.
func expectNoLitter(t *testing.T, node *testfleet.Node, files ...string) {
	t.Helper()
	entries, err := os.ReadDir(node.Dir)
	testfleet.Must(t, err)
	for _, entry := range entries {
		if !slices.Contains(append(files, "state", "node.toml", ".node.toml.last-good", "node.log"), entry.Name()) {
			t.Errorf("%s has left %s behind", node.Name, entry.Name())
		}
	}
}

func expectStoredAndAudited(t *testing.T, hub *testfleet.Hub, acknowledged []int) {
	if len(acknowledged) == 0 {
		t.Fatal("no change was acknowledged")
	}
	audited := map[string]bool{}
	testfleet.Must(t, api.Audit.Each(t.Context(), hub.API, api.AuditRequest{Prefix: "receipts"}, func(rows []audit.Entry) error {
		for _, row := range rows {
			for _, s := range row.Secrets {
				audited[s.Name] = true
			}
		}
		return nil
	}))
	stored, err := api.Export.Do(t.Context(), hub.API, "receipts")
	testfleet.Must(t, err)
	for _, n := range acknowledged {
		if got := string(stored[receipt(n)].Expose()); got != fmt.Sprint(n) || !audited[receipt(n)] {
			t.Errorf("change %d was acknowledged; it holds %q, and audited is %v", n, got, audited[receipt(n)])
		}
	}
}
