package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"

	"postern/internal/durable"
	"postern/internal/hub/store"
)

// failingDisk fails one rename, unlink or directory sync, counted from when left is set.
type failingDisk struct {
	durable.OS
	left int
}

func (d *failingDisk) unless(call func() error) error {
	if d.left--; d.left == 0 {
		return syscall.EIO
	}
	return call()
}

func (d *failingDisk) Rename(dir *os.File, from, to string) error {
	return d.unless(func() error { return d.OS.Rename(dir, from, to) })
}

func (d *failingDisk) Unlink(dir *os.File, name string) error {
	return d.unless(func() error { return d.OS.Unlink(dir, name) })
}

func (d *failingDisk) Sync(file *os.File, dataOnly bool) error {
	return d.unless(func() error { return d.OS.Sync(file, dataOnly) })
}

// A caller changes its keys in memory by what Rewrite returns, so that must be
// what the file has, or else nothing more may be written.
func TestRewriteReportsExactlyWhetherItCommitted(t *testing.T) {
	for step, doubts := 1, 0; ; step++ {
		disk := new(failingDisk)
		dir, err := durable.OpenState(disk, t.TempDir()+"/state")
		if err != nil {
			t.Fatal(err)
		}
		db, err := store.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		told := false
		disk.left = step
		failure := db.Rewrite(func(tx store.Tx) error {
			tx.OnCommit(func() { told = true })
			return tx.PutJSON(store.Meta, "changed", true)
		})
		untouched := disk.left > 0
		disk.left = 0
		later := db.Update(func(tx store.Tx) error { return tx.PutJSON(store.Meta, "later", true) })
		db.Close()

		inDoubt := errors.Is(failure, store.ErrInDoubt)
		if inDoubt {
			doubts++
		}
		if db, err = store.Open(dir); err != nil || errors.Is(later, store.ErrInDoubt) != inDoubt {
			t.Fatal(step, err, later)
		}
		_ = db.View(func(tx store.Tx) error {
			changed, kept := tx.In(store.Meta).Get([]byte("changed")) != nil, tx.In(store.Meta).Get([]byte("later")) != nil
			if changed != (failure == nil || inDoubt) || told != (failure == nil) || kept == inDoubt {
				t.Errorf("step %d: Rewrite said %v and told %t, the file has it: %t, and the next change: %t", step, failure, told, changed, kept)
			}
			return nil
		})
		if db.Close(); untouched {
			if doubts != 1 {
				t.Errorf("%d steps left a doubt, where only the sync of the rename can", doubts)
			}
			return
		}
	}
}

// Rows of every size are stored, replaced and deleted: before the Rewrite, in it, and in a later part of it.
func TestRewriteLeavesOnlyThePresentRows(t *testing.T) {
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	dir, err := durable.OpenState(durable.OS{}, t.TempDir()+"/state")
	must(err)
	db, err := store.Open(dir)
	must(err)
	const rows = 150
	random := rand.New(rand.NewPCG(1, 2))
	// put gives every so many rows a value that repeats a word, or with none deletes them.
	put := func(every int, word string) func(store.Tx) error {
		return func(tx store.Tx) (err error) {
			for i := 0; i < rows; i += every {
				key, value := fmt.Append(nil, i), bytes.Repeat([]byte(word), 1<<random.IntN(11))
				versions := tx.In(store.Versions)
				if versions.Bucket(key) != nil {
					err = errors.Join(err, tx.In(store.Heads).Delete(key), versions.DeleteBucket(key))
				}
				if word != "" {
					inner, failure := versions.CreateBucket(key)
					err = errors.Join(err, failure, inner.Put(key, value), tx.In(store.Heads).Put(key, value))
				}
			}
			return err
		}
	}
	must(db.Update(put(1, "DOOMED")), db.Update(put(2, "DOOMED")), db.Update(put(5, "")))
	must(db.Rewrite(func(tx store.Tx) error {
		tx.Continue(put(1, ""))
		tx.Continue(put(7, "KEPT"))
		return put(3, "DOOMED")(tx)
	}), db.Close())

	content, err := os.ReadFile(dir.Path(store.File))
	if must(err); bytes.Contains(content, []byte("DOOMED")) {
		t.Error("the file still has a deleted value")
	}
	// bbolt goes by the other meta page if one is torn, so both must lead to the same rows.
	for torn := range 2 {
		path, damaged := t.TempDir()+"/copy", bytes.Clone(content)
		clear(damaged[torn*os.Getpagesize():][32:100]) // past its header
		must(os.WriteFile(path, damaged, 0o600))
		file, err := bolt.Open(path, 0o600, nil)
		must(err)
		must(file.View(func(tx *bolt.Tx) error {
			if kept := tx.Bucket([]byte(store.Heads)).Stats().KeyN; kept != (rows+6)/7 {
				t.Errorf("without meta page %d there are %d rows", torn, kept)
			}
			return <-tx.Check()
		}), file.Close())
	}
}
