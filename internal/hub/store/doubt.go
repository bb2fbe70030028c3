package store

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// ErrInDoubt is a commit that readers see and the disk has not confirmed. It can
// be neither taken back nor built on, so every later write fails with it too.
var ErrInDoubt = errors.New("the disk did not confirm a change, which may or may not be kept")

// doubt is for the writer to call, once.
func (db *DB) doubt(cause error) error {
	db.doubted = fmt.Errorf("%w (%w): the hub stops; check the disk, start and unlock it, and see `postern audit`", ErrInDoubt, cause)
	close(db.inDoubt)
	return db.doubted
}

// AwaitDoubt returns ErrInDoubt when that comes, or nil when ctx ends. The
// process must then exit, since what it holds in memory lacks that commit.
func (db *DB) AwaitDoubt(ctx context.Context) error {
	select {
	case <-db.inDoubt:
		return fmt.Errorf("write %s: %w", File, db.doubted)
	case <-ctx.Done():
		return nil
	}
}

// confirm makes the last commit of an earlier process durable, before the next
// reuses the pages that it freed. A sync alone would not do: after a failed one,
// Linux takes bbolt's two meta pages for written.
func (db *DB) confirm() error {
	file, err := db.dir.Open(File, os.O_RDWR)
	if err != nil {
		return err
	}
	metas := make([]byte, 2*db.bolt.Load().Info().PageSize)
	if _, err = file.ReadAt(metas, 0); err == nil {
		_, err = file.WriteAt(metas, 0)
	}
	return errors.Join(err, file.Sync(), file.Close(), db.dir.Sync())
}
