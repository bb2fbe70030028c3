//go:build bench

package bench

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

func TestTenThousandDialling(t *testing.T) {
	const count = 10_000
	defer debug.SetGCPercent(debug.SetGCPercent(300)) // real nodes do not share one heap of gigabytes
	hub := startHub(t, "")
	setter(t, hub, "app/PASSWORD")("first")
	var nodes []*simulated
	for _, batch := range []string{"a", "b", "c", "d"} {
		took := timed(func() {
			nodes = append(nodes, enrolSimulated(t, hub, count/4, config.Dial, api.InviteRequest{Name: batch})...)
		})
		figure(fmt.Sprintf("enrolling nodes %d to %d", len(nodes)-count/4+1, len(nodes)), "%.1f s", took.Seconds())
	}
	for _, s := range nodes {
		s.start(t, true)
		time.Sleep(time.Millisecond)
	}
	awaitCurrent(t, hub, count)
	var took samples
	before := cpu(t, os.Getpid())
	spent := cpuDuring(t, func() { took = changes(t, hub, count) }, hub.PID())
	figure("10,000 dialling: a change confirmed by all", "%s", took)
	figure("  CPU for each change", "hub %.1f s, simulated nodes %.1f s", spent.Seconds()/float64(len(took)), (cpu(t, os.Getpid())-before).Seconds()/float64(len(took)))
	const idle = 50 * time.Second // two periods of held beats
	figure("10,000 dialling: idle hub", "%.1f%% of a core", 100*cpuDuring(t, func() { time.Sleep(idle) }, hub.PID()).Seconds()/idle.Seconds())
	figure("10,000 dialling: postern status", "%s", repeat(3, func(int) { hub.Run("status").OK() }))
	figure("10,000 dialling: the hub's peak memory", "%.0f MiB", memory(t, hub.PID(), "VmHWM"))
	hub.Stop()
	figure("10,000 dialling: all back after a hub restart", "%.1f s", timed(func() {
		hub.Start()
		hub.Unlock()
		awaitCurrent(t, hub, count)
	}).Seconds())
	figure("10,000 dialling: peak memory during that", "%.0f MiB", memory(t, hub.PID(), "VmHWM"))
	hub.Kill()
}

func TestTwoThousandListening(t *testing.T) {
	const count = 2000
	hub := startHub(t, "")
	setter(t, hub, "app/PASSWORD")("first")
	nodes := enrolSimulated(t, hub, count, config.Listen, api.InviteRequest{Name: "l"})
	for _, s := range nodes {
		s.start(t, false)
	}
	awaitCurrent(t, hub, count)
	figure("2,000 listening: a change confirmed by all", "%s", changes(t, hub, count))
	for i := 0; i < count; i += 2 {
		nodes[i].stop()
		hole, err := net.Listen("tcp", nodes[i].address) // it takes connections, and never answers
		testfleet.Must(t, err)
		defer hole.Close()
	}
	figure("2,000 listening, half black holes: confirmed by the live half", "%s", changes(t, hub, count/2))
	figure("2,000 listening: the hub's peak memory", "%.0f MiB", memory(t, hub.PID(), "VmHWM"))
	hub.Kill()
}

// TestSafeChange times each command on a small and a large fleet, until its nodes are done.
func TestSafeChange(t *testing.T) {
	for _, count := range []int{10, 1000} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			redis := testserver.StartRedis(t, "first")
			hub := startHub(t, "")
			setter(t, hub, "app/PASSWORD")("first")
			for _, s := range enrolSimulated(t, hub, count, config.Dial, api.InviteRequest{Name: "n", Labels: []string{"role=web"}}) {
				s.start(t, false)
			}
			issuer := hub.AddNode("issuer", config.Dial, "[[target]]\nname = \"cert\"\npath = \"cert\"\nsource = \"app/CERT\"")
			testfleet.WriteFile(t, issuer.Path("cert"), "a certificate")
			awaitCurrent(t, hub, count)
			measure := func(stdin, command string, then ...func()) (output string) {
				took := timed(func() {
					output = hub.Pipe(stdin, strings.Fields(command)...).OK()
					for _, finish := range then {
						finish()
					}
				})
				figure(fmt.Sprintf("%d nodes: %s", count, strings.Split(command, " /")[0]), "%s", ms(took))
				return output
			}
			settled := func() { awaitCurrent(t, hub, count) }
			rules := fmt.Sprintf("[[check]]\nname = \"cache\"\nkind = \"redis\"\naddress = %q\nsecret = \"app/PASSWORD\"\nevery = \"24h\"\nfrom = [\"role=web\"]\n"+
				"[[upload]]\nfrom = [\"issuer\"]\nprefixes = [\"app/CERT\"]\n", redis.Addr)
			hub.Reconfigure(rules)

			measure("", "set app/OTHER --generate --wait")
			redis.SetPassword(t, "second")
			measure("second", "set app/PASSWORD --verify --wait")
			measure("", "pull issuer/cert --wait")
			hub.Reconfigure(rules + "[[rollout]]\nprefix = \"app\"\nchecks = [\"cache\"]\nsoak = \"0s\"")
			measure("", "set app/STAGED --generate --wait")
			measure("", "rollout status")
			hub.Reconfigure(rules)
			for _, command := range []string{"rotate certificate", "rotate transport-key", "rotate approval-key", "node rotate --all"} {
				measure("", command)
			}
			measure(testfleet.Passphrase, "rotate recovery-key")
			settled()
			measure("", "rm app/OTHER --force --purge", settled)

			for _, n := range hub.Status().Nodes {
				_, err := api.SetRequireApproval.Do(t.Context(), hub.API, api.ApprovalSetting{Node: n.Name, Require: true})
				testfleet.Must(t, err)
			}
			hub.Run("set", "app/HELD", "--generate").OK()
			measure("", "approve")
			measure("", "approve --all", settled)

			backup := filepath.Join(t.TempDir(), "hub.age")
			measure("", "backup "+backup)
			hub.Stop()
			testfleet.Must(t, os.RemoveAll(hub.StateDir))
			measure(testfleet.Passphrase, "restore "+backup+" --config "+hub.ConfigPath)
			hub.Start()
			hub.Unlock()
			measure("", "confirm --yes")
			hub.Kill()
		})
	}
}

func TestLargeValueForALargeFleet(t *testing.T) {
	const count = 1000
	hub := startHub(t, "")
	setter(t, hub, "app/PASSWORD")("first")
	for _, s := range enrolSimulated(t, hub, count, config.Dial, api.InviteRequest{Name: "n"}) {
		s.start(t, true)
	}
	awaitCurrent(t, hub, count)
	took := timed(func() { hub.Set("app/LARGE", strings.Repeat("x", 1<<20), "--wait", "--timeout", "80s").OK() })
	figure("1 MiB to 1,000 nodes", "%.1f s, the hub's peak %.0f MiB", took.Seconds(), memory(t, hub.PID(), "VmHWM"))
	hub.Kill()
}
