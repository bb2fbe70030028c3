package cluster

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/durable"
	"postern/internal/hub/store"
)

func wantError(t *testing.T, err error, code api.Code, text string) {
	t.Helper()
	if err == nil || api.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v with code %q, want %q with code %q", err, api.CodeOf(err), text, code)
	}
}

func (f *testFleet) remove(name string) {
	f.t.Helper()
	f.onActive(func(active *testHub, _ *seat) error { return active.Remove(f.t.Context(), act, name) })
}

func TestOneHubGrowsToFiveAndShrinksToOne(t *testing.T) {
	f := newFleet(t, 1)
	first := f.hubs[0]
	f.put("early", "value")
	if files := first.files(); !slices.Equal(files, []string{store.File}) || first.Several() {
		t.Fatalf("a hub that is alone has %v", files)
	}
	for range 4 {
		h := f.add()
		h.start(false)
		f.join(h)
		if h.get("early") != "value" {
			t.Fatalf("%s votes without the database", h.name)
		}
		if len(f.hubs) == 2 && first.tenures.Load() != 1 {
			t.Error("the first join interrupted the hub")
		}
	}
	f.settle()
	active, before := f.active()
	if s := active.Status(); s.MayFail != 2 || len(s.Members) != 5 || s.Members[4].Config["name"] != "hub5" || len(active.Members()) != 5 {
		t.Fatalf("five hubs are %+v", s)
	}
	for _, h := range f.hubs[:4] { // the active one is among them
		f.remove(h.name)
		eventually(t, h.name+" knows that it is removed", func() bool { return h.Erased() && h.seat.Load() == nil })
		if found := h.filesWith("early"); found != nil {
			t.Errorf("%s is removed, and still has a row in %v", h.name, found)
		}
		f.settle()
	}
	last, after := f.active()
	f.put("late", "value")
	if last.Several() || slices.Contains(last.files(), "raft") || after.Term() <= before.Term() {
		t.Fatalf("the last hub has %v, and term %d after %d", last.files(), after.Term(), before.Term())
	}

	last.stop()
	last.start(true)
	f.join(first) // a removed hub can come back
	if _, again := f.active(); again.Term() <= after.Term() || first.get("late") != "value" {
		t.Fatalf("term %d follows %d, and the hub that is back has %q", again.Term(), after.Term(), first.get("late"))
	}
}

func TestATokenWorksOnceAndOnlyOnAnEmptyHub(t *testing.T) {
	f := newFleet(t, 1)
	first, second, third := f.hubs[0], f.add(), f.add()
	second.start(false)
	third.start(false)
	join := func(h *testHub, token, address string) error {
		_, err := h.Join(t.Context(), token, address)
		return err
	}
	expired, _, err := first.Invite(act, Invitation{Name: "late", OwnName: first.name, TTL: time.Nanosecond})
	must(t, err)
	replaced, token := f.invite("hub2"), f.invite("hub2")
	wantError(t, join(second, expired, ""), api.CodeForbidden, "expired")
	wantError(t, join(second, replaced, ""), api.CodeForbidden, "replaced")
	wantError(t, join(second, token[:len(token)/2], ""), api.CodeInvalid, "not a whole token")
	wantError(t, join(second, token, "no-port"), api.CodeInvalid, "a host and a port")
	wantError(t, join(first, token, ""), api.CodeConflict, "has a vault")
	wantError(t, join(second, token, first.listener.Addr().String()), api.CodeUnavailable, "does not have that hub's key")
	first.Keys.Lock()
	wantError(t, join(second, token, ""), api.CodeLocked, "unlock")
	_, _, err = first.Invite(act, Invitation{Name: "hub3"})
	wantError(t, err, api.CodeLocked, "unlock")
	if first.Several() || second.Several() {
		t.Fatal("a join that was refused has changed a hub")
	}

	first.stop()
	first.start(true)
	f.active()
	must(t, join(second, token, ""))
	wantError(t, join(third, token, ""), api.CodeForbidden, "used")
	wantError(t, join(second, token, ""), api.CodeConflict, "already a member")
	_, _, err = first.Invite(act, Invitation{Name: "hub2"})
	wantError(t, err, api.CodeConflict, "already named")
}

func TestAJoinThatBreaksHalfWayCanBeRepeated(t *testing.T) {
	f := newFleet(t, 1)
	second := f.add()
	second.start(false)
	text := f.invite("hub2")
	token, err := parseToken(text)
	must(t, err, second.prepareToJoin(t.Context(), token))
	_, err = second.askToJoin(t.Context(), token, joinRequest{Secret: token.Secret, Format: store.Format, Addresses: []string{second.listener.Addr().String()}})
	must(t, err)
	second.kill() // before it has noted the answer
	f.put("meanwhile", "the first hub works")

	must(t, os.Remove(filepath.Join(second.path, identityFile)))
	second.start(false)
	f.join(second)
	f.settle()
	if s := f.hubs[0].Status(); len(s.Members) != 2 || !s.Members[1].Voter {
		t.Fatalf("the members are %+v", s.Members)
	}
}

func TestAHubOfAnotherFormatCannotJoin(t *testing.T) {
	f := newFleet(t, 1)
	second := f.add()
	second.start(false)
	token, err := parseToken(f.invite("hub2"))
	must(t, err, second.prepareToJoin(t.Context(), token))
	_, err = second.askToJoin(t.Context(), token, joinRequest{Secret: token.Secret, Format: store.Format - 1})
	wantError(t, err, api.CodeConflict, "same version")
}

func TestAHubThatWasAwayLearnsOfNewMembersAndOfItsRemoval(t *testing.T) {
	f := newFleet(t, 3)
	away := f.standbys()[0]
	away.kill()
	fourth := f.add()
	fourth.start(false)
	f.join(fourth)
	f.settle()
	f.transfer(fourth)
	away.start(true)
	f.settle() // from a leader that it has never heard of

	away.kill()
	eventually(t, "it is missed", func() bool { active, _ := f.active(); return active.Status().MayFail == 0 })
	f.remove(away.name)
	away.start(true)
	eventually(t, "it knows", func() bool { return away.Erased() })
	away.stop()
	away.start(false)
	_, _, err := away.Invite(act, Invitation{Name: "hub9"})
	if !errors.Is(err, ErrRemoved) {
		t.Fatalf("after a restart it answers %v", err)
	}
	wantError(t, away.Recover(t.Context(), act), api.CodeConflict, "nothing to recover")
}

func TestRemovalKeepsAMajority(t *testing.T) {
	f := newFleet(t, 3)
	standbys := f.standbys()
	standbys[0].kill()
	eventually(t, "it is missed", func() bool { active, _ := f.active(); return active.Status().MayFail == 0 })
	active, _ := f.active()
	wantError(t, active.Remove(t.Context(), act, f.standbys()[0].name), api.CodeConflict, "too few")
	wantError(t, active.Remove(t.Context(), act, "nobody"), api.CodeNotFound, "nobody")
}

func TestRecoverMakesOneHubThatTheOthersCannotDisturb(t *testing.T) {
	f := newFleet(t, 3)
	wantError(t, f.standbys()[0].Recover(t.Context(), act), api.CodeConflict, "nothing to recover")

	survivor, other := f.standbys()[0], f.standbys()[1]
	other.kill() // so the survivor has the last change, though perhaps no word that it is committed
	f.put("last", "acknowledged")
	active, before := f.active()
	if active == survivor {
		active = f.standbys()[0]
	}
	epoch := before.vault.Epoch()
	active.kill()
	eventually(t, "it recovers", func() bool { return survivor.Recover(t.Context(), act) == nil })
	_, after := f.active()
	if survivor.get("last") != "acknowledged" || survivor.Several() || after.vault.Epoch() <= epoch || !after.vault.Unconfirmed() {
		t.Fatalf("the survivor has %q in epoch %d", survivor.get("last"), after.vault.Epoch())
	}

	active.start(true)
	other.start(false)
	eventually(t, "the others know", func() bool { return active.Status().Removed && other.Status().Removed })
	must(t, after.DB.Update(put("still", "the same tenure")))
	active.stop()
	active.start(true)
	if active.get("last") != "acknowledged" {
		t.Error("a hub that was dropped by a recovery has erased what may be the only copy of a change")
	}
}

func TestRecoverRefusesWhileAnotherSurvivorHasMore(t *testing.T) {
	f := newFleet(t, 4)
	behind, ahead := f.hubs[2], f.hubs[3]
	behind.kill()
	f.put("last", "acknowledged")
	eventually(t, "it has the change", func() bool { return ahead.get("last") != "" })
	f.hubs[0].kill()
	f.hubs[1].kill()
	eventually(t, "no hub is active", func() bool { _, known := ahead.Active(); return !known })
	behind.start(true)
	wantError(t, behind.Recover(t.Context(), act), api.CodeConflict, ahead.name+" has changes that this hub lacks")
	must(t, ahead.Recover(t.Context(), act))
}

func TestALockedHubErasesNothingOnAWordThatItCannotCheck(t *testing.T) {
	f := newFleet(t, 3)
	f.put("key", "value")
	f.settle()
	locked := f.standbys()[0]
	locked.Keys.Lock()
	locked.hearRemoval(removal{Key: locked.key(), EraseTag: []byte("made up")}, nil)
	if !locked.Status().Removed || locked.get("key") != "value" {
		t.Fatalf("it is %+v, and has %q", locked.Status(), locked.get("key"))
	}
}

func TestAMachineIsReplacedUnderAnyActiveHub(t *testing.T) {
	f := newFleet(t, 3)
	f.transfer(f.hubs[1]) // it was itself sent the database, so its log begins differently
	replaced := f.hubs[2]
	f.remove(replaced.name)
	replaced.stop()
	must(t, os.RemoveAll(replaced.path))
	replaced.start(false)
	f.join(replaced)
	f.settle()
}

func TestAMembersDatabaseServesElsewhereOnlyAsOneHub(t *testing.T) {
	f := newFleet(t, 2)
	f.put("key", "value")
	active, _ := f.active()
	snapshot, err := active.db.Snapshot()
	must(t, err)
	file, err := snapshot.Copy()
	must(t, err)
	restored := f.add()
	dir, err := durable.OpenState(durable.OS{}, restored.path)
	must(t, err, dir.WriteFrom(store.File, file), file.Close())
	db, err := store.Open(dir)
	must(t, err)
	if _, err := Open(Config{Dir: dir, DB: db}); !errors.Is(err, durable.ErrDamaged) {
		t.Errorf("as it is, it opens with %v", err)
	}
	must(t, db.Update(BeginAlone), db.Close(), dir.Close())
	restored.start(true)
	eventually(t, "it is active", func() bool { return restored.seat.Load() != nil })
	if restored.Several() || restored.Name() != "" || restored.get("key") != "value" || !restored.seat.Load().vault.Unconfirmed() {
		t.Fatalf("it is %+v", restored.Status())
	}
}
