package store_test

import (
	"errors"
	"os"
	"syscall"
	"testing"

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
