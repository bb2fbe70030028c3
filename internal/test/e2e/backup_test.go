package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/leakhunt"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// loseMachine leaves nothing of the hub but its address.
func loseMachine(t *testing.T, hub *testfleet.Hub) {
	hub.Kill()
	testfleet.Must(t, os.RemoveAll(hub.StateDir), os.Remove(hub.ConfigPath))
}

func TestRestoreFromABackupOlderThanTheLastChange(t *testing.T) {
	testfleet.BothModes(t, func(t *testing.T, mode config.Mode) {
		value := leakhunt.Value()
		hub := testfleet.StartHub(t)
		node := hub.AddNode("web1", mode, passwordTarget+testfleet.RawTarget("steady", "app/STEADY"))
		hub.AddNode("gone", config.Dial, "")
		setTogether(t, hub, "app/PASSWORD", "backed up", "app/STEADY", value).OK()
		token := hub.Run("invite", "late").OK()
		file := filepath.Join(t.TempDir(), "hub.age")
		hub.Run("backup", file).OK()
		hub.Set("app/PASSWORD", "newer", "--wait").OK()
		hub.Run("node", "revoke", "gone").OK()
		identity := node.File("state/identity/identity.json")
		restore := func(phrase, file string) testfleet.Result {
			return hub.Pipe(phrase, "restore", file, "--config", hub.ConfigPath)
		}

		restore(testfleet.Passphrase, file).Exits(1, "stop the hub first")
		hub.Stop()
		restore(testfleet.Passphrase, file).Exits(1, "already holds a vault")
		loseMachine(t, hub)
		content, err := os.ReadFile(file)
		if testfleet.Must(t, err); !strings.HasPrefix(string(content), "age-encryption.org/v1\n") || strings.Contains(string(content), "app/PASSWORD") {
			t.Fatal("the backup is not an age file")
		}
		hunt := leakhunt.For(t, value)
		hunt.Control("the delivered file", node.File("steady"))
		hunt.In("the backup", string(content))
		testfleet.WriteFile(t, file+".cut", string(content[:len(content)-1]))
		restore(hub.RecoveryKey, file+".cut").Exits(1, "read the backup")
		restore("not the passphrase", file).Exits(1, "neither the passphrase nor the recovery key")
		restore(map[config.Mode]string{config.Dial: hub.RecoveryKey, config.Listen: testfleet.Passphrase}[mode], file).OK()

		hub.Start()
		hub.Unlock()
		hub.AwaitNode("web1", api.Online)
		hub.NewNode("late", config.Dial, "").Pipe(token, "enroll").Exits(1, "already used")
		hub.Set("app/STEADY", "after the restore", "--wait", "--timeout", "300ms").Exits(3, "sends nothing until `postern confirm`")
		hub.Run("confirm").Exits(1, "gone")
		expectFiles(t, node, "steady", value)
		hub.Run("node", "revoke", "gone").OK()
		hub.Run("confirm", "--yes").OK()

		node.AwaitFile("steady", "after the restore")
		if held := hub.AwaitTarget("web1", "password", wire.Held); !strings.Contains(held.Reason, "restored or recovered") {
			t.Errorf("the target that is ahead is held because %s", held.Reason)
		}
		hub.Set("app/PASSWORD", "set again", "--wait").Exits(3, "web1/password (held)")
		expectFiles(t, node, "password", "newer", "state/identity/identity.json", identity)
		hub.Run("approve", "web1/password").OK()
		node.AwaitFile("password", "set again")
		hub.AwaitTarget("web1", "password", wire.Current) // until then the hub takes it to be ahead of the backup
		hub.Set("app/PASSWORD", "as usual", "--wait").OK()
		hub.Run("audit", "verify").OK()
	})
}

func TestAfterARestoreTheHeldListHasOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	node := hub.AddNode("web1", config.Dial, "[[target]]\nname = 'env'\npath = 'env'\nsecrets = ['app/*']\nformat = 'sh'\n")
	setTogether(t, hub, "app/SAME", "same", "app/CHANGED", "old", "app/DROPPED", "dropped").OK()
	file := filepath.Join(t.TempDir(), "hub.age")
	hub.Run("backup", file).OK()
	hub.Run("rm", "app/DROPPED", "--force").OK()
	setTogether(t, hub, "app/CHANGED", "new", "app/LATE", "late").OK()
	loseMachine(t, hub)
	hub.Pipe(testfleet.Passphrase, "restore", file, "--config", hub.ConfigPath).OK()
	hub.Start()
	hub.Unlock()
	hub.AwaitNode("web1", api.Online)
	awaitList := func(difference string) {
		t.Helper()
		awaitSaid(t, "  "+difference+"  ", func() string { return hub.Run("approve").Stdout })
	}
	awaitList("may change app/CHANGED:1, may change app/DROPPED:1, may change app/SAME:1")
	hub.Run("confirm", "--yes").OK()
	awaitList("changed app/CHANGED:1, added app/DROPPED:1, removed app/LATE, 1 unchanged")

	hub.Set("app/CHANGED", "new").OK()
	hub.Set("app/LATE", "late").OK()
	awaitList("added app/DROPPED:1, 3 unchanged")
	expectFiles(t, node, "env", "CHANGED='new'\nLATE='late'\nSAME='same'\n")

	written := node.File("env")
	testfleet.WriteFile(t, node.Path("env"), "SAME='by hand'\n")
	awaitList("may change app/CHANGED:2, added app/DROPPED:1, may change app/LATE:1, may change app/SAME:1")
	for _, command := range [][]string{{"approve"}, {"status"}, {"who", "app/SAME"}} {
		if said := hub.Run(command...).Stdout; !strings.Contains(said, "edited by hand") {
			t.Errorf("%s does not name the edit:\n%s", command, said)
		}
	}
	testfleet.WriteFile(t, node.Path("env"), written)
	awaitList("added app/DROPPED:1, 3 unchanged")
}

func TestBackupCommandRunsAfterChangesAndAlerts(t *testing.T) {
	t.Parallel()
	hook, folder := newWebhook(t, "json"), filepath.Join(t.TempDir(), "backups")
	hub := testfleet.StartHub(t)
	settings := fmt.Sprintf("backup_delay = \"100ms\"\nbackup_command = %s\n%s", tomlList("sh", "-c", `cat > "$0/new" && mv "$0/new" "$0/hub.age"`, folder), hook.TOML)
	hub.Reconfigure(settings)
	hook.await("firing attention backup hub")
	hub.Run("status").Exits(0, "backup_command failed")
	hub.Run("doctor", "--config", hub.ConfigPath).Exits(1, "backup: backup_command failed")

	testfleet.Must(t, os.Mkdir(folder, 0o700))
	hub.Reconfigure(settings)
	hook.await("resolved attention backup hub")
	hub.Set("app/PASSWORD", "unattended").OK()
	awaitBackedUp(t, hub, folder+"/hub.age", "unattended")
}

// awaitBackedUp waits until the backup in file has this app/PASSWORD.
func awaitBackedUp(t *testing.T, hub *testfleet.Hub, file, password string) {
	t.Helper()
	testfleet.Eventually(t, func() error {
		if result := hub.Pipe(hub.RecoveryKey, "export", "app", "--format", "sh", "--backup", file); result.Stdout != "PASSWORD='"+password+"'\n" {
			return fmt.Errorf("the backup has %q %s", result.Stdout, result.Stderr)
		}
		return nil
	})
}

func TestReloadAndStatusNameAMissingBackupProgram(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	for _, program := range []string{filepath.Join(t.TempDir(), "upload"), "no-such-program"} {
		hub.Configure("backup_command = " + tomlList(program))
		hub.Run("reload").Exits(1, "cannot use the program of backup_command")
		hub.Run("status").Exits(0, "cannot use the program of backup_command: exec: \""+program)
	}
	hub.Configure("backup_command = " + tomlList("wc", "-c"))
	hub.Run("reload").OK()
}
