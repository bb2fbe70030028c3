package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/durable"
)

func enterNote(tx Tx, note []byte) error {
	return tx.In(Marks).Put([]byte("notes"), fmt.Appendf(nil, "%s%s;", tx.In(Marks).Get([]byte("notes")), note))
}

func notesIn(t *testing.T, db *DB) (notes string) {
	must(t, db.View(func(tx Tx) error { notes = string(tx.In(Marks).Get([]byte("notes"))); return nil }))
	return notes
}

// withJournal runs test on a clock that moves only when it sleeps, so no timer flushes unasked.
func withJournal(t *testing.T, test func(*testing.T, *DB)) {
	synctest.Test(t, func(t *testing.T) {
		db, _ := openDB(t)
		must(t, db.OpenJournal(enterNote))
		test(t, db)
	})
}

// crowd makes the notes one batch, in order.
func crowd(t *testing.T, db *DB, notes ...string) {
	var writers sync.WaitGroup
	results := make([]error, len(notes))
	db.mu.Lock()
	db.writing = true
	db.mu.Unlock()
	for i, note := range notes {
		writers.Go(func() { results[i] = db.Note([]byte(note)) })
		synctest.Wait()
	}
	db.write()
	writers.Wait()
	must(t, errors.Join(results...))
}

func readFile(t *testing.T, db *DB, name string) []byte {
	data, err := db.dir.ReadFile(name)
	must(t, err)
	return data
}

// startFrom opens these files as a start after a crash would.
func startFrom(t *testing.T, database, journal []byte) (*DB, error) {
	dir, err := durable.OpenState(durable.OS{}, filepath.Join(t.TempDir(), "state"))
	must(t, err)
	must(t, errors.Join(dir.WriteFile(File, database), dir.WriteFile(JournalFile, journal)))
	db, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { _, _ = db.Close(), dir.Close() })
	return db, db.OpenJournal(enterNote)
}

func expectAfterCrash(t *testing.T, db *DB, want string) *DB {
	t.Helper()
	started, err := startFrom(t, readFile(t, db, File), readFile(t, db, JournalFile))
	if must(t, err); notesIn(t, started) != want {
		t.Errorf("after a crash the notes are %q, not %q", notesIn(t, started), want)
	}
	return started
}

func TestALoneNoteNeedsNoJournal(t *testing.T) {
	withJournal(t, func(t *testing.T, db *DB) {
		must(t, db.Note([]byte("a")))
		if _, err := db.dir.Stat(JournalFile); notesIn(t, db) != "a;" || !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the notes are %q, and the journal gives %v", notesIn(t, db), err)
		}
	})
}

func TestNotesEnterOnceAndInOrderWhateverComesNext(t *testing.T) {
	change := func(tx Tx) error { return errors.Join(tx.EnterNotes(), enterNote(tx, []byte("next"))) }
	large := strings.Repeat("x", journalBytes)
	for name, c := range map[string]struct {
		next func(*DB) error
		adds string
	}{
		"a flush":   {(*DB).flush, ""},
		"a pause":   {func(*DB) error { time.Sleep(journalDelay); synctest.Wait(); return nil }, ""},
		"an update": {func(db *DB) error { return db.Update(change) }, "next;"},
		"a rewrite": {func(db *DB) error { return db.Rewrite(change) }, "next;"},
		"other changes": {func(db *DB) error {
			other := func(tx Tx) error { return tx.PutJSON(Meta, "other", true) }
			return errors.Join(db.Update(other), db.Rewrite(other), db.flush())
		}, ""},
		"no room": {func(db *DB) error { return db.Note([]byte(large)) }, large + ";"},
		"a snapshot": {func(db *DB) error {
			file, err := db.Snapshot()
			return errors.Join(err, file.Close())
		}, ""},
		"a failed update": {func(db *DB) error {
			_ = db.Update(func(tx Tx) error { return errors.Join(change(tx), os.ErrInvalid) })
			return db.flush()
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			withJournal(t, func(t *testing.T, db *DB) {
				crowd(t, db, "a", "b")
				must(t, db.Note([]byte("c")))
				if notesIn(t, db) != "" {
					t.Fatal("the notes did not go by the journal")
				}
				expectAfterCrash(t, db, "a;b;c;")
				want := "a;b;c;" + c.adds
				if must(t, c.next(db)); notesIn(t, db) != want {
					t.Errorf("the notes are %.40q", notesIn(t, db))
				}
				for _, db := range []*DB{db, expectAfterCrash(t, db, want)} {
					crowd(t, db, "d", "e")
					expectAfterCrash(t, db, want+"d;e;")
				}
			})
		})
	}
}

func TestNotesSurviveACommitThatFailsAndLands(t *testing.T) {
	withJournal(t, func(t *testing.T, db *DB) {
		crowd(t, db, "a", "b")
		file, err := db.bolt.Load().Begin(true)
		must(t, err)
		must(t, errors.Join(Tx{Tx: file, writer: db, effects: new([]func())}.EnterNotes(), file.Commit())) // and its effects never run
		must(t, db.Note([]byte("c")))
		expectAfterCrash(t, db, "a;b;c;")
		if must(t, db.flush()); notesIn(t, db) != "a;b;c;" {
			t.Errorf("the notes are %q", notesIn(t, db))
		}
	})
}

// lateDisk fails a data sync after the write has landed.
type lateDisk struct {
	durable.OS
	failing bool
}

func (d *lateDisk) Sync(file *os.File, dataOnly bool) error {
	if dataOnly && d.failing {
		return syscall.EIO
	}
	return d.OS.Sync(file, dataOnly)
}

func TestAJournalWriteThatFailsAndLandsDoublesNoNote(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := new(lateDisk)
		dir, err := durable.OpenState(disk, filepath.Join(t.TempDir(), "state"))
		must(t, err)
		defer dir.Close()
		db, err := Open(dir)
		must(t, err)
		defer db.Close()
		must(t, db.OpenJournal(enterNote))
		crowd(t, db, "a", "b")
		disk.failing = true
		if crowd(t, db, "c", "d"); notesIn(t, db) != "a;b;c;d;" {
			t.Errorf("the notes are %q", notesIn(t, db))
		}
		expectAfterCrash(t, db, "a;b;c;d;")
	})
}

func TestJournalBesideAnOlderDatabaseOrDamaged(t *testing.T) {
	withJournal(t, func(t *testing.T, db *DB) {
		older := readFile(t, db, File)
		crowd(t, db, "a", "b")
		must(t, db.flush())
		crowd(t, db, "c", "d")
		journal := readFile(t, db, JournalFile)
		started, err := startFrom(t, older, journal)
		must(t, err)
		crowd(t, started, "e", "f")
		expectAfterCrash(t, started, "e;f;")
		if _, err := startFrom(t, older, journal[:9]); !errors.Is(err, durable.ErrDamaged) || !strings.Contains(err.Error(), "remove it") {
			t.Errorf("a damaged journal gives %v", err)
		}
	})
}

func FuzzOpenJournal(f *testing.F) {
	for _, header := range []string{`{"version":1,"first":0}`, `{"version":1,"first":9}`, `{"version":2}`, `{"first":-1}`, ""} {
		f.Add(header, "a\nb\n")
	}
	f.Fuzz(func(t *testing.T, header, lines string) {
		db, dir := openDB(t)
		slot, err := dir.CreateSlot(JournalFile, []byte(header+"\n"+lines))
		must(t, errors.Join(err, slot.Close()))
		if db.OpenJournal(enterNote) != nil {
			if notesIn(t, db) != "" {
				t.Errorf("a journal that was refused gave %q", notesIn(t, db))
			}
			return
		}
		want := notesIn(t, db) + "next;"
		must(t, db.Note([]byte("next")))
		expectAfterCrash(t, db, want)
	})
}
