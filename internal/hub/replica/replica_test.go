package replica

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"postern/internal/durable"
	"postern/internal/hub/store"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// testKeys is locked if it is empty.
type testKeys string

func (k testKeys) MACs(label string) []hash.Hash {
	if k == "" {
		return nil
	}
	return []hash.Hash{hmac.New(sha256.New, []byte(string(k)+label))}
}

// fullDisk fails the writes that do not go through bbolt.
type fullDisk struct {
	durable.OS
	full atomic.Bool
}

func (d *fullDisk) WriteAt(file *os.File, data []byte, offset int64) error {
	if d.full.Load() {
		return errors.New("no space left on device")
	}
	return d.OS.WriteAt(file, data, offset)
}

// pair is a leader and a follower without a vote, joined by pipes.
type pair struct {
	leader, follower *Replica
	lease            *Lease
	db               *store.DB
	format           atomic.Int32
	disk             fullDisk
}

func (p *pair) Begin(fresh bool) (store.Proposal, error) { return p.lease.Begin(fresh) }
func (p *pair) AwaitScrubbed()                           {}

func newPair(t *testing.T, format int32) *pair {
	t.Parallel()
	p := new(pair)
	p.format.Store(format)
	open := func(id string, disk durable.Disk, start func(Config) (*Replica, error)) *Replica {
		dir, err := durable.OpenState(disk, filepath.Join(t.TempDir(), id))
		must(t, err)
		db, err := store.Open(dir)
		must(t, err)
		r, err := start(Config{
			Dir: dir, DB: db, Log: slog.New(slog.DiscardHandler), Self: Peer{ID: id, Address: id}, Keys: testKeys("master"),
			Changed: func() {}, Replayed: func() {},
			Dial: func(context.Context, Peer) (net.Conn, int, error) {
				near, far := net.Pipe()
				p.follower.ServeConn(far)
				return near, int(p.format.Load()), nil
			},
		})
		must(t, err)
		t.Cleanup(func() { must(t, r.Close(), db.Close(), dir.Close()) })
		return r
	}
	p.follower = open("follower", &p.disk, Start)
	p.leader = open("leader", durable.OS{}, Found)
	eventually(t, "it leads", p.leader.Leads)
	var err error
	p.lease, err = p.leader.Lead(t.Context())
	must(t, err, p.leader.config.DB.Update(p.lease.Adopt))
	p.db = p.leader.config.DB.Through(p)
	return p
}

func (p *pair) addFollower(t *testing.T) { must(t, p.leader.Add(p.follower.config.Self)) }

func (p *pair) alike() bool {
	leader, _ := ReadPosition(p.leader.config.DB)
	follower, _ := ReadPosition(p.follower.config.DB)
	return leader == follower
}

func put(value []byte) func(store.Tx) error {
	return func(tx store.Tx) error { return tx.In(store.Observations).Put([]byte("key"), value) }
}

func TestAnOlderFormatIsSentNothingUntilItIsUpgraded(t *testing.T) {
	p := newPair(t, store.Format-1)
	p.addFollower(t)
	must(t, p.db.Update(put([]byte("new"))))
	eventually(t, "it has had heartbeats for a while", func() bool { return p.follower.Leader() == "leader" })
	for range 5 {
		heard := p.follower.LastContact()
		eventually(t, "the next heartbeat", func() bool { return p.follower.LastContact().After(heard) })
	}
	if last := p.follower.raft.LastIndex(); last != 0 {
		t.Fatalf("it was sent the log up to %d", last)
	}
	p.format.Store(store.Format)
	eventually(t, "it has caught up", p.alike)
}

func TestAHubThatCannotStoreItsTermWaits(t *testing.T) {
	p := newPair(t, store.Format)
	p.disk.full.Store(true)
	p.addFollower(t)
	eventually(t, "it says why", func() bool { return strings.Contains(p.follower.Problem(), "no space") })
	p.disk.full.Store(false)
	eventually(t, "it has caught up", p.alike)
}

func TestWhatIsSentAgainAfterATrimIsAccepted(t *testing.T) {
	p := newPair(t, store.Format)
	p.addFollower(t)
	must(t, p.db.Update(put([]byte("first"))))
	eventually(t, "it has caught up", p.alike)
	old, err := ReadPosition(p.db)
	must(t, err, p.db.Update(put([]byte("second"))), p.db.Rewrite(put([]byte("third"))))
	eventually(t, "it has trimmed", func() bool { return p.follower.Scrubbed() > old.Index })
	applied := p.follower.raft.AppliedIndex()

	sender, header := p.leader.transport, raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("leader"), Addr: []byte("leader")}
	var appended raft.AppendEntriesResponse
	must(t, sender.AppendEntries("follower", "follower", &raft.AppendEntriesRequest{
		RPCHeader: header, Term: old.Term, PrevLogEntry: old.Index - 1, PrevLogTerm: old.Term, Entries: []*raft.Log{{Index: old.Index, Term: old.Term}},
	}, &appended))
	var installed raft.InstallSnapshotResponse
	must(t, sender.InstallSnapshot("follower", "follower", &raft.InstallSnapshotRequest{
		RPCHeader: header, SnapshotVersion: raft.SnapshotVersionMax, Term: old.Term, LastLogIndex: old.Index, LastLogTerm: old.Term,
		Configuration: raft.EncodeConfiguration(p.leader.raft.GetConfiguration().Configuration()),
	}, &installed, nil))
	if !appended.Success || !installed.Success || p.follower.raft.AppliedIndex() < applied {
		t.Fatalf("the answers are %+v and %+v, and it is back at %d", appended, installed, p.follower.raft.AppliedIndex())
	}
	must(t, p.db.Update(put([]byte("fourth"))))
	eventually(t, "it goes on", p.alike)
}

func TestADatabaseThatDiffersIsNotBuiltOn(t *testing.T) {
	p := newPair(t, store.Format)
	p.addFollower(t)
	must(t, p.db.Update(put([]byte("first"))))
	eventually(t, "it has caught up", p.alike)
	at, err := ReadPosition(p.db)
	at.Commit = "another"
	must(t, err, p.follower.config.DB.Update(at.store), p.db.Update(put([]byte("second"))))
	eventually(t, "it says so", func() bool { return strings.Contains(p.follower.Problem(), "differs") })
}

func TestTheLogStaysBounded(t *testing.T) {
	if os.Getenv("POSTERN_EXHAUSTIVE") == "" {
		t.Skip("it writes 200 MiB: set POSTERN_EXHAUSTIVE=1")
	}
	p := newPair(t, store.Format)
	for range largestLog>>20 + 1 {
		must(t, p.db.Update(put(make([]byte, 1<<20))))
	}
	eventually(t, "it has shrunk", func() bool {
		stat, err := p.leader.dir.Stat(logName)
		return err == nil && p.leader.log.trimmed.Load() > 0 && stat.Size < largestLog
	})
	p.addFollower(t)
	eventually(t, "a new follower catches up", p.alike)
}

func TestOnlyTheMasterKeyMakesAnEntrysTag(t *testing.T) {
	check := func(keys testKeys, alter func(*raft.Log)) error {
		entries := []*raft.Log{{Index: 5, Term: 2, Data: []byte("writes")}}
		tagEntries(keys, entries)
		alter(entries[0])
		return checkEntries(testKeys("master").MACs(entryLabel), entries)
	}
	untouched := func(*raft.Log) {}
	must(t, check("master", untouched), check("", func(l *raft.Log) { l.Data = nil }))
	for name, err := range map[string]error{
		"locked":      check("", untouched),
		"another key": check("other", untouched),
		"index":       check("master", func(l *raft.Log) { l.Index++ }),
		"term":        check("master", func(l *raft.Log) { l.Term++ }),
		"type":        check("master", func(l *raft.Log) { l.Type = raft.LogConfiguration }),
		"data":        check("master", func(l *raft.Log) { l.Data[0]++ }),
	} {
		if !errors.Is(err, errUntagged) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestOnlyTheMasterKeyMakesASnapshotsTag(t *testing.T) {
	const content = "the database"
	check := func(keys testKeys, alter func(*raft.InstallSnapshotRequest, []byte)) error {
		request := &raft.InstallSnapshotRequest{LastLogIndex: 5, Configuration: []byte("peers"), Size: int64(len(content) + tagSize)}
		sent, err := io.ReadAll(tagSnapshot(keys, request, strings.NewReader(content)))
		must(t, err)
		alter(request, sent)
		got, err := io.ReadAll(checkSnapshot(testKeys("master").MACs(snapshotLabel), request, bytes.NewReader(sent), func(err error) error { return err }))
		if err == nil && string(got) != content {
			t.Errorf("it reads as %q", got)
		}
		return err
	}
	untouched := func(*raft.InstallSnapshotRequest, []byte) {}
	must(t, check("master", untouched))
	for name, err := range map[string]error{
		"locked":      check("", untouched),
		"another key": check("other", untouched),
		"index":       check("master", func(r *raft.InstallSnapshotRequest, _ []byte) { r.LastLogIndex++ }),
		"peers":       check("master", func(r *raft.InstallSnapshotRequest, _ []byte) { r.Configuration = nil }),
		"content":     check("master", func(_ *raft.InstallSnapshotRequest, sent []byte) { sent[0]++ }),
	} {
		if !errors.Is(err, errUntagged) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
