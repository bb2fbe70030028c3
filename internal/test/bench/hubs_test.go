//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

func TestHubsChangeToFile(t *testing.T) {
	single, hubs := startHub(t, ""), startHubs(t)
	for _, mode := range modes {
		_, ofSingle := addNodes(t, single, 1, mode)
		nodes, ofThree := addNodes(t, hubs.Active(), 1, mode)
		var one, three samples
		for range many(8) { // in turns, since a shared machine's speed drifts
			one = append(one, deliveries(t, 4, changeGap, ofSingle, setter(t, single, "app/PASSWORD"))...)
			three = append(three, deliveries(t, 4, changeGap, ofThree, setter(t, hubs.Active(), "app/PASSWORD"))...)
		}
		figure(fmt.Sprintf("change to file, one hub, %s", mode), "%s", one)
		figure(fmt.Sprintf("change to file, three hubs, %s", mode), "%s: %.1f times", three, three.at(50).Seconds()/one.at(50).Seconds())
		for _, hub := range []*testfleet.Hub{single, hubs.Active()} {
			hub.Run("node", "revoke", nodes[0].Name).OK() // or it would share the disk with the next
		}
	}
}

func TestHubsThroughput(t *testing.T) {
	for _, tuning := range []vaultTuning{defaultVault, quickestVault} {
		t.Run(tuning.name, func(t *testing.T) {
			v, hub := startVaultCluster(t, tuning.setting).active(), startHubs(t).Active()
			writesInTurns(t, "writes to three; Vault: "+tuning.name, 3, v, hub)
		})
	}
}

func TestHubsTenThousandDialling(t *testing.T) {
	count := many(10_000)
	first := startHub(t, "")
	setter(t, first, "app/PASSWORD")("first")
	nodes := enrolSimulated(t, first, count, config.Dial, api.InviteRequest{Name: "n"})
	// The hub grows under a running fleet, so the nodes know the others only from its replies.
	for crowd := range slices.Chunk(nodes, 2000) {
		startElsewhere(t, crowd)
	}
	awaitCurrent(t, first, count)
	hubs := growToThree(t, first)
	figure(fmt.Sprintf("%d dialling, three hubs: a change confirmed by all", count), "%s", ms(confirmed(t, hubs.Active(), count)))
	time.Sleep(5 * time.Second)

	lost := hubs.Active()
	var next *testfleet.Hub
	back := timed(func() {
		lost.Kill()
		next = hubs.Without(lost).Active()
		awaitCurrent(t, next, count)
	})
	figure(fmt.Sprintf("%d dialling: all back after kill -9", count), "%.1f s", back.Seconds())
	figure("  and then a change confirmed by all", "%s", ms(confirmed(t, next, count)))
	figure("  the new active hub's peak memory", "%.0f MiB", memory(t, next.PID(), "VmHWM"))
}

// simulatedDirs is the variable that lists the state directories of TestSimulatedNodes.
const simulatedDirs = "POSTERN_BENCH_NODES"

// startElsewhere runs nodes in a process of their own. Each has connections to two hubs,
// and keeps the term on disk, so one process has too few descriptors for all.
func startElsewhere(t *testing.T, nodes []*simulated) {
	var dirs []string
	for _, s := range nodes {
		dirs = append(dirs, s.dir)
	}
	list := filepath.Join(t.TempDir(), "nodes")
	testfleet.WriteFile(t, list, strings.Join(dirs, "\n"))
	// At this priority five such processes have the share of the cores that one would have. Real nodes take none from a hub.
	command := exec.Command("nice", "-n", "7", os.Args[0], "-test.v", "-test.run", "^TestSimulatedNodes$")
	command.Env = append(os.Environ(), simulatedDirs+"="+list, "POSTERN_BIN="+filepath.Dir(testfleet.Binary("postern")), "GOGC=300")
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testfleet.Must(t, command.Start())
	t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
}

// TestSimulatedNodes is the process of startElsewhere, and runs until it is killed.
func TestSimulatedNodes(t *testing.T) {
	list := os.Getenv(simulatedDirs)
	if list == "" {
		t.Skip("another test starts it")
	}
	for dir := range strings.SplitSeq(readFile(t, list), "\n") {
		(&simulated{dir: dir}).start(t, false)
		time.Sleep(5 * time.Millisecond)
	}
	time.Sleep(time.Hour)
}
