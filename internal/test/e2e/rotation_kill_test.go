package e2e

import (
	"bytes"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"postern/internal/node/config"
	"postern/internal/test/rotationtest"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
	"postern/internal/wire"
)

// stepMarkers has, for each step, what the replies to the rotating node hold one after another until it begins.
var stepMarkers = map[string][]string{
	"add": {`"add"`}, "prove": {`"add"`, `"attempts"`}, "deliver": {`"add"`, `"pushes"`},
	"retire": {`"retire"`}, "prove-retired": {`"prove-retired"`},
}

func TestARotationEndsByItselfWhenItsHubOrNodeIsKilled(t *testing.T) {
	t.Parallel()
	for name, start := range testserver.Rotatables {
		if name != "redis" && !exhaustiveRotations() {
			continue
		}
		// Each case mostly waits for a lost step's time to pass, so more run at once than there are cores.
		var cases errgroup.Group
		cases.SetLimit(len(stepMarkers))
		for _, victim := range []string{"hub", "node"} {
			for step, markers := range stepMarkers {
				cases.Go(func() error {
					t.Run(name+"/"+victim+"/"+step, func(t *testing.T) { killInTurn(t, start(t), victim == "hub", markers) })
					return nil
				})
			}
		}
		_ = cases.Wait() // none fails
	}
}

func killInTurn(t *testing.T, db *testserver.Rotatable, killsHub bool, markers []string) {
	f := rotationtest.Start(t, testfleet.StartHub(t), db, 1, 0)
	f.SetTimeouts(4 * time.Second)
	node, tap := f.Hub.AddTappedNode("db1", config.Dial, rotationtest.Rotator+testfleet.RawTarget("password", "app/PASSWORD"))
	f.Hub.AwaitTarget("db1", "password", wire.Current)
	awaitCheck(t, f.Hub, rotationtest.Name, wire.Up, "")
	old := f.InForce()

	// The node gets the reply that begins the step, and no later one.
	var asking sync.Mutex
	var begun atomic.Bool
	asking.Lock()
	tap.Lose(func(e testfleet.Exchange) bool {
		if begun.Load() {
			return true
		}
		if bytes.Contains(e.Response, []byte(markers[0])) {
			markers = markers[1:]
		}
		if len(markers) == 0 && killsHub {
			asking.Lock() // `rotate` must have had its answer
			f.Hub.Signal(syscall.SIGKILL)
		}
		begun.Store(len(markers) == 0)
		return false
	})
	asked := f.Hub.Run("rotate", rotationtest.Name)
	asking.Unlock()
	asked.OK()
	testfleet.Eventually(t, func() error {
		if !begun.Load() {
			return errors.New("the step has not begun")
		}
		return nil
	})
	if killsHub {
		f.Hub.Exit()
	} else {
		node.Kill()
	}
	tap.Lose(nil)
	f.Expect(f.InForce())
	if killsHub {
		f.Hub.Start()
		f.Hub.Unlock()
	} else {
		node.Start()
	}
	if r := f.AwaitIdle(); r.Failure != "" {
		t.Fatal(r.Failure)
	}
	f.Expect(f.InForce(), old)
	node.AwaitFile("password", f.InForce().Password)
}
