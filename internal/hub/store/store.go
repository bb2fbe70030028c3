// Package store is hub.db: a bbolt file whose writers share commits. Every
// Update is durable when it returns, and those that arrive while the disk is
// busy share the next sync.
package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"postern/internal/durable"
)

// File is the database's name in the state directory.
const File = "hub.db"

// Format is the version of everything in the file. A release that adds a table raises it,
// since hubs decide by it what they may send each other.
const Format = 2

// DB is a handle on the open database.
type DB struct {
	*shared
	// through is nil in the handle that Open returns.
	through Replicator
}

// shared is what all handles have in common.
type shared struct {
	dir  *durable.Dir
	bolt atomic.Pointer[bolt.DB]
	// doubted is set before inDoubt is closed. Until then only the writer uses it.
	doubted error
	inDoubt chan struct{}
	// replicated keeps the handle that Open returned from writing.
	replicated atomic.Bool

	mu      sync.Mutex
	queue   []*update
	writing bool
}

type update struct {
	db     *DB
	change func(Tx) error
	// alone, if set, runs in place of change, and shares no commit.
	alone func() error
	done  chan error
}

// Open opens the database, and makes it if there is none. The caller holds
// the directory's lock.
func Open(dir *durable.Dir) (db *DB, err error) {
	damaged := func(cause any) error {
		return fmt.Errorf("%s is %w (%v): restore it from a backup", dir.Path(File), durable.ErrDamaged, cause)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // a file cut short faults where it is mapped
	defer func() {
		if fault := recover(); fault != nil { // how bbolt reports a bad page
			crashUnlessDamage(fault)
			db, err = nil, damaged(fault)
		}
	}()
	db = &DB{shared: &shared{dir: dir, inDoubt: make(chan struct{})}}
	file, err := db.openBolt(File)
	// bbolt has no error value for a file that is too small.
	if errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) || err != nil && strings.Contains(err.Error(), "file size too small") {
		return nil, damaged(err)
	}
	if err != nil {
		return nil, err
	}
	db.bolt.Store(file)
	if err := db.View(func(tx Tx) error { return checkLength(tx, dir) }); err != nil {
		return nil, errors.Join(damaged(err), db.Close())
	}
	if err = errors.Join(db.removeWorkingFiles(), dir.Remove(incomingFile), db.confirm()); err == nil { // confirm syncs the directory
		err = db.Update(prepare)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func checkLength(tx Tx, dir *durable.Dir) error {
	stat, err := dir.Stat(File)
	if err == nil && stat.Size < tx.Size() {
		err = errors.New("it is cut short")
	}
	return err
}

func (db *DB) openBolt(name string) (*bolt.DB, error) {
	file, err := bolt.Open(db.dir.Path(name), 0o600, &bolt.Options{
		OpenFile: func(path string, flags int, _ os.FileMode) (*os.File, error) {
			return db.dir.OpenPrivate(filepath.Base(path), flags)
		},
		FreelistType: bolt.FreelistMapType,
		NoStatistics: true,
		// Growing the map waits for every reader, so it starts large. It is only address space.
		InitialMmapSize: 1 << 30,
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", db.dir.Path(name), err)
	}
	file.AllocSize = 1 << 20
	return file, nil
}

func prepare(tx Tx) error {
	for _, bucket := range buckets {
		if _, err := tx.bolt.CreateBucketIfNotExists([]byte(bucket)); err != nil {
			return err
		}
	}
	stored := Format
	if _, err := tx.GetJSON(Meta, "format", &stored); err != nil {
		return err
	}
	if stored > Format {
		return fmt.Errorf("%s has format %d, and this program reads format %d: upgrade it", File, stored, Format)
	}
	return tx.PutJSON(Meta, "format", Format)
}

// Close waits for open transactions. Only the handle that Open returned closes the file.
func (db *DB) Close() error {
	if db.through != nil {
		return nil
	}
	return db.bolt.Load().Close()
}

// View reads a snapshot. It must not wait for an Update, nor for a lock that
// one takes.
func (db *DB) View(read func(Tx) error) error {
	for {
		file := db.bolt.Load()
		err := catchDamage(func() error { return file.View(func(tx *bolt.Tx) error { return read(Tx{bolt: tx}) }) })
		if !errors.Is(err, bolterrors.ErrDatabaseNotOpen) || db.bolt.Load() == file {
			return err
		}
	}
}
