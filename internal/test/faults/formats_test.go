//go:build soak

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/test/testfleet"
)

// buildNextFormat builds the hub as a later release would be: with a higher format, and a
// new table to which each JSON row is copied. A hub of today could store none of its commits.
func buildNextFormat(t *testing.T) (dir string) {
	dir = t.TempDir()
	var replaced []string
	for name, edits := range map[string][]string{
		"store.go": {fmt.Sprint("const Format = ", store.Format), fmt.Sprint("const Format = ", store.Format+1)},
		"tx.go": {
			"var buckets = []Bucket{", `var buckets = []Bucket{"later",`,
			"func (tx Tx) PutJSON(bucket Bucket, key string, value any) error {",
			`func (tx Tx) PutJSON(bucket Bucket, key string, value any) error {
				if err := tx.In("later").Put([]byte(key), []byte(bucket)); err != nil { return err }`,
		},
	} {
		original, err := filepath.Abs("../../hub/store/" + name)
		testfleet.Must(t, err)
		source, err := os.ReadFile(original)
		testfleet.Must(t, err)
		for i := 0; i < len(edits); i += 2 {
			if !strings.Contains(string(source), edits[i]) {
				t.Fatalf("%s no longer has %q, and this patch must follow it", name, edits[i])
			}
		}
		testfleet.WriteFile(t, filepath.Join(dir, name), strings.NewReplacer(edits...).Replace(string(source)))
		replaced = append(replaced, fmt.Sprintf("%q: %q", original, filepath.Join(dir, name)))
	}
	testfleet.WriteFile(t, dir+"/overlay.json", `{"Replace": {`+strings.Join(replaced, ",")+`}}`)
	execute(t, "env", "CGO_ENABLED=0", "go", "build", "-overlay", dir+"/overlay.json", "-o", dir+"/", "postern/cmd/postern")
	return dir
}

func TestRollingUpgradeToALaterFormat(t *testing.T) {
	next := buildNextFormat(t)
	hubs := testfleet.StartHubs(t, 3)
	nodes := addBothModes(hubs[0], passwordTarget)
	startNext := func(hub *testfleet.Hub) {
		hub.BinDir = next
		hub.Start()
		hub.UnlockQuickly()
	}
	var values []string
	arrives := func(value string) {
		t.Helper()
		push(t, value, nodes...)
		values = append(values, value)
	}

	// The active hub goes first, against the manual's advice.
	oldest := hubs[2]
	for _, hub := range hubs[:2] {
		hub.Stop()
		startNext(hub)
		hubs.AwaitAll()
		arrives("after " + hub.Name)
	}
	hubs.AwaitListed(oldest, func(m api.HubMember) bool { return m.Role == api.HubActive })
	oldest.Run("hub", "transfer", "hub1").Exits(1, "it stores a newer format")

	// While the old hub is away, the others write what it cannot store.
	oldest.Stop()
	hubs[:2].Active()
	arrives("without the old hub")
	oldest.Start()
	oldest.UnlockQuickly()
	hubs.AwaitListed(oldest, func(m api.HubMember) bool { return strings.Contains(m.Fault, "is sent nothing: upgrade it") })
	arrives("beside the old hub")
	oldest.Run("get", "app/PASSWORD").Exits(0, "beside the old hub")
	oldest.Stop()
	oldest.EditDB(func(tx store.Tx) error { // this fails for a later format too
		if tx.In("later") != nil {
			return fmt.Errorf("%s has a table that it does not know", oldest.Name)
		}
		return nil
	})

	startNext(oldest)
	hubs.AwaitAll()
	arrives("after " + oldest.Name)
	for _, hub := range hubs {
		hub.Run("hub", "transfer", hub.Name).OK()
		for i, want := range values {
			hub.Run("get", "app/PASSWORD", "--version", fmt.Sprint(i+1)).Exits(0, want)
		}
		auditRows(t, hub)
	}

	// A hub that is put back to the earlier release refuses its database, and harms nothing.
	oldest.Stop()
	oldest.BinDir = ""
	oldest.Launch()
	if oldest.Exit() == 0 || !strings.Contains(oldest.Log(), "upgrade it") {
		t.Error("the earlier release did not refuse the later format")
	}
	startNext(oldest)
	hubs.AwaitAll()
}
