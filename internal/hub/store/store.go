// Package store is hub.db: a bbolt file whose writers share commits. Every
// Update is durable when it returns, and those that arrive while the disk is
// busy share the next sync.
package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"postern/internal/durable"
)

// File is the database's name in the state directory.
const File = "hub.db"

// format is the version of everything in the file.
const format = 1

// Bucket names a table.
type Bucket string

// The tables, each written by the package that it is named for.
const (
	Meta          Bucket = "meta"
	Audit         Bucket = "audit"
	Heads         Bucket = "vault-heads"
	Versions      Bucket = "vault-versions"
	Nodes         Bucket = "registry-nodes"
	Invites       Bucket = "registry-invites"
	Observations  Bucket = "observations"
	Marks         Bucket = "marks"
	Received      Bucket = "received"
	Rules         Bucket = "checks-latest"
	RuleRevisions Bucket = "checks-revisions"
	CheckHistory  Bucket = "checks-history"
	Rulings       Bucket = "approvals"
	Rollouts      Bucket = "rollouts"
	Firing        Bucket = "alerts-firing"
	Outbox        Bucket = "alerts-outbox"
)

var buckets = []Bucket{
	Meta, Audit, Heads, Versions, Nodes, Invites, Observations, Marks, Received,
	Rules, RuleRevisions, CheckHistory, Firing, Outbox, Rulings, Rollouts,
}

// Tx is a transaction. What it returns is valid only until it ends.
type Tx struct {
	*bolt.Tx
	effects *[]func()
}

// OnCommit runs effect once the transaction is durable.
func (tx Tx) OnCommit(effect func()) { *tx.effects = append(*tx.effects, effect) }

func run(effects []func()) {
	for _, effect := range effects {
		effect()
	}
}

// In returns a table.
func (tx Tx) In(bucket Bucket) *bolt.Bucket { return tx.Bucket([]byte(bucket)) }

// PutJSON stores value.
func (tx Tx) PutJSON(bucket Bucket, key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return tx.In(bucket).Put([]byte(key), data)
}

// GetJSON undoes PutJSON.
func (tx Tx) GetJSON(bucket Bucket, key string, into any) (found bool, err error) {
	data := tx.In(bucket).Get([]byte(key))
	if data == nil {
		return false, nil
	}
	if err := json.Unmarshal(data, into); err != nil {
		return false, Damaged(bucket, err)
	}
	return true, nil
}

// EachJSON decodes every row of a table, in the order of their keys.
func EachJSON[Row any](tx Tx, bucket Bucket, each func(key string, row *Row)) error {
	return tx.In(bucket).ForEach(func(key, data []byte) error {
		row := new(Row)
		if err := json.Unmarshal(data, row); err != nil {
			return Damaged(bucket, err)
		}
		each(string(key), row)
		return nil
	})
}

// DeleteWhere deletes the rows and nested buckets whose keys start with prefix and are doomed.
func (tx Tx) DeleteWhere(bucket Bucket, prefix string, doomed func(key string) bool) (err error) {
	table := tx.In(bucket)
	var keys [][]byte // a cursor skips rows when they are deleted under it
	cursor := table.Cursor()
	for key, _ := cursor.Seek([]byte(prefix)); key != nil && bytes.HasPrefix(key, []byte(prefix)); key, _ = cursor.Next() {
		if doomed(string(key)) {
			keys = append(keys, bytes.Clone(key))
		}
	}
	for _, key := range keys {
		if table.Bucket(key) != nil {
			err = errors.Join(err, table.DeleteBucket(key))
		} else {
			err = errors.Join(err, table.Delete(key))
		}
	}
	return err
}

// Damaged is the error for a row that does not parse.
func Damaged(bucket Bucket, cause error) error {
	return fmt.Errorf("%s is %w in its %s table (%w): restore it from a backup", File, durable.ErrDamaged, bucket, cause)
}

// DB is the open database.
type DB struct {
	dir  *durable.Dir
	bolt atomic.Pointer[bolt.DB]
	// unsyncedRename says that the file's name may not be durable. Only the writer uses it.
	unsyncedRename bool

	mu      sync.Mutex
	queue   []*update
	writing bool
}

type update struct {
	change func(Tx) error
	// fresh is a Rewrite.
	fresh bool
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
			db, err = nil, damaged(fault)
		}
	}()
	db = &DB{dir: dir}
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
	if err := errors.Join(db.Update(prepare), db.removeWorkingFiles(), dir.Sync()); err != nil {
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
		if _, err := tx.CreateBucketIfNotExists([]byte(bucket)); err != nil {
			return err
		}
	}
	stored := format
	if _, err := tx.GetJSON(Meta, "format", &stored); err != nil {
		return err
	}
	if stored > format {
		return fmt.Errorf("%s has format %d, and this program reads format %d: upgrade it", File, stored, format)
	}
	return tx.PutJSON(Meta, "format", format)
}

// Close waits for open transactions.
func (db *DB) Close() error { return db.bolt.Load().Close() }

// View reads a snapshot. It must not wait for an Update, nor for a lock that
// one takes.
func (db *DB) View(read func(Tx) error) error {
	for {
		file := db.bolt.Load()
		err := file.View(func(tx *bolt.Tx) error { return read(Tx{Tx: tx}) })
		if !errors.Is(err, bolterrors.ErrDatabaseNotOpen) || db.bolt.Load() == file {
			return err
		}
	}
}

// Update commits change, or nothing if it fails. It may run change twice, so
// effects outside the database belong in tx.OnCommit. Those run in the order
// of the changes, before any later transaction begins.
func (db *DB) Update(change func(Tx) error) error {
	return db.submit(&update{change: change})
}

func (db *DB) submit(u *update) error {
	u.done = make(chan error, 1)
	db.mu.Lock()
	db.queue = append(db.queue, u)
	idle := !db.writing
	db.writing = true
	db.mu.Unlock()
	if idle {
		db.write()
	}
	return <-u.done
}

// write commits what is queued. An idle database is written by the caller
// itself, which saves a trip through the scheduler.
func (db *DB) write() {
	db.mu.Lock()
	batch := db.queue
	if alone := slices.IndexFunc(batch, func(u *update) bool { return u.fresh }); alone >= 0 {
		batch = batch[:max(alone, 1)]
	}
	db.queue = slices.Clone(db.queue[len(batch):])
	db.mu.Unlock()

	if batch[0].fresh {
		batch[0].done <- db.rewrite(batch[0])
	} else {
		db.commit(batch)
	}

	db.mu.Lock()
	defer db.mu.Unlock()
	if db.writing = len(db.queue) > 0; db.writing {
		go db.write()
	}
}

func (db *DB) commit(batch []*update) {
	for len(batch) > 0 {
		failed := -1
		var effects []func()
		err := db.bolt.Load().Update(func(tx *bolt.Tx) error {
			if db.unsyncedRename {
				if err := db.dir.Sync(); err != nil {
					return err
				}
				db.unsyncedRename = false
			}
			for i, u := range batch {
				if err := u.run(Tx{tx, &effects}); err != nil {
					failed = i
					return err
				}
			}
			return nil
		})
		if failed < 0 {
			if err != nil {
				err = fmt.Errorf("write %s: %w", File, err)
			} else {
				run(effects)
			}
			for _, u := range batch {
				u.done <- err
			}
			return
		}
		db.commit(batch[:failed])
		batch[failed].done <- err
		batch = batch[failed+1:]
	}
}

// run turns a panic into an error. net/http would swallow it, and leave every
// other writer waiting.
func (u *update) run(tx Tx) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%s may be damaged: %v", File, fault)
		}
	}()
	return u.change(tx)
}
