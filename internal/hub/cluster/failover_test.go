package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

func (f *testFleet) transfer(to *testHub) {
	f.t.Helper()
	eventually(f.t, to.name+" is active", func() bool {
		active, _ := f.active()
		_, err := active.Transfer(f.t.Context(), act, to.name)
		return err == nil
	})
}

func TestNoAcknowledgedWriteIsLostThroughKillsStopsAndTransfers(t *testing.T) {
	f := newFleet(t, 3)
	var acknowledged, refused sync.Map
	var count atomic.Int64
	var writers sync.WaitGroup
	done := make(chan struct{})
	finish := sync.OnceFunc(func() { close(done); writers.Wait() })
	defer finish()
	for writer, h := range append(f.hubs[:3:3], f.hubs...) {
		writers.Go(func() {
			for i := 0; ; i++ {
				select {
				case <-done:
					return
				case <-time.After(5 * time.Millisecond):
				}
				s, key := h.seat.Load(), fmt.Sprint(writer, "/", i)
				if s == nil {
					continue
				}
				switch err := s.DB.Update(put(key, "x")); {
				case err == nil:
					acknowledged.Store(key, true)
					count.Add(1)
				case errors.Is(err, store.ErrNotActive):
					refused.Store(key, true)
				case !errors.Is(err, store.ErrUnknownOutcome):
					t.Error(err)
				}
			}
		})
	}
	for round := range 6 {
		active, before := f.active()
		began := time.Now()
		switch round % 3 {
		case 0:
			active.kill()
		case 1:
			active.stop()
		default:
			f.transfer(f.standbys()[0])
		}
		if _, after := f.active(); after.Term() <= before.Term() {
			t.Fatalf("term %d follows %d", after.Term(), before.Term())
		}
		t.Log("round", round, "took", time.Since(began))
		if round%3 < 2 {
			active.start(true)
		}
		more := count.Load() + 20
		eventually(t, "writes go on", func() bool { return count.Load() > more && active.Status().MayFail == 1 })
	}
	finish()
	f.settle()
	for key := range acknowledged.Range {
		if f.hubs[0].get(key.(string)) == "" {
			t.Fatalf("%s was acknowledged and is lost", key)
		}
	}
	for key := range refused.Range {
		if f.hubs[0].get(key.(string)) != "" {
			t.Fatalf("%s was refused and is stored", key)
		}
	}
}

func TestAHubThatIsCutOffConfirmsAndCommitsNothing(t *testing.T) {
	f := newFleet(t, 3)
	old, s := f.active()
	old.disconnect()
	if err := s.Verify(t.Context()); !errors.Is(err, store.ErrNotActive) {
		t.Errorf("Verify gives %v", err)
	}
	if err := s.DB.Update(put("stale", "x")); !store.IsDeposed(err) {
		t.Errorf("Update gives %v", err)
	}
	eventually(t, "it knows", func() bool { return old.Status().MayFail < 0 && old.seat.Load() == nil })
	f.put("fresh", "x")
	old.reconnect()
	f.settle()
	f.transfer(old)
	for _, db := range []*store.DB{s.DB, old.db} {
		if err := db.Update(put("stale", "x")); !errors.Is(err, store.ErrNotActive) || old.get("stale") != "" {
			t.Errorf("a handle that is not the tenure's gives %v", err)
		}
	}
}

func TestAnUnlockedHubIsPreferred(t *testing.T) {
	f := newFleet(t, 3)
	active, _ := f.active()
	locked, unlocked := f.standbys()[0], f.standbys()[1]
	locked.Keys.Lock()
	f.settle()
	_, err := active.Transfer(t.Context(), act, locked.name)
	wantError(t, err, api.CodeConflict, "it is locked")

	// Only the locked standby has the last change, so only that can win. It must pass the change on, and hand over.
	unlocked.disconnect()
	f.put("last", "x")
	active.kill()
	unlocked.reconnect()
	eventually(t, "the unlocked hub is active", func() bool { h, s := f.active(); return h == unlocked && s.vault.State() == vault.Unlocked })
	if unlocked.get("last") != "x" {
		t.Fatal("it lacks the last change")
	}

	// With all locked one is active still, and the first to be unlocked takes over.
	unlocked.Keys.Lock()
	f.put("while locked", "x")
	standby := f.standbys()[0]
	standby.unlock()
	eventually(t, "it has taken over", func() bool { h, s := f.active(); return h == standby && s.vault.State() == vault.Unlocked })
}

func TestALargeCommitIsWholeOrAbsent(t *testing.T) {
	f := newFleet(t, 3)
	value, refused := strings.Repeat("x", 100<<10), errors.New("refused")
	fill := func(prefix string) func(store.Tx) error {
		return func(tx store.Tx) (err error) {
			for i := range 20 {
				err = errors.Join(err, put(fmt.Sprint(prefix, i), value)(tx))
			}
			return err
		}
	}
	f.onActive(func(_ *testHub, s *seat) error {
		err := s.DB.Rewrite(func(tx store.Tx) error {
			tx.Continue(func(store.Tx) error { return refused }) // after the first part has gone out
			return fill("failed")(tx)
		})
		if errors.Is(err, refused) {
			return s.DB.Update(fill("whole"))
		}
		return err
	})
	f.settle()
	if h := f.standbys()[0]; h.get("failed0") != "" || h.get("whole19") != value {
		t.Fatal("a standby has the wrong rows")
	}
}

func TestAHubThatCannotWriteStaysBehindAndCatchesUp(t *testing.T) {
	f := newFleet(t, 3)
	stuck := f.standbys()[0]
	obstacle := filepath.Join(stuck.path, ".hub.db.scratch") // a Rewrite cannot remove this
	must(t, os.MkdirAll(obstacle, 0o700))
	f.onActive(func(_ *testHub, s *seat) error { return s.DB.Rewrite(put("first", "x")) })
	f.put("second", "x")
	eventually(t, "a transfer to it is refused", func() bool {
		active, _ := f.active()
		_, err := active.successor(active.replica.Load(), stuck.name)
		return err != nil && strings.Contains(err.Error(), "cannot store")
	})
	if stuck.get("second") != "" {
		t.Fatal("it has skipped a commit")
	}
	must(t, os.Remove(obstacle))
	f.settle()
}

func BenchmarkCommit(b *testing.B) {
	for _, size := range []int{1, 3} {
		b.Run(fmt.Sprint(size, "-hubs"), func(b *testing.B) {
			f := newFleet(b, size)
			_, s := f.active()
			for b.Loop() {
				must(b, s.DB.Update(put("key", "value")))
			}
		})
	}
}
