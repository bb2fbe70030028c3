//go:build bench

package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"postern/internal/node/config"
	"postern/internal/testfleet"
)

func timeCommands(hub *testfleet.Hub, when string, commands ...string) {
	for _, command := range commands {
		figure(when+": "+strings.Split(command, " /")[0], "%s", ms(timed(func() { hub.Pipe(testfleet.Passphrase, strings.Fields(command)...).OK() })))
	}
}

func TestManySecrets(t *testing.T) {
	for _, count := range []int{100, 100_000} {
		hub := startHub(t, "")
		var folders []string
		for folder := range count / 100 {
			var entries []string
			for i := range 100 {
				entries = append(entries, fmt.Sprintf(`"KEY_%d": "a value of usual length, %d"`, i, i*folder))
			}
			folders = append(folders, fmt.Sprintf(`"f%d": {%s}`, folder, strings.Join(entries, ",\n")))
		}
		dir := t.TempDir()
		testfleet.WriteFile(t, dir+"/in.json", "{"+strings.Join(folders, ",\n")+"}")
		when := fmt.Sprint(count, " secrets")
		timeCommands(hub, when, "import app "+dir+"/in.json")
		hub.AddNode("web1", config.Dial, "[[target]]\nname = \"env\"\npath = \"env\"\nformat = \"sh\"\nsecrets = [\"app/f0/*\"]")
		timeCommands(hub, when, "set app/f0/KEY_1 --generate --wait", "get app/f0/KEY_1", "history app/f0/KEY_1", "who app/f0/KEY_1", "rollback app/f0/KEY_1",
			"ls app/f0", "ls", "status", "audit --limit 50", "export app "+dir+"/out.json", "backup "+filepath.Join(dir, "hub.age"),
			"rm app/f0/KEY_2 --force", "rm app/f0/KEY_3 --force --purge", "rotate recovery-key")
		figure(when+": get of a misspelt name", "%s", ms(timed(func() { hub.Run("get", "app/f0/KYE_1").Exits(1, "did you mean") })))
		hub.Stop()
		figure(when+": start", "%s", ms(timed(hub.Start)))
		figure(when+": idle hub", "%s", resident(t, hub.PID()))
	}
}

func TestManyTargets(t *testing.T) {
	hub := startHub(t, "")
	setter(t, hub, "app/ALL")("first")
	setter(t, hub, "app/ONE")("first")
	targets, files := testfleet.RawTarget("one", "app/ONE"), []string{}
	for i := range 255 {
		targets += testfleet.RawTarget(fmt.Sprint("t", i), "app/ALL")
	}
	node := hub.AddNode("web1", config.Dial, targets)
	for i := range 255 {
		node.AwaitFile(fmt.Sprint("t", i), "first")
		files = append(files, node.Path(fmt.Sprint("t", i)))
	}
	figure("256 targets: change to one file", "%s", deliveries(t, 20, 5*changeGap, []string{node.Path("one")}, setter(t, hub, "app/ONE")))
	figure("256 targets: change to 255 files", "%s", deliveries(t, 10, 5*changeGap, files, setter(t, hub, "app/ALL")))
	figure("256 targets: node", "%s", resident(t, node.PID()))
}

func TestMillionAuditRows(t *testing.T) {
	hub := startHub(t, "")
	lengthenLog(hub, 1_000_000)
	hub.Stop()
	time.Sleep(time.Second) // or --since would decode the rows that share its second
	const when = "1,000,000 audit rows"
	figure(when+": start", "%s", ms(timed(hub.Start)))
	hub.Unlock()
	timeCommands(hub, when, "set app/X --generate", "audit --limit 50", "audit --node old7 --limit 50", "audit --since 1ms", "audit --name nothing", "audit verify", "audit",
		"backup "+filepath.Join(t.TempDir(), "hub.age"), "rm app/X --purge")
}
