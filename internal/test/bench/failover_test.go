//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

func startHubs(t *testing.T) testfleet.Hubs { return growToThree(t, startHub(t, "")) }

func growToThree(t *testing.T, first *testfleet.Hub) testfleet.Hubs {
	hubs := testfleet.NewHubs(t, 3)
	first.Name, hubs[0] = hubs[0].Name, first
	for _, hub := range hubs[1:] {
		hub.LogLevel, hub.OwnShare = "info", false // as the peers run
		hub.Configure("")
		hub.Start()
	}
	hubs.Join()
	return hubs
}

// addNodeOfEachMode returns their files.
func addNodeOfEachMode(t *testing.T, hub *testfleet.Hub) (files []string) {
	for _, mode := range modes {
		_, own := addNodes(t, hub, 1, mode)
		files = append(files, own...)
	}
	return files
}

// breather is a pause of no fixed length, so that faults do not keep step with heartbeats.
func breather() time.Duration { return time.Second + rand.N(time.Second/2) }

// failovers times faults of the active hub, until a value that was set afterwards is in the files of both kinds of node.
func failovers(t *testing.T, count int, fault func(*testfleet.Hub) (repair func())) (toWrite, toFiles samples) {
	hubs := startHubs(t)
	files := addNodeOfEachMode(t, hubs[0])
	for range count {
		active := hubs.Active()
		var repair func()
		toFiles = append(toFiles, deliveries(t, 1, breather(), files, func(value string) {
			toWrite = append(toWrite, timed(func() {
				repair = fault(active)
				for t.Context().Err() == nil {
					if _, err := set(hubs.Without(active)[rand.N(2)], "app/PASSWORD", value); err == nil {
						return
					}
					time.Sleep(10 * time.Millisecond)
				}
			}))
		})...)
		repair()
		active.Start()
		active.UnlockQuickly()
		hubs.AwaitAll()
	}
	return toWrite, toFiles
}

func TestHubsKill(t *testing.T) {
	var best time.Duration
	t.Run("Vault", func(t *testing.T) {
		kill := func(v *vaultServer) func() { v.kill(); return func() {} }
		figure("Vault, default: kill -9 to the next write", "%s", vaultFailovers(t, defaultVault, 1, kill))
		took := vaultFailovers(t, quickestVault, 4, kill)
		figure("Vault, "+quickestVault.name+": kill -9 to the next write", "%s", took)
		best = took.at(50)
	})
	t.Run("Postern", func(t *testing.T) {
		toWrite, toFiles := failovers(t, many(20), func(hub *testfleet.Hub) func() {
			hub.Signal(syscall.SIGKILL)
			return hub.Kill
		})
		figure("kill -9 to the next write", "%s", toWrite)
		figure("kill -9 to a new value on both kinds of node", "%s", toFiles)
		if best > 0 {
			figure("  as a share of Vault's best", "%.2f", toFiles.at(50).Seconds()/best.Seconds())
		}
	})
}

// silence stops a process, and drops every packet to or from its addresses, in the benchmark's own
// network namespace. So its machine is as good as unplugged.
func silence(t *testing.T, pid int, addresses ...string) (plugIn func()) {
	table := fmt.Sprint("ip silent", pid)
	rules := fmt.Sprintf("add table %s; add chain %[1]s in { type filter hook input priority 0; }", table)
	for _, address := range addresses {
		host, _, _ := net.SplitHostPort(address)
		rules += fmt.Sprintf("; add rule %s in ip daddr %s drop; add rule %[1]s in ip saddr %[2]s drop", table, host)
	}
	load := func(rules string) {
		if output, err := exec.Command(testserver.Need(t, "nft", "nftables"), rules).CombinedOutput(); err != nil {
			t.Errorf("nft: %v\n%s", err, output)
		}
	}
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Error(err)
	}
	load(rules)
	return func() { load("delete table " + table) }
}

func TestHubsSilent(t *testing.T) {
	testserver.Need(t, "nft", "nftables")
	t.Run("Vault", func(t *testing.T) {
		took := vaultFailovers(t, quickestVault, 1, func(v *vaultServer) func() {
			plugIn := silence(t, v.process.Pid, v.addresses[:]...)
			return func() { v.kill(); plugIn() }
		})
		figure("Vault, "+quickestVault.name+": silence to the next write", "%s", took)
	})
	t.Run("Postern", func(t *testing.T) {
		toWrite, toFiles := failovers(t, many(9), func(hub *testfleet.Hub) func() {
			plugIn := silence(t, hub.PID(), hub.Listen)
			return func() { hub.Kill(); plugIn() }
		})
		figure("silence to the next write", "%s", toWrite)
		figure("silence to a new value on both kinds of node", "%s", toFiles)
	})
}

func TestHubsTransfer(t *testing.T) {
	t.Run("Vault", func(t *testing.T) {
		took := vaultFailovers(t, quickestVault, 1, func(v *vaultServer) func() {
			v.insist("sys/step-down", "{}")
			return func() {}
		})
		figure("Vault, "+quickestVault.name+": step-down to the next write", "%s", took)
	})
	t.Run("Postern", func(t *testing.T) {
		hubs := startHubs(t)
		addNodeOfEachMode(t, hubs[0])
		var done atomic.Bool
		var clients sync.WaitGroup
		waits := make([]samples, len(hubs))
		for i, hub := range hubs {
			clients.Go(func() {
				for write := setter(t, hub, "app/PASSWORD"); !done.Load(); time.Sleep(10 * time.Millisecond) {
					waits[i] = append(waits[i], timed(func() { write(fmt.Sprint(hub.Name, len(waits[i]))) }))
				}
			})
		}
		defer clients.Wait()
		defer done.Store(true)
		var took samples
		for range many(20) {
			time.Sleep(breather() / 3)
			from := hubs.Active()
			took = append(took, timed(func() {
				_, err := api.TransferHub.Do(t.Context(), from.API, "")
				testfleet.Must(t, err)
				setter(t, from, "app/AFTER")(time.Now().String())
			}))
			if hubs.Active() == from {
				t.Fatal(from.Name, "is still active")
			}
		}
		done.Store(true)
		clients.Wait()
		all := slices.Concat(waits...)
		figure("transfer to the next write", "%s", took)
		if !t.Failed() {
			figure("  writes on all three hubs meanwhile", "none of %d failed, and the slowest took %s", len(all), ms(all.at(100)))
		}
	})
}
