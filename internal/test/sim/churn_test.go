package sim

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
)

var passers = flag.Int("ephemeral", 6, "how many nodes come and go in TestOnlyAuditRowsAndExposureRemainOfEphemeralNodes")

// passerMark is in the name of each node that comes and goes, and in that of a secret which only it selects.
const passerMark = "passer"

func TestOnlyAuditRowsAndExposureRemainOfEphemeralNodes(t *testing.T) {
	t.Parallel()
	Run(t, alerting+Checks+follows+staged("app")+"waves = ['rest']\nsoak = '0s'\n", func(w *World) {
		w.Force("app/PW@0", "db/USER@0", "db/PW@0"+Wrong, "own/KEY@0")
		w.AddNode("stays")
		// The first crowd leaves what any use of the hub does, such as a finished rollout.
		atOnce := min(*passers/2, 100)
		traces := w.passThrough(0, atOnce)
		backup, rows, heap := len(w.Backup()), w.countRows(), heapInUse()
		auditBefore := w.auditBytes()
		for first := atOnce; first < *passers; first += atOnce {
			traces = append(traces[:min(len(traces), atOnce)], w.passThrough(first, atOnce)...)
		}

		traces = append(traces, passerMark)
		mayComeBack := func(place string) bool { return strings.Contains(place, "ephemeral/lapsed/") }
		for _, place := range slices.Concat(slices.DeleteFunc(w.findOnDisk(traces), mayComeBack), findInMemory(w.Hub, traces)) {
			t.Error("a node has left a trace in", place)
		}
		for table, count := range w.countRows() {
			// Each crowd is sent a new value, whose versions and rollout are no node's.
			ofValues := []store.Bucket{store.Versions, store.Fates, store.Traces, store.Exposures, store.Rollouts}
			switch {
			case table == store.Holders:
				expect(w, "rows for the nodes' numbers and names", count, rows[table]+2*(*passers-atOnce))
			case table == store.Meta:
				expect(w, "rows for the nodes that may come back", count, rows[table]+*passers-atOnce)
			case table != store.Audit && table != store.Outbox && !slices.Contains(ofValues, table):
				expect(w, "rows in "+string(table), count, rows[table])
			}
		}
		w.expectReminder("", 0)
		expect(w, "the first is known to have had a value", strings.Contains(w.search(Root, api.SearchRequest{ExposedTo: []string{passerMark + "-0"}}), "own/KEY"), true)
		const freePages, lapsedRow = 256 << 10, 2 << 10
		grown, audited := len(w.Backup())-backup, w.auditBytes()-auditBefore
		if grown > audited+audited/10+freePages+lapsedRow*(*passers) {
			t.Errorf("the backup has grown by %d bytes, and the audit log by only %d", grown, audited)
		}
		t.Logf("%d nodes: the backup grew by %d KiB from %d, the audit log by %d KiB, and the heap by %d KiB",
			*passers, grown>>10, backup>>10, audited>>10, (heapInUse()-heap)>>10)

		w.Nodes[0].Stop()
		w.StopHub()
		w.Pass(8 * 24 * time.Hour)
		w.StartHub()
		w.Pass(time.Minute)
		expect(w, "some may come back after a week", slices.ContainsFunc(w.findOnDisk(traces), mayComeBack), false)
	})
}

// passThrough has nodes enrol, use every part of the hub, and vanish. It returns their ids.
func (w *World) passThrough(first, count int) (ids []string) {
	request := api.InviteRequest{
		Name: passerMark, Count: count + 1, Life: time.Hour, Ephemeral: 2 * time.Minute,
		Grants: []string{"app", "own"}, Labels: []string{"role=web", "kind=" + passerMark},
	}
	invited, err := w.Hub.Invite(Root, request)
	w.Must(err)
	for i := range count {
		host := fmt.Sprint(first + i)
		n := w.NewNode(passerMark+"-"+host, Target("env", "app/PW"), Source("cert", followed),
			Target("own", "own/*", "own/"+passerMark+host+"/*")+guarded)
		n.Write("cert", followed+"@0")
		w.Must(n.EnrolWith(invited.Token, host))
		n.Start()
		ids = append(ids, string(w.Hub.Registry.Named(n.Name).ID))
	}
	w.Rest()
	w.ApproveAll()
	value := fmt.Sprint("app/PW@", first+1)
	w.Set(value)
	w.Pass(time.Minute)
	w.expectFiles("env", value, w.Nodes[1:]...)
	w.expectFiles("own", "own/KEY@0", w.Nodes[1:]...)
	if first == 0 && (w.findOnDisk(ids) == nil || !underRaceDetector && findInMemory(w.Hub, ids) == nil) {
		w.T.Fatal("the search finds not even the nodes that are there")
	}
	for _, n := range w.Nodes[1:] {
		n.Stop()
		w.Must(os.RemoveAll(n.dir))
	}
	w.Nodes = slices.Delete(w.Nodes, 1, len(w.Nodes))
	w.Must(Err(w.Hub.CancelInvites(Root, []string{passerMark})))
	w.Pass(9 * time.Minute) // their silence, and the hub's slowest tidying
	return ids
}

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func (w *World) eachTable(visit func(store.Bucket, *store.Table)) {
	w.Must(w.Hub.DB.View(func(tx store.Tx) error {
		for _, name := range store.Tables() {
			visit(name, tx.In(name))
		}
		return nil
	}))
}

func (w *World) countRows() map[store.Bucket]int {
	counts := map[store.Bucket]int{}
	w.eachTable(func(name store.Bucket, table *store.Table) { counts[name] = table.Stats().KeyN })
	return counts
}

func (w *World) auditBytes() (size int) {
	w.eachTable(func(name store.Bucket, table *store.Table) {
		if stats := table.Stats(); name == store.Audit {
			size = stats.LeafAlloc + stats.BranchAlloc
		}
	})
	return size
}

// findOnDisk searches nodes.json, and every table but the audit log, the vault's history
// of who set what, the holders of values, and the alerts that the webhook has yet to take.
func (w *World) findOnDisk(traces []string) (places []string) {
	search := func(place string, data []byte) {
		if slices.ContainsFunc(traces, func(trace string) bool { return bytes.Contains(data, []byte(trace)) }) {
			places = append(places, place)
		}
	}
	file, err := os.ReadFile(filepath.Join(w.hubState(), registry.File))
	w.Must(err)
	search(registry.File, file)
	var searchTable func(name store.Bucket, table *store.Table)
	searchTable = func(name store.Bucket, table *store.Table) {
		if slices.Contains([]store.Bucket{store.Audit, store.Outbox, store.Versions, store.Heads, store.Holders}, name) {
			return
		}
		w.Must(table.ForEach(func(key, value []byte) error {
			if bytes.HasPrefix(key, []byte("upload\x00")) { // one row for each secret says who last set it
				return nil
			}
			search(fmt.Sprintf("%s, at %q", name, key), slices.Concat(key, value))
			if inner := table.Bucket(key); inner != nil {
				searchTable(name, inner)
			}
			return nil
		}))
	}
	w.eachTable(searchTable)
	return places
}
