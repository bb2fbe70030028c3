// Package sim runs a real hub and real nodes in one process, on the clock of
// testing/synctest, so that an hour of rollouts and retries takes milliseconds.
// Start at [Run]. Only the edges are fakes: the network (conn.go), and the
// services that read the files and answer the checks (services.go).
//
// Each value names its own secret (values.go), so a test can tell what a node
// holds from its files alone, and need not believe the hub.
package sim

import (
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/api"
	"postern/internal/hub"
	"postern/internal/test/testdisk"
)

// World is one hub and its nodes. One goroutine starts and stops them.
type World struct {
	T *testing.T
	// Hub is replaced by each start, and nil while the hub is stopped.
	Hub   *hub.Hub
	Nodes []*Node
	// Database answers the checks and the rotations at DatabaseAddress.
	Database Database

	dir string
	// replicated gives the hub a standby.
	replicated bool
	// hubs, if set, gives the next hub its place among several.
	hubs func() api.Hubs
	// stirred counts what may be the start of more: answers to nodes, and reloads.
	stirred atomic.Int64
	// untilLoss counts answers down to one that is lost.
	untilLoss atomic.Int64
	// delay, if set, may hold up an answer on its way to a node.
	delay atomic.Pointer[func(answer []byte)]

	mu   sync.Mutex
	life *hubLife
	// linksChanged is closed when a node that could not connect may now.
	linksChanged chan struct{}
}

// Run calls test with an unlocked hub that has this config, and an empty vault.
func Run(t *testing.T, hubConfig string, test func(*World)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &World{T: t, dir: testdisk.TempDir(t), linksChanged: make(chan struct{})}
		defer w.stop()
		w.writeHubConfig(hubConfig)
		w.makeVault()
		w.StartHub()
		test(w)
	})
}

func (w *World) stop() {
	for _, n := range w.Nodes {
		n.Stop()
	}
	w.StopHub()
}

// Must ends the test on any error.
func (w *World) Must(errs ...error) {
	w.T.Helper()
	if err := errors.Join(errs...); err != nil {
		w.T.Fatal(err)
	}
}

// Err drops a call's result.
func Err[Result any](_ Result, err error) error { return err }

// Pass lets time go by, and then all that needs no more of it happen.
func (w *World) Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// quiet is longer than a node waits between two reloads, or before it reports.
const quiet = 700 * time.Millisecond

// Rest lets time go by until the nodes that can connect have, and nothing has stirred for a moment.
// A soak or a back-off may still be running.
func (w *World) Rest() {
	w.T.Helper()
	for range 200 {
		before := w.stirred.Load()
		w.Pass(quiet)
		if w.stirred.Load() == before && !w.awaitsConnection() {
			return
		}
	}
	w.T.Fatal("the hub and its nodes never come to rest")
}

// Finish lets enough time go by for any rollout that can end to do so.
func (w *World) Finish() {
	w.T.Helper()
	w.Pass(2 * time.Minute)
	w.Rest()
}

// logger is silent unless POSTERN_SIM_LOG is set.
func (w *World) logger(name string) *slog.Logger {
	if os.Getenv("POSTERN_SIM_LOG") == "" {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(w.T.Output(), nil)).With("on", name)
}
