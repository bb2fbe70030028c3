package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"postern/internal/durable"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDB(t *testing.T) (*DB, *durable.Dir) {
	dir, err := durable.OpenState(durable.OS{}, filepath.Join(t.TempDir(), "state"))
	must(t, err)
	db, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { _, _ = db.Close(), dir.Close() })
	return db, dir
}

// batch queues changes, in order, behind a writer that waits for them all.
func batch(t *testing.T, db *DB, changes ...func(Tx) error) []error {
	results := make([]error, len(changes))
	var writers sync.WaitGroup
	must(t, db.Update(func(Tx) error {
		for i, change := range changes {
			writers.Go(func() { results[i] = db.Update(change) })
			for queued := 0; queued <= i; runtime.Gosched() {
				db.mu.Lock()
				queued = len(db.queue)
				db.mu.Unlock()
			}
		}
		return nil
	}))
	writers.Wait()
	return results
}

func TestWaitingUpdatesShareOneCommit(t *testing.T) {
	db, _ := openDB(t)
	transactions := map[int]int{}
	count := func(tx Tx) error {
		transactions[tx.bolt.ID()]++
		return nil
	}
	must(t, errors.Join(batch(t, db, count, count, count, count)...))
	if len(transactions) != 1 {
		t.Errorf("updates by transaction: %v", transactions)
	}
}

func TestFailedUpdateTakesNoOtherWithIt(t *testing.T) {
	db, _ := openDB(t)
	var committed, stored string
	put := func(key string, then func() error) func(Tx) error {
		return func(tx Tx) error {
			tx.OnCommit(func() { committed += key })
			return errors.Join(tx.In(Marks).Put([]byte(key), []byte{1}), then())
		}
	}
	succeed, refuse := func() error { return nil }, func() error { return errors.New("refused") }
	results := batch(t, db, put("a", succeed), put("b", refuse), put("c", succeed), put("d", succeed),
		put("e", refuse), put("f", succeed), put("g", refuse))
	must(t, db.View(func(tx Tx) error {
		return tx.In(Marks).ForEach(func(key, _ []byte) error {
			stored += string(key)
			return nil
		})
	}))
	const want = "[<nil> refused <nil> <nil> refused <nil> refused]"
	if fmt.Sprint(results) != want || committed != "acdf" || stored != "acdf" {
		t.Errorf("results %v, effects %q, stored %q", results, committed, stored)
	}
}

func TestFailedCommitFailsItsCallerAndBlocksNoOther(t *testing.T) {
	db, _ := openDB(t)
	must(t, db.Close())
	for range 2 {
		if db.Update(func(Tx) error { return nil }) == nil {
			t.Error("a closed database acknowledged an update")
		}
	}
}

func TestFileCutShortIsRefused(t *testing.T) {
	db, dir := openDB(t)
	var used int64
	must(t, db.Update(func(tx Tx) error { return tx.In(Marks).Put([]byte("large"), make([]byte, 50_000)) }))
	must(t, errors.Join(db.View(func(tx Tx) error { used = tx.Size(); return nil }), db.Close()))
	whole, err := dir.ReadFile(File)
	must(t, err)
	for size := used - 1; size > 0; size -= 3000 {
		must(t, dir.WriteFile(File, whole[:size]))
		if _, err := Open(dir); !errors.Is(err, durable.ErrDamaged) {
			t.Errorf("at %d of %d bytes: %v", size, used, err)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	db, dir := openDB(t)
	must(t, errors.Join(db.Update(func(tx Tx) error { return tx.PutJSON(Meta, "format", Format+1) }), db.Close()))
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}
