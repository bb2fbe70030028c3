package faults

import (
	"fmt"
	"os"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/test/leakhunt"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// The copy takes the member's place, address included, so the other hubs cannot tell it from the real one.
func TestCopyOfAMemberReadsRunsAndDeliversNothing(t *testing.T) {
	t.Parallel()
	hubs, early, late := testfleet.StartHubs(t, 3), leakhunt.Value(), leakhunt.Value()
	nodes := addBothModes(hubs[0], passwordTarget)
	push(t, early, nodes...)
	robbed := hubs.Without(hubs[0]).Without(hubs.Active())[0]
	honest := hubs.Without(robbed)
	robbed.Stop()
	thief := testfleet.NewHub(t)
	thief.Name, thief.Listen, thief.URL = robbed.Name, robbed.Listen, robbed.URL
	thief.Configure("")
	copyState(t, os.DirFS(robbed.StateDir), thief.StateDir)
	thief.Start()
	awaitCopied := func() {
		honest.AwaitListed(thief, func(m api.HubMember) bool { return m.Role == api.HubStandby && m.Vault == api.Locked && m.Lag == 0 })
	}
	expectLocked := func() {
		t.Helper()
		thief.Set("app/PASSWORD", "stolen").Exits(1, "locked")
		for _, command := range [][]string{
			{"get", "app/PASSWORD"}, {"rm", "app/PASSWORD", "--force", "--purge"}, {"invite", "web3"},
			{"node", "grant", "dial", "db"}, {"node", "revoke", "dial"}, {"rotate", "transport-key"},
			{"hub", "invite", "hub4"}, {"hub", "transfer", thief.Name}, {"hub", "remove", honest[0].Name},
		} {
			thief.Run(command...).Exits(1, "locked")
		}
	}
	awaitCopied()
	expectLocked()
	thief.Run("lock") // whatever it says, the others must stay unlocked
	honest.AwaitAll()

	// Members that are unlocked are given a new master key, and the copy must not be.
	honest.Active().Pipe(testfleet.Passphrase, "rotate", "recovery-key").OK()
	push(t, late, nodes...)
	awaitCopied()
	expectLocked()
	hunt := leakhunt.For(t, early, late)
	hunt.Control("the delivered file", nodes[0].File("password"))
	hunt.InDir(thief.StateDir)
	hunt.In("the copy's log", thief.Log())

	// Alone, with a value that the nodes lack, it is the only hub that they can reach.
	for _, node := range nodes {
		node.Stop()
	}
	testfleet.Must(t, set(honest.Active(), "app/PASSWORD", "never sent"))
	awaitCopied()
	for _, hub := range honest {
		hub.Kill()
	}
	for _, node := range nodes {
		node.Hub = thief
		node.Start()
	}
	for _, command := range [][]string{{"hub", "recover", "--yes"}, {"confirm", "--yes"}, {"node", "poll", "listen"}} {
		thief.Run(command...) // as far as it gets
	}
	time.Sleep(time.Second) // for the dialling node to try each hub
	if result := thief.Run("get", "app/PASSWORD"); result.Code == 0 {
		t.Errorf("the copy reads %q", result.Stdout)
	}
	for _, node := range nodes {
		if node.File("password") != late || node.Exited() {
			t.Errorf("the copy has made %s act: it has %q", node.Name, node.File("password"))
		}
	}
}

func TestOldCiphertextLeavesEveryMember(t *testing.T) {
	t.Parallel()
	for name, erase := range map[string]func(*testfleet.Hub){
		"purge":          func(hub *testfleet.Hub) { hub.Run("rm", "app/OLD", "--purge").OK() },
		"new master key": func(hub *testfleet.Hub) { hub.Pipe(testfleet.Passphrase, "rotate", "recovery-key").OK() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hubs := testfleet.NewHubs(t, 3)
			for _, hub := range hubs {
				hub.Start()
			}
			hubs[0].Init()
			// The first version reaches the others in a snapshot, and the second in the log.
			testfleet.Must(t, set(hubs[0], "app/OLD", "from before the others joined"))
			hubs.Join()
			testfleet.Must(t, set(hubs[0], "app/OLD", "from after the others joined"))
			away := hubs.Standbys()[0]
			hubs.AwaitListed(away, func(m api.HubMember) bool { return m.Lag == 0 })
			away.Kill()
			present := hubs.Without(away)
			versions := ciphertextsOf(t, away, "app/OLD", 2)
			hunt := leakhunt.For(t, versions...)
			for _, hub := range hubs {
				testfleet.Eventually(t, func() error {
					if len(hunt.Leaks(hub.StateDir)) == 0 {
						return fmt.Errorf("the hunt finds nothing on %s even now", hub.Name)
					}
					return nil
				})
			}
			hunt.Control("the stored value", versions[1])

			active := present.Active()
			erase(active)
			hunt.InDir(active.StateDir)
			testfleet.Must(t, set(active, "app/LATER", "value"))
			away.Start()
			for _, hub := range hubs {
				testfleet.Eventually(t, func() error {
					if leaks := hunt.Leaks(hub.StateDir); leaks != nil {
						return fmt.Errorf("old ciphertext is in %q", leaks)
					}
					return nil
				})
			}
			away.Unlock()
			hubs.AwaitAll()
			active.Run("hub", "transfer", away.Name).OK()
			away.Run("get", "app/LATER").Exits(0, "value")
			for _, hub := range hubs {
				hunt.InDir(hub.StateDir)
			}
		})
	}
}

// ciphertextsOf reads the first versions of a secret from a copy of a stopped hub's database.
func ciphertextsOf(t *testing.T, hub *testfleet.Hub, name string, count uint64) (ciphertexts []string) {
	copied := testfleet.NewHub(t)
	copyState(t, os.DirFS(hub.StateDir), copied.StateDir)
	copied.EditDB(func(tx store.Tx) error {
		for version := range count {
			row := tx.In(store.Versions).Bucket(append([]byte(name+"\x00"), wire.Integer(version+1)...))
			if row == nil {
				return fmt.Errorf("%s lacks version %d of %s", hub.Name, version+1, name)
			}
			ciphertexts = append(ciphertexts, string(row.Get([]byte("value"))))
		}
		return nil
	})
	return ciphertexts
}
