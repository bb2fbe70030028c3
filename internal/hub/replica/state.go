package replica

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"postern/internal/backoff"
	"postern/internal/durable"
)

const (
	stateFile = "state"
	// termKey is raft's name for its term.
	termKey = "CurrentTerm"
)

// state is raft's StableStore. It is a slot file, which can be written on a full disk.
type state struct {
	r       *Replica
	failure trouble

	mu     sync.Mutex
	slot   *durable.Slot
	stored stored
}

type stored struct {
	Numbers  map[string]uint64  `json:"numbers"`
	Values   map[string][]byte  `json:"values"`
	Snapshot *raft.SnapshotMeta `json:"snapshot,omitempty"`
	// Installed is the index of the last snapshot that came from another hub.
	Installed uint64 `json:"installed,omitempty"`
}

func (s stored) snapshotIndex() uint64 {
	if s.Snapshot == nil {
		return 0
	}
	return s.Snapshot.Index
}

func openState(r *Replica, mustExist bool) (*state, error) {
	s := &state{r: r, failure: trouble{log: r.config.Log}, stored: stored{Numbers: map[string]uint64{}, Values: map[string][]byte{}}}
	slot, record, err := r.dir.OpenSlot(stateFile)
	if _, logErr := r.dir.Stat(logName); mustExist && (errors.Is(err, fs.ErrNotExist) || errors.Is(logErr, fs.ErrNotExist)) {
		// Without them it could vote twice, or forget a change that it has confirmed.
		return nil, fmt.Errorf("%s is missing or %w: move the state directory away, remove this hub on another, and join it again",
			r.dir.Path(""), durable.ErrDamaged)
	}
	if errors.Is(err, fs.ErrNotExist) {
		record = []byte("{}")
		slot, err = r.dir.CreateSlot(stateFile, record)
	}
	if err != nil {
		return nil, err
	}
	s.slot = slot
	return s, json.Unmarshal(record, &s.stored)
}

func (s *state) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.slot.Close()
}

// read returns what must not be changed.
func (s *state) read() stored {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stored
}

func (s *state) change(edit func(*stored)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.r.stopped.Err(); err != nil {
		return err
	}
	next := s.stored
	next.Numbers, next.Values = maps.Clone(next.Numbers), maps.Clone(next.Values)
	edit(&next)
	record, err := json.Marshal(next)
	if err == nil {
		err = s.slot.Write(record)
	}
	if s.failure.note(err) == nil {
		s.stored = next
	}
	return err
}

func (s *state) Get(key []byte) ([]byte, error)       { return s.read().Values[string(key)], nil }
func (s *state) GetUint64(key []byte) (uint64, error) { return s.read().Numbers[string(key)], nil }

func (s *state) Set(key, value []byte) error {
	return s.change(func(next *stored) { next.Values[string(key)] = value })
}

// SetUint64 waits for the disk if this is the term, since raft panics when it cannot store that.
// It gives up when the replica stops, and can tell nobody of the term any more.
func (s *state) SetUint64(key []byte, number uint64) error {
	for s.read().Numbers[string(key)] != number {
		err := s.change(func(next *stored) { next.Numbers[string(key)] = number })
		if string(key) != termKey {
			return err
		}
		if err != nil && !backoff.Sleep(s.r.stopped, 200*time.Millisecond, nil) {
			s.r.transport.close()
			break
		}
	}
	return nil
}
