package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"postern/internal/durable"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/secret"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(40 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func passphrase() secret.Value { return secret.New([]byte("correct horse")) }

func unaudited(store.Tx) error { return nil }

var act = audit.NewAct("tester", "test")

// firstVault is a database with a vault, and its master key. Stretching the passphrase once is enough for all tests.
var firstVault struct {
	sync.Once
	file, master []byte
}

func masterKey() secret.Value { return secret.New(slices.Clone(firstVault.master)) }

func makeFirstVault(t testing.TB) {
	dir, err := durable.OpenState(durable.OS{}, filepath.Join(t.TempDir(), "state"))
	must(t, err)
	db, err := store.Open(dir)
	must(t, err)
	v, err := vault.Open(db)
	must(t, err)
	recovery, err := v.Init(passphrase(), unaudited)
	must(t, err)
	master, err := v.BootKey(recovery)
	must(t, err, db.Close())
	firstVault.master = master.Expose()
	firstVault.file, err = dir.ReadFile(store.File)
	must(t, err, dir.Close())
}

// testFleet is hubs on loopback, with real TLS and raft. Each serves only a vault.
type testFleet struct {
	t    testing.TB
	hubs []*testHub
}

type testHub struct {
	*Cluster
	t          testing.TB
	name, path string
	// listener lasts across restarts, so that nothing else can take the port.
	listener net.Listener
	serving  atomic.Pointer[Cluster]
	db       *store.DB
	stopRun  func()
	tenures  atomic.Int32
	seat     atomic.Pointer[seat]
	cut      atomic.Bool
	conns    sync.Map
}

type seat struct {
	*Tenure
	vault *vault.Vault
}

// newFleet has one unlocked hub with a vault, and joins and unlocks the others.
func newFleet(t testing.TB, size int) *testFleet {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	firstVault.Do(func() { makeFirstVault(t) })
	f := &testFleet{t: t}
	first := f.add()
	must(t, os.MkdirAll(first.path, 0o700), os.WriteFile(filepath.Join(first.path, store.File), firstVault.file, 0o600))
	first.start(true)
	for range size - 1 {
		h := f.add()
		h.start(false)
		f.join(h)
	}
	f.settle()
	return f
}

func (f *testFleet) add() *testHub {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(f.t, err)
	h := &testHub{t: f.t, name: fmt.Sprint("hub", len(f.hubs)+1), path: filepath.Join(f.t.TempDir(), "state"), listener: listener}
	f.hubs = append(f.hubs, h)
	f.t.Cleanup(func() {
		h.kill()
		_ = listener.Close()
	})
	go func() {
		for raw, err := listener.Accept(); err == nil; raw, err = listener.Accept() {
			go h.serveConn(raw)
		}
	}()
	return h
}

func (h *testHub) serveConn(raw net.Conn) {
	defer raw.Close()
	h.conns.Store(raw, true)
	defer h.conns.Delete(raw)
	if c := h.serving.Load(); c != nil && !h.cut.Load() {
		if conn := tls.Server(raw, &tls.Config{GetConfigForClient: c.TLSConfig}); conn.Handshake() == nil {
			c.ServeConn(conn)
		}
	}
}

func (h *testHub) dialTCP(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if h.conns.Store(conn, true); h.cut.Load() {
		return nil, errors.Join(errors.New("the network is cut"), conn.Close())
	}
	return conn, nil
}

// disconnect cuts the hub off until reconnect.
func (h *testHub) disconnect() {
	h.cut.Store(true)
	for conn := range h.conns.Range {
		_ = conn.(net.Conn).Close()
		h.conns.Delete(conn)
	}
}

func (h *testHub) reconnect() { h.cut.Store(false) }

func (h *testHub) start(unlocked bool) {
	h.t.Helper()
	dir, err := durable.OpenState(durable.OS{}, h.path)
	must(h.t, err)
	db, err := store.Open(dir)
	must(h.t, err)
	level := slog.LevelInfo
	if os.Getenv("POSTERN_DEBUG") != "" {
		level = slog.LevelDebug
	}
	c, err := Open(Config{
		Dir: dir, DB: db, Dial: h.dialTCP, Log: slog.New(slog.NewTextHandler(h.t.Output(), &slog.HandlerOptions{Level: level})).With("on", h.name),
		Self: func() Self {
			return Self{Version: "test", Listen: h.listener.Addr().String(), Config: map[string]string{"name": h.name}}
		},
	})
	must(h.t, err)
	if h.Cluster, h.db = c, db; unlocked {
		h.unlock()
	}
	h.reconnect()
	h.serving.Store(c)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- c.Run(ctx, h.serve) }()
	h.stopRun = func() {
		cancel()
		err := <-ended
		h.serving.Store(nil)
		h.disconnect()
		if err := errors.Join(err, db.Close(), dir.Close()); err != nil {
			h.t.Errorf("%s ended with %v", h.name, err)
		}
	}
}

func (h *testHub) serve(ctx context.Context, t *Tenure) error {
	v, err := vault.Open(t.DB)
	if err == nil {
		err = t.Adopt(v)
	}
	if err != nil {
		return err
	}
	h.tenures.Add(1)
	h.seat.Store(&seat{t, v})
	<-ctx.Done()
	h.seat.Store(nil)
	t.Release()
	v.Lock()
	return nil
}

func (h *testHub) unlock() { must(h.t, h.Keys.UnlockAtBoot(masterKey())) }

// stop lets the hub hand over, and kill does not.
func (h *testHub) stop() {
	if h.stopRun != nil {
		h.stopRun()
		h.stopRun = nil
	}
}

func (h *testHub) kill() {
	h.disconnect()
	h.stop()
}

func (f *testFleet) invite(name string) (token string) {
	f.t.Helper()
	f.onActive(func(active *testHub, _ *seat) (err error) {
		token, _, err = active.Invite(act, Invitation{Name: name, OwnName: active.name})
		return err
	})
	return token
}

func (f *testFleet) join(h *testHub) {
	f.t.Helper()
	_, err := h.Join(f.t.Context(), f.invite(h.name), "")
	must(f.t, err)
	h.unlock()
}

// active waits for a hub that a majority confirms.
func (f *testFleet) active() (active *testHub, s *seat) {
	f.t.Helper()
	eventually(f.t, "a hub is active", func() bool {
		return slices.ContainsFunc(f.hubs, func(h *testHub) bool {
			active, s = h, h.seat.Load()
			return s != nil && !h.cut.Load() && s.vault.State() != vault.Uninitialised && s.Verify(f.t.Context()) == nil
		})
	})
	return active, s
}

// onActive tries again if a busy machine has cost the hub its place.
func (f *testFleet) onActive(do func(*testHub, *seat) error) {
	f.t.Helper()
	var err error
	eventually(f.t, "an active hub has answered", func() bool {
		err = do(f.active())
		return !store.IsDeposed(err)
	})
	must(f.t, err)
}

func (f *testFleet) standbys() (standbys []*testHub) {
	active, _ := f.active()
	return slices.DeleteFunc(f.running(), func(h *testHub) bool { return h == active })
}

func (f *testFleet) running() []*testHub {
	return slices.DeleteFunc(slices.Clone(f.hubs), func(h *testHub) bool { return h.cut.Load() || h.removed() })
}

// settle waits until the running hubs have the same rows, and each knows how the others are.
func (f *testFleet) settle() {
	f.t.Helper()
	eventually(f.t, "the hubs are alike", func() bool {
		active, _ := f.active()
		for _, h := range f.running() {
			members := h.Status().Members
			for _, other := range f.running() {
				known := func(m MemberStatus) bool { return m.Name == other.name && m.Reachable && m.Vault == other.Keys.State() }
				if other != h && !slices.ContainsFunc(members, known) {
					return false
				}
			}
			if h.digest() != active.digest() {
				return false
			}
		}
		return true
	})
}

func (h *testHub) digest() string {
	hash := sha256.New()
	var walk func(*store.Table) error
	walk = func(table *store.Table) error {
		fmt.Fprint(hash, table.Sequence())
		return table.ForEach(func(key, value []byte) error {
			hash.Write(key)
			hash.Write(value)
			if inner := table.Bucket(key); inner != nil {
				return walk(inner)
			}
			return nil
		})
	}
	must(h.t, h.db.View(func(tx store.Tx) (err error) {
		for _, table := range store.Tables() {
			err = errors.Join(err, walk(tx.In(table)))
		}
		return err
	}))
	return string(hash.Sum(nil))
}

func put(key, value string) func(store.Tx) error {
	return func(tx store.Tx) error { return tx.In(store.Observations).Put([]byte(key), []byte(value)) }
}

func (f *testFleet) put(key, value string) {
	f.t.Helper()
	f.onActive(func(_ *testHub, s *seat) error { return s.DB.Update(put(key, value)) })
}

func (h *testHub) get(key string) (value string) {
	must(h.t, h.db.View(func(tx store.Tx) error {
		value = string(tx.In(store.Observations).Get([]byte(key)))
		return nil
	}))
	return value
}

// filesWith lists the hub's files that hold text anywhere.
func (h *testHub) filesWith(text string) (found []string) {
	must(h.t, filepath.WalkDir(h.path, func(path string, entry fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) { // a working file may have gone
			found = append(found, entry.Name())
		}
		return err
	}))
	return found
}

func (h *testHub) files() []string {
	entries, err := os.ReadDir(h.path)
	must(h.t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
