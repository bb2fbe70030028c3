//go:build bench

package bench

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/test/testfleet"
)

// perSecond is how often 16 clients complete work.
func perSecond(t *testing.T, work func(client, i int) error) float64 {
	const period = 2 * time.Second
	var done atomic.Int64
	var clients sync.WaitGroup
	started := time.Now()
	for client := range 16 {
		clients.Go(func() {
			for i := 0; time.Since(started) < period; i++ {
				if err := work(client, i); err != nil {
					t.Error(err)
					return
				}
				done.Add(1)
			}
		})
	}
	clients.Wait()
	return float64(done.Load()) / time.Since(started).Seconds()
}

// inTurns has the two take turns, since a shared machine's speed drifts.
func inTurns(t *testing.T, what string, turns int, vault, postern func(client, i int) error) {
	var theirs, ours float64
	for range turns {
		theirs += perSecond(t, vault) / float64(turns)
		ours += perSecond(t, postern) / float64(turns)
	}
	figure(what+", 16 clients", "Vault %.0f, Postern %.0f a second: %.1f times", theirs, ours, ours/theirs)
}

func writesInTurns(t *testing.T, what string, turns int, v *vaultServer, hub *testfleet.Hub) {
	inTurns(t, what, turns, func(client, i int) error {
		return v.put(fmt.Sprint("c", client), fmt.Sprint(i))
	}, func(client, i int) error {
		_, err := set(hub, fmt.Sprint("app/C", client), fmt.Sprint(i))
		return err
	})
}

func TestThroughput(t *testing.T) {
	v, hub := startVault(t), startHub(t, "")
	figure("Vault: one command-line put", "%s", repeat(20, func(i int) { v.putByCommand(fmt.Sprint(i)) }))
	figure("one command-line set", "%s", repeat(100, func(i int) { hub.Pipe(fmt.Sprint(i), "set", "app/COMMAND").OK() }))
	writesInTurns(t, "durable, audited writes", 5, v, hub)
	inTurns(t, "audited reads", 5, func(client, _ int) error {
		return v.call(fmt.Sprint("kv/data/c", client), "", nil)
	}, func(client, _ int) error {
		_, err := api.Get.Do(t.Context(), hub.API, api.Ref{Name: fmt.Sprint("app/C", client)})
		return err
	})
}
