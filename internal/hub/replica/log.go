package replica

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	bolt "go.etcd.io/bbolt"

	"postern/internal/durable"
)

const (
	logName      = "log.db"
	freshLogName = ".log.db.fresh"
	trimmedKey   = "trimmed"
)

// logFile is raft's LogStore, in a file that can be replaced while raft runs.
type logFile struct {
	dir     *durable.Dir
	keys    Keys
	failure trouble
	// trimmed is the index of the last trim.
	trimmed atomic.Uint64

	// mu is held for writing only to replace or close the file.
	mu   sync.RWMutex
	file *raftboltdb.BoltStore
	// unsynced is set while a power cut could bring the file before this one back.
	unsynced bool
}

func openLog(dir *durable.Dir, keys Keys, log *slog.Logger) (*logFile, error) {
	l := &logFile{dir: dir, keys: keys, failure: trouble{log: log}}
	err := dir.Remove(freshLogName)
	if err == nil {
		l.file, err = l.open(logName)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir.Path(logName), err)
	}
	trimmed, _ := l.file.GetUint64([]byte(trimmedKey)) // not found is 0
	l.trimmed.Store(trimmed)
	return l, dir.Sync()
}

func (l *logFile) open(name string) (*raftboltdb.BoltStore, error) {
	return raftboltdb.New(raftboltdb.Options{Path: l.dir.Path(name), MsgpackUseNewTimeFormat: true, BoltOptions: &bolt.Options{
		FreelistType: bolt.FreelistMapType, NoStatistics: true, InitialMmapSize: 256 << 20,
	}})
}

func (l *logFile) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file.Close()
}

func (l *logFile) FirstIndex() (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.file.FirstIndex()
}

func (l *logFile) LastIndex() (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.file.LastIndex()
}

func (l *logFile) GetLog(index uint64, entry *raft.Log) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.file.GetLog(index, entry)
}

func (l *logFile) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs keeps each entry's tag, so that this hub can pass it on even when locked.
func (l *logFile) StoreLogs(entries []*raft.Log) error {
	if len(entries[0].Extensions) == 0 {
		tagEntries(l.keys, entries)
	}
	return l.write(func() error { return l.file.StoreLogs(entries) })
}

func (l *logFile) DeleteRange(from, to uint64) error {
	return l.write(func() error { return l.file.DeleteRange(from, to) })
}

func (l *logFile) write(change func() error) (err error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.unsynced {
		err = l.dir.Sync()
	}
	if err == nil {
		err = change()
	}
	if err != nil {
		err = fmt.Errorf("cannot write %s: %w", l.dir.Path(logName), err)
	}
	return l.failure.note(err)
}

// trim moves the entries after a snapshot to a fresh file. Deleting the others would leave them in free pages.
func (l *logFile) trim(index, term uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trimmed.Load() >= index {
		return nil
	}
	defer l.dir.Remove(freshLogName) //nolint:errcheck // openLog tries again
	fresh, err := l.open(freshLogName)
	if err != nil {
		return err
	}
	if err = l.copyAfter(fresh, index, term); err == nil {
		err = l.dir.Rename(freshLogName, logName)
	}
	if err != nil {
		return errors.Join(err, fresh.Close())
	}
	old := l.file
	l.file = fresh
	defer l.trimmed.Store(index)
	err = l.dir.Sync()
	l.unsynced = err != nil
	return errors.Join(err, old.Close())
}

func (l *logFile) copyAfter(fresh *raftboltdb.BoltStore, index, term uint64) error {
	last, err := l.file.LastIndex()
	if err != nil {
		return err
	}
	// raft checks the next entry against this one, which it never sends: a peer that lacks it gets the snapshot.
	entries, size := []*raft.Log{{Index: index, Term: term, Type: raft.LogNoop}}, 0
	for next := index + 1; next <= last; next++ {
		entry := new(raft.Log)
		if err := l.file.GetLog(next, entry); err != nil {
			return err
		}
		if size += len(entry.Data); size > replayBytes {
			if err := fresh.StoreLogs(entries); err != nil {
				return err
			}
			entries, size = nil, 0
		}
		entries = append(entries, entry)
	}
	return errors.Join(fresh.StoreLogs(entries), fresh.SetUint64([]byte(trimmedKey), index))
}
