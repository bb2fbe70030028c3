package e2e

import (
	"fmt"
	"net/http/httptrace"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/secret"
	"postern/internal/test/testfleet"
)

// awaitRow waits for an audit row, worded as "actor action hub", with " refused" if it was.
func awaitRow(t *testing.T, hub *testfleet.Hub, want string) {
	t.Helper()
	testfleet.Eventually(t, func() error {
		var rows []string
		for _, row := range testfleet.JSON[[]api.AuditEntry](hub, "audit") {
			if rows = append(rows, row.Actor+" "+row.Action+" "+row.Hub); row.Refused != "" {
				rows[len(rows)-1] += " refused"
			}
		}
		if !slices.Contains(rows, want) {
			return fmt.Errorf("no %q in %q", want, rows)
		}
		return nil
	})
}

func ownName(t *testing.T) string {
	me, err := user.Current()
	testfleet.Must(t, err)
	return me.Username
}

func TestAStandbyTakesCommandsOnlyWhileItIsUnlocked(t *testing.T) {
	t.Parallel()
	hubs, me := testfleet.StartHubs(t, 3), ownName(t)
	active, standby := hubs[0], hubs[1]
	active.AddNode("web1", config.Dial, passwordTarget)
	value := strings.Repeat("\x00\xff\r\n", 200_000)
	standby.Set("app/PASSWORD", value, "--wait").Exits(0, "current")
	if standby.Run("get", "app/PASSWORD").OK() != value {
		t.Fatal("the value changed on its way")
	}
	standby.Run("get", "app/MISSING").Exits(1, "is not set")
	standby.Run("backup", filepath.Join(t.TempDir(), "hub.age")).OK()
	standby.Run("status").Exits(0, "3 of 3 hubs answer, hub1 is active, and 1 may fail.")
	awaitRow(t, active, me+" set hub2")

	standby.Reconfigure("alert_after = 9")
	awaitRow(t, active, me+" reload hub2")
	hubs.AwaitListed(standby, func(m api.HubMember) bool { return m.ConfigDiffers != nil })
	hubs[2].Run("hub", "ls").Exits(0, "The config of hub2 differs in alert_after.")
	standby.Configure("misspelt = 1")
	standby.Run("reload").Exits(1, "misspelt")
	hubs.AwaitListed(standby, func(m api.HubMember) bool { return m.Upkeep != nil })
	active.Run("hub", "ls").Exits(0, "On hub2: The hub runs on its earlier config")

	standby.Stop()
	standby.Configure("")
	standby.Start()
	hubs.AwaitListed(standby, func(m api.HubMember) bool { return m.Vault == api.Locked })
	standby.Run("ls").Exits(1, "locked standby")
	standby.Run("status").Exits(0, "it is a locked standby, and cannot ask hub1")
	standby.Run("hub", "ls").Exits(0, "hub2 is locked")
	standby.Run("lock").Exits(1, "cannot tell the others")
	standby.Pipe("not the passphrase", "unlock").Exits(1, "neither the passphrase")
	standby.Kill() // the rows that it owes outlast that
	standby.Start()
	standby.UnlockQuickly()
	awaitRow(t, standby, me+" unlock hub2 refused")

	hubs.AwaitAll()
	standby.Run("lock").Exits(0, "Locked hub1, hub2, hub3.")
	for _, hub := range hubs {
		if state := testfleet.JSON[api.Status](hub, "status").Vault; state != api.Locked {
			t.Errorf("%s is %s", hub.Name, state)
		}
	}
	hubs[2].UnlockQuickly()
	hubs[2].Run("get", "app/PASSWORD").OK() // it waits for the hand-over
	awaitRow(t, hubs[2], me+" lock hub2")

	active.UnlockQuickly()
	active.Kill()
	hubs[2].Run("lock").Exits(1, "cannot reach hub1, which may still be unlocked")
}

func TestAccessRulesMeanTheSameOnAStandby(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as other users")
	}
	t.Parallel()
	group, err := user.LookupGroupId("1")
	testfleet.Must(t, err)
	rule := func(who, verb string) string {
		return fmt.Sprintf("[[access]]\n%s\nverbs = [%q]\nprefixes = [\"shop\"]\n", who, verb)
	}
	shared := rule(`user = "61001"`, "set") + rule(`group = "`+group.Name+`"`, "get")
	hubs := testfleet.StartHubs(t, 2)
	active, standby := hubs[0], hubs[1]
	active.Reconfigure(shared)
	standby.Reconfigure(shared + rule(`user = "61003"`, "get"))
	testfleet.Must(t, os.Chmod(standby.Dir, 0o711), os.Chmod(filepath.Dir(standby.Dir), 0o711))

	writer, reader := unixUser{t, standby, 61001, nil}, unixUser{t, standby, 61002, []uint32{1}}
	writer.expect(0, "created", "plum", "set shop/KEY")
	writer.expect(1, "needs the verb", "plum", "set payroll/KEY")
	writer.expect(1, "needs the verb", "", "get shop/KEY")
	reader.expect(0, "plum", "", "get shop/KEY")
	for _, command := range []string{"lock", "reload", "hub transfer", "hub remove hub1", "hub invite hub3", "hub recover --yes"} {
		reader.expect(1, "no [[access]] rule allows that", "", command)
	}
	unixUser{t, standby, 61003, nil}.expect(1, "may not use this hub", "", "get shop/KEY") // the active hub's rules decide
	unixUser{t, standby, 61004, nil}.expect(1, "may not use this hub", "", "ls")
	awaitRow(t, active, "61001 set hub2")
	awaitRow(t, active, "61002 lock hub2 refused")
}

func TestHandingOverFailsNoCommand(t *testing.T) {
	t.Parallel()
	hubs := testfleet.StartHubs(t, 3)
	var done atomic.Bool
	var stored atomic.Int64
	var writers sync.WaitGroup
	for _, hub := range hubs[1:] {
		writers.Go(func() {
			for i := 0; !done.Load() && i < 100_000; i++ {
				name := fmt.Sprintf("%s/K%d", hub.Name, i)
				_, setErr := api.Set.Do(t.Context(), hub.API, api.SetRequest{Values: api.Values{name: api.Plain{Value: secret.New([]byte(name))}}})
				got, getErr := api.Get.Do(t.Context(), hub.API, api.Ref{Name: name})
				if setErr != nil || getErr != nil || string(got.Expose()) != name {
					t.Errorf("%s: %v, %v, %q", name, setErr, getErr, got.Expose())
					return
				}
				stored.Add(1)
			}
		})
	}
	defer writers.Wait()
	defer done.Store(true)
	hubs[1].Run("hub", "transfer", "hub2").Exits(0, "hub2 is active.")
	hubs[1].Run("hub", "transfer", "hub3").Exits(0, "hub3 is active.")
	hubs[1].Run("hub", "transfer", "hub1").Exits(0, "hub1 is active.")
	hubs[1].Run("hub", "transfer", "hub9").Exits(1, "hub9")
	hubs[0].Stop()
	hubs.Without(hubs[0]).Active()
	done.Store(true)
	writers.Wait()
	if versions := testfleet.JSON[[]api.Version](hubs[1], "ls"); int64(len(versions)) != stored.Load() ||
		slices.ContainsFunc(versions, func(v api.Version) bool { return v.Number != 1 }) {
		t.Errorf("%d names were stored, and the vault has %d", stored.Load(), len(versions))
	}
}

func TestWithoutAMajorityChangesAreRefusedUntilRecovery(t *testing.T) {
	t.Parallel()
	hubs := testfleet.StartHubs(t, 3)
	survivor := hubs[0]
	node := survivor.AddNode("web1", config.Dial, passwordTarget)
	survivor.Set("app/PASSWORD", "one", "--wait").OK()
	survivor.Run("hub", "recover", "--yes").Exits(1, "nothing to recover")
	hubs[1].Kill()
	hubs[2].Kill()
	survivor.Set("app/PASSWORD", "two").Exits(7, "no majority of the 3 hubs, so nothing was done")
	survivor.Run("get", "app/PASSWORD").Exits(7, "no majority")
	for _, want := range []string{"own copy, which was last current", "1 of 3 hubs answer, and none is active", "On 1 node, 1 of 1 target were current"} {
		survivor.Run("status").Exits(0, want)
	}
	if list := testfleet.JSON[api.Hubs](survivor, "hub", "ls"); list.Stale == nil || list.Stale.AsOf.IsZero() || list.Active != "" {
		t.Errorf("got %+v", list)
	}
	survivor.Run("reload").OK()

	survivor.Run("hub", "recover").Exits(2, "add --yes")
	survivor.Run("hub", "recover", "--dry-run").Exits(0, "unreachable")
	survivor.Run("hub", "recover", "--yes").Exits(0, "postern confirm")
	survivor.Run("confirm", "--yes").OK()
	survivor.Run("hub", "ls").Exits(0, "This hub is alone")
	survivor.Run("get", "app/PASSWORD").Exits(0, "one")
	survivor.Set("app/PASSWORD", "three", "--wait").OK()
	node.AwaitFile("password", "three")
}

func TestAHubThatWasPausedGivesNoOldAnswer(t *testing.T) {
	t.Parallel()
	hubs := testfleet.StartHubs(t, 3)
	paused := hubs[0]
	paused.Set("app/OLD", "one").OK()
	paused.Signal(syscall.SIGSTOP)
	hubs.Without(paused).Active().Set("app/NEW", "two").OK()
	// It finds the call waiting when it wakes, before it has heard from the others.
	wake := &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { paused.Signal(syscall.SIGCONT) }}
	if versions, err := api.List.Do(httptrace.WithClientTrace(t.Context(), wake), paused.API, ""); len(versions) != 2 {
		t.Errorf("got %+v, %v", versions, err)
	}
}

func TestAChangeThatLosesItsHubSaysSo(t *testing.T) {
	t.Parallel()
	hubs := testfleet.StartHubs(t, 3)
	node := hubs[0].AddNode("web1", config.Dial, sourceTarget("cert", "site/cert"))
	node.Signal(syscall.SIGSTOP) // so that a pull stays in progress
	pull := []string{"pull", "web1/cert", "--as", "site/cert", "--timeout", "2m"}
	for _, where := range []string{"on a standby", "on the hub that dies"} {
		active := hubs.Active()
		at := map[string]*testfleet.Hub{"on a standby": hubs.Without(active)[0], "on the hub that dies": active}[where]
		// One of two pulls has begun when the other is refused.
		pulls := []*testfleet.Process{at.Begin(pull...), at.Begin(pull...)}
		active.Eventually(func() error {
			if pulls = slices.DeleteFunc(pulls, (*testfleet.Process).Exited); len(pulls) != 1 {
				return fmt.Errorf("%d pulls wait", len(pulls))
			}
			return nil
		})
		active.Kill()
		if code := pulls[0].Exit(); code != 8 || !strings.Contains(pulls[0].Log(), "may or may not have been made") {
			t.Errorf("%s: exit %d: %s", where, code, pulls[0].Log())
		}
		active.Start()
		active.UnlockQuickly()
		hubs.AwaitAll()
	}
}
