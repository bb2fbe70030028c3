// Package replica keeps several copies of hub.db alike, with hashicorp/raft. The leader takes a Lease, and
// its commits then go through raft's log before they are made. The others replay them from their logs.
//
// hub.db is its own snapshot: raft is told only how far the file has got, and a hub that is too far behind is
// sent the file. Who the peers are, and how they are reached, is package cluster's business.
package replica

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/hub/store"
)

// Directory is the replica's own, in the state directory.
const Directory = "raft"

// silence is how long a leader and its followers bear not hearing each other. With 100 ms between them, it
// outlasts a lost packet. A follower that times out alone does no harm: pre-vote asks the others first.
const silence = 600 * time.Millisecond

// firstIndex is that of the first snapshot. It is not 1: raft would send an empty peer the entry
// that trim leaves there, in place of the snapshot, since entry 1 needs none before it.
const firstIndex = 2

// Peer is a member as raft knows it.
type Peer struct {
	ID, Address string
	Voter       bool
}

// Config is what a Replica needs.
type Config struct {
	// Dir is the state directory.
	Dir  *durable.Dir
	DB   *store.DB
	Log  *slog.Logger
	Self Peer
	Keys Keys
	// Dial opens a stream that the peer gives to its ServeConn, and says which store.Format that peer has.
	Dial func(context.Context, Peer) (conn net.Conn, format int, err error)
	// Changed is called when the role or the leader may have changed, and Replayed when hub.db has. Neither may block.
	Changed, Replayed func()
}

// Replica is this hub's raft member.
type Replica struct {
	config    Config
	dir       *durable.Dir
	state     *state
	log       *logFile
	applier   *applier
	transport *transport
	raft      *raft.Raft
	// scrub asks for a look at the log's size and at what it must lose.
	scrub backoff.Signal
	lease atomic.Pointer[Lease]

	// stopped ends at Close.
	stopped context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

// Start runs the replica with what it has stored. With nothing, it waits for a leader.
func Start(config Config) (*Replica, error) { return start(config, false) }

// Found starts the first replica of a hub that has been alone. Its first Lease must Adopt the database.
func Found(config Config) (*Replica, error) {
	if err := Erase(config.Dir); err != nil {
		return nil, err
	}
	r, err := start(config, true)
	if err == nil {
		r.Campaign()
	}
	return r, err
}

// Erase deletes the files of a replica that does not run.
func Erase(dir *durable.Dir) error { return dir.RemoveAll(Directory) }

func start(config Config, founding bool) (_ *Replica, err error) {
	r := &Replica{config: config, scrub: backoff.NewSignal()}
	r.stopped, r.stop = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(err, r.Close())
		}
	}()
	if err := r.openFiles(founding); err != nil {
		return nil, err
	}
	logger := hclog.New(&hclog.LoggerOptions{Output: debugLog{config.Log}, Level: hclog.Info, DisableTime: true})
	r.applier, r.transport = newApplier(r), newTransport(r, logger)

	settings := raft.DefaultConfig()
	settings.LocalID, settings.Logger = raft.ServerID(config.Self.ID), logger
	settings.HeartbeatTimeout, settings.ElectionTimeout, settings.LeaderLeaseTimeout = silence, silence, silence
	settings.SnapshotInterval, settings.SnapshotThreshold, settings.TrailingLogs = 5*time.Second, 4096, 4096
	settings.NoSnapshotRestoreOnStart, settings.ShutdownOnRemove, settings.BatchApplyCh = true, false, true
	if r.raft, err = raft.NewRaft(settings, r.applier, r.log, r.state, snapshots{r}, r.transport); err != nil {
		return nil, err
	}
	close(r.transport.started)
	r.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		switch o.Data.(type) {
		case raft.RaftState, raft.LeaderObservation:
			config.Changed()
		}
		return false
	}))
	r.tasks.Go(r.transport.receive)
	r.tasks.Go(r.applier.run)
	r.tasks.Go(r.keepLogClean)
	return r, nil
}

func (r *Replica) openFiles(founding bool) (err error) {
	if r.dir, err = r.config.Dir.Sub(Directory); err != nil {
		return err
	}
	at, err := ReadPosition(r.config.DB)
	if err != nil {
		return err
	}
	if r.state, err = openState(r, at.Index > 0); err != nil {
		return err
	}
	if r.log, err = openLog(r.dir, r.config.Keys, r.config.Log); err != nil {
		return err
	}
	if founding {
		// A snapshot in place of the first entry has every later member sent the whole database.
		err = r.state.change(func(s *stored) {
			term := max(at.Term, 1)
			s.Numbers[termKey] = term
			s.Snapshot = &raft.SnapshotMeta{
				Version: raft.SnapshotVersionMax, Index: firstIndex, Term: term, ConfigurationIndex: firstIndex,
				Configuration: raft.Configuration{Servers: []raft.Server{r.config.Self.server()}},
			}
		})
	}
	if s := r.state.read(); err == nil && s.Installed > r.log.trimmed.Load() { // the last process stopped half way
		err = r.log.trim(s.Snapshot.Index, s.Snapshot.Term)
	}
	return err
}

// Close stops the replica. Its files stay.
func (r *Replica) Close() (err error) {
	if lease := r.lease.Load(); lease != nil {
		lease.End()
	}
	r.stop()
	if r.transport != nil {
		r.transport.close()
	}
	if r.raft != nil {
		err = r.raft.Shutdown().Error()
	}
	r.tasks.Wait()
	if r.log != nil {
		err = errors.Join(err, r.log.close())
	}
	if r.state != nil {
		err = errors.Join(err, r.state.close())
	}
	if r.dir != nil {
		err = errors.Join(err, r.dir.Close())
	}
	return err
}

// Salvage replays the whole log, committed or not, and closes the replica. A change that
// was acknowledged can be in a follower's log without word that it was committed.
func (r *Replica) Salvage() error {
	r.transport.close()
	err := r.raft.Shutdown().Error()
	if err == nil {
		err = r.applier.replayRest(r.state.read().snapshotIndex())
	}
	return errors.Join(err, r.Close())
}

// debugLog takes raft's own log, which calls much an error that is part of every failover.
type debugLog struct{ log *slog.Logger }

func (d debugLog) Write(line []byte) (int, error) {
	d.log.Debug("raft", "says", strings.TrimSpace(string(line)))
	return len(line), nil
}
