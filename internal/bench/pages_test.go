//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"
	"time"

	"postern/internal/hub/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/node/config"
	"postern/internal/secret"
	"postern/internal/testfleet"
	"postern/internal/wire"
)

const pagesHub = `
[[rollout]]
prefix = "app"

[[check]]
name = "closed"
kind = "tcp"
address = "127.0.0.1:1"
from = ["web1"]
`

// TestPages times every page of the dashboard as one thing after another grows large.
func TestPages(t *testing.T) {
	for _, size := range []struct {
		name                       string
		targets, each, bytes, rows int
	}{
		{"100 secrets", 25, 4, 20, 0},
		{"100,000 secrets", 25, 4000, 20, 0},
		{"1 MiB values", 25, 1, wire.MaxValue, 0},
		{"256 targets", wire.MaxTargets, 1, 20, 0},
		{"1,000,000 audit rows", 25, 4, 20, 1_000_000},
	} {
		t.Run(size.name, func(t *testing.T) {
			hub := startHub(t, pagesHub)
			if size.rows > 0 {
				lengthenLog(hub, size.rows)
			}
			fillPages(t, hub, size.targets, size.each, size.bytes)
			timePages(t, hub, size.name)
		})
	}
}

func lengthenLog(hub *testfleet.Hub, rows int) {
	const batch = 50_000
	hub.Stop()
	for range rows / batch {
		hub.EditDB(func(tx store.Tx) (err error) {
			for i := 0; i < batch && err == nil; i++ {
				node := fmt.Sprint("old", i%1000)
				err = audit.Append(tx, audit.Row{Actor: "node:" + node, Action: "deliver", Node: node, Target: "env", Secrets: []audit.Secret{{Name: "old/PASSWORD", Version: uint64(i)}}})
			}
			return err
		})
	}
	hub.Start()
	hub.Unlock()
}

// fillPages leaves every secret sent to web1, changed again in a rollout, and held for db1.
func fillPages(t *testing.T, hub *testfleet.Hub, targets, each, bytes int) {
	setAll := func(letter string, atOnce bool) {
		values := secret.Set{}
		for i := range targets * each {
			values[fmt.Sprintf("app/f%d/KEY_%d", i/each, i%each)] = secret.New([]byte(strings.Repeat(letter, bytes)))
		}
		_, err := api.Set.Do(t.Context(), hub.API, api.SetRequest{Values: api.ValuesOf(values), NoRollout: atOnce})
		testfleet.Must(t, err)
	}
	var settings string
	for i := range targets {
		settings += fmt.Sprintf("[[target]]\nname = \"t%d\"\npath = \"t%[1]d\"\nformat = \"sh\"\nsecrets = [\"app/f%[1]d/*\"]\n", i)
	}
	awaitAll := func(node string, state wire.TargetState) {
		for i := range targets {
			hub.AwaitTarget(node, fmt.Sprint("t", i), state)
		}
	}
	setAll("a", true)
	hub.AddNode("web1", config.Dial, settings).Run("wait", fmt.Sprint("t", targets-1)).OK()
	awaitAll("web1", wire.Current)
	hub.AddNode("db1", config.Dial, settings, "--grant", "app", "--require-approval")
	setAll("b", false)
	awaitAll("web1", api.Staged)
	awaitAll("db1", wire.Held)
}

func timePages(t *testing.T, hub *testfleet.Hub, when string) {
	jar, err := cookiejar.New(nil)
	testfleet.Must(t, err)
	ui, browser := hub.UI(), &http.Client{Jar: jar}
	get := func(address string) (landed string, size int64) {
		response, err := browser.Get(address)
		testfleet.Must(t, err)
		defer response.Body.Close()
		if size, err = io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s, %v", address, response.Status, err)
		}
		return response.Request.URL.String(), size
	}
	home, _ := get(ui.Link())
	time.Sleep(2 * time.Second) // for the hub to collect what filling it left
	for _, page := range []string{
		"", "?q=f7", "node?name=web1", "checks", "check?name=closed", "rollouts", "held", "held?q=f7/key_0", "review", "review?node=db1&name=t7",
		"audit", "audit?node=web1", "audit?name=app/f7/KEY_0", "audit?name=nothing",
	} {
		const count = 15
		var took samples
		var size int64
		ran := cpuDuring(t, func() { took = repeat(count, func(int) { _, size = get(home + page) }) }, hub.PID())
		figure(when+": "+cmp.Or(page, "fleet"), "%s, hub CPU %s, %d bytes", took, ms(ran/count), size)
	}
}
