package replica

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hashicorp/raft"

	"postern/internal/hub/store"
)

// snapshots is raft's SnapshotStore. It keeps only the description of the latest. hub.db is at least
// that far, and whoever is sent it skips the commits that it has beyond.
type snapshots struct{ r *Replica }

func (s snapshots) List() ([]*raft.SnapshotMeta, error) {
	if meta := s.r.state.read().Snapshot; meta != nil {
		return []*raft.SnapshotMeta{meta}, nil
	}
	return nil, nil
}

// Open gives no content. The transport copies hub.db when a peer is there to take it.
func (s snapshots) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta := s.r.state.read().Snapshot
	if meta == nil {
		return nil, nil, errors.New("there is no snapshot")
	}
	return meta, io.NopCloser(strings.NewReader("")), nil
}

func (s snapshots) Create(
	version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration, configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return &sink{r: s.r, meta: raft.SnapshotMeta{
		Version: version, Index: index, Term: term, Configuration: configuration, ConfigurationIndex: configurationIndex,
	}}, nil
}

// sink takes another hub's database, or nothing if the snapshot is this hub's own.
type sink struct {
	r        *Replica
	meta     raft.SnapshotMeta
	incoming *store.Incoming
}

func (s *sink) ID() string { return "" }

func (s *sink) Write(data []byte) (n int, err error) {
	if s.incoming == nil {
		if s.incoming, err = s.r.config.DB.Receive(); err != nil {
			s.incoming = nil
			return 0, s.failed(err)
		}
	}
	n, err = s.incoming.Write(data)
	return n, s.failed(err)
}

func (s *sink) failed(err error) error {
	if err == nil {
		return nil
	}
	return s.r.applier.failure.note(fmt.Errorf("cannot store the active hub's database: %w", err))
}

func (s *sink) Cancel() error {
	if s.incoming == nil {
		return nil
	}
	return s.incoming.Discard()
}

func (s *sink) Close() error {
	if s.incoming == nil {
		return s.record()
	}
	defer s.incoming.Discard() //nolint:errcheck // store.Open tries again
	err := s.incoming.Install(func(present, incoming store.Tx) (bool, error) {
		have, haveErr := positionIn(present)
		sent, sentErr := positionIn(incoming)
		return sent.Index > have.Index, errors.Join(haveErr, sentErr)
	})
	if err != nil {
		return s.failed(err)
	}
	s.r.config.Replayed()
	if err := s.record(); err != nil {
		return err
	}
	// The older entries may never have been committed, and must not be passed on. raft must
	// take the snapshot even if they cannot go yet, since it is recorded: keepLogClean tries again.
	_ = s.failed(s.r.log.trim(s.meta.Index, s.meta.Term))
	return nil
}

func (s *sink) record() error {
	return s.r.state.change(func(next *stored) {
		if s.meta.Index < next.snapshotIndex() {
			return
		}
		if next.Snapshot = &s.meta; s.incoming != nil {
			next.Installed = s.meta.Index
		}
	})
}
