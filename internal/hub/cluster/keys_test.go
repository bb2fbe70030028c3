package cluster

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/hub/replica"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

func TestARewriteLeavesTheOldBytesOnNoHub(t *testing.T) {
	f := newFleet(t, 3)
	const doomed = "ciphertext-to-be-purged"
	f.put("secret", doomed)
	f.settle()
	away := f.standbys()[0]
	if files := away.filesWith(doomed); len(files) != 2 {
		t.Fatalf("before the purge it is in %v", files)
	}
	away.kill()
	f.onActive(func(_ *testHub, s *seat) error { return s.DB.Rewrite(put("secret", "gone")) })
	for _, h := range f.running() {
		if files := h.filesWith(doomed); files != nil {
			t.Errorf("%s keeps it in %v", h.name, files)
		}
	}
	f.put("later", "x")
	away.start(true)
	f.settle()
	eventually(t, "the hub that was away has lost it", func() bool { return away.filesWith(doomed) == nil })

	for _, h := range f.hubs { // all start from logs that have been emptied
		h.kill()
	}
	for _, h := range f.hubs {
		h.start(true)
	}
	f.put("after", "x")
	f.settle()
}

func TestANewMasterKeyReachesOnlyUnlockedHubsThatAnswer(t *testing.T) {
	f := newFleet(t, 3)
	present, away := f.standbys()[0], f.standbys()[1]
	away.disconnect()
	active, s := f.active()
	must(t, s.vault.Renew(&vault.Rekey{Phrase: passphrase()}, func(r *vault.Renewal) error { return s.DB.Rewrite(r.Store) }))
	away.reconnect()
	f.settle()
	if present.Keys.State() != vault.Unlocked || away.Keys.State() != vault.Locked {
		t.Fatalf("the standby that answered is %s, and the one that was away %s", present.Keys.State(), away.Keys.State())
	}
	wantError(t, away.Keys.UnlockAtBoot(masterKey()), api.CodeForbidden, "does not open")
	active.kill()
	eventually(t, "the standby serves with the new key", func() bool { h, s := f.active(); return h == present && s.vault.State() == vault.Unlocked })
}

func TestCommandsNeedTheMasterKeyAtBothEnds(t *testing.T) {
	f := newFleet(t, 2)
	active, _ := f.active()
	standby := f.standbys()[0]
	for _, kind := range []Kind{Commands, Relay} {
		listener := active.Listener(kind)
		defer listener.Close()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				fmt.Fprint(conn, conn.(*Conn).Peer())
				_ = conn.Close()
			}
		}()
	}
	greeting := func(kind Kind) (string, error) {
		conn, err := standby.Dial(t.Context(), active.name, kind)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		text, err := io.ReadAll(conn)
		return string(text), err
	}
	if text, err := greeting(Commands); text != standby.name {
		t.Fatalf("unlocked, it gets %q and %v", text, err)
	}
	standby.Keys.Lock()
	if _, err := greeting(Commands); !errors.Is(err, api.ErrLocked) {
		t.Errorf("locked, it gets %v", err)
	}
	if text, err := greeting(Relay); text != standby.name {
		t.Errorf("for a relay it gets %q and %v", text, err)
	}
	for _, kind := range []Kind{Commands, masterKind} { // the other end does not rely on that check
		link, err := standby.connect(t.Context(), active.self().Address, active.key())
		must(t, err)
		var answer welcome
		must(t, link.Send(hello{Kind: kind}), link.Receive(&answer), link.Close())
		if !strings.Contains(answer.Refusal, "not proved") {
			t.Errorf("a stream of %s without proof gets %+v", kind, answer)
		}
	}
	standby.unlock()
	if _, err := active.Dial(t.Context(), "nobody", Commands); api.CodeOf(err) != api.CodeNotFound {
		t.Errorf("an unknown name gives %v", err)
	}
}

func TestAStrangerGetsNoStream(t *testing.T) {
	f := newFleet(t, 2)
	stranger := f.add()
	stranger.start(false)
	must(t, stranger.editIdentity(func(*identity) {}))
	for _, kind := range []Kind{raftKind, watchKind, Relay} {
		if _, err := stranger.dial(t.Context(), f.hubs[0].self(), kind); err == nil || !strings.Contains(err.Error(), "not members") {
			t.Errorf("a stream of %s gives %v", kind, err)
		}
	}
}

// A copy of a state directory is a member that is locked, and that need not hand over.
func TestUnlockedHubsTakeNoChangeFromALockedLeader(t *testing.T) {
	f := newFleet(t, 3)
	locked := f.standbys()[0]
	locked.kill()
	locked.start(false)
	f.settle()
	// It is kept from handing over, and takes the lead.
	must(t, locked.between(t.Context(), func() error {
		r := locked.replica.Load()
		var lease *replica.Lease
		eventually(t, "it leads", func() bool {
			if r.Leader() != "" && !r.Leads() {
				r.Campaign()
			}
			var err error
			lease, err = r.Lead(t.Context())
			return err == nil
		})
		if err := locked.newTenure(lease, lease.Term()).DB.Update(put("forged", "x")); !store.IsDeposed(err) {
			t.Errorf("its commit gives %v", err)
		}
		return nil
	}))
	f.put("real", "x")
	f.settle()
	if active, _ := f.active(); active == locked || active.get("forged") != "" {
		t.Fatalf("%s is active, and has %q", active.name, active.get("forged"))
	}
}
