package sim

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing/fstest"
	"time"

	"postern/internal/api"
	"postern/internal/durable"
	"postern/internal/hub"
	"postern/internal/hub/backup"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/localapi"
	"postern/internal/secret"
	"postern/internal/service"
	"postern/internal/wire"
)

// Root may do everything.
var Root = localapi.Caller{Name: "root"}

// User is a caller whom only an [[access]] rule with that user allows anything.
func User(name string) localapi.Caller { return localapi.Caller{UID: os.Geteuid() + 1, Name: name} }

// hubLife is the hub from one start to the next stop.
type hubLife struct {
	*hub.Hub
	ctx     context.Context
	end     context.CancelFunc
	storage *hub.Storage
	standby *standby
	busy    sync.WaitGroup
}

func (w *World) hubConfigPath() string { return filepath.Join(w.dir, "hub.toml") }
func (w *World) hubState() string      { return filepath.Join(w.dir, "hub") }

func (w *World) writeHubConfig(text string) {
	w.Must(os.WriteFile(w.hubConfigPath(), []byte("state_dir = 'hub'\nurl = 'https://127.0.0.1:1'\n"+text), 0o600))
}

func (w *World) loadHubConfig() *config.Hub {
	cfg, err := config.Load(w.hubConfigPath())
	w.Must(err)
	return cfg
}

// ConfigureHub replaces the config of a running hub.
func (w *World) ConfigureHub(text string) {
	w.writeHubConfig(text)
	w.Must(w.Hub.Configure(w.loadHubConfig()))
}

// blank is the state of a hub that has just been given a vault. Every World starts from
// a copy, and unlocks with the recovery key, since a passphrase costs more than most tests.
var blank struct {
	sync.Mutex
	files    fstest.MapFS
	recovery []byte
}

func recoveryKey() secret.Value { return secret.New(bytes.Clone(blank.recovery)) }

func (w *World) makeVault() {
	blank.Lock()
	defer blank.Unlock()
	if blank.files != nil {
		w.Must(os.Mkdir(w.hubState(), 0o700))
		for name, file := range blank.files {
			w.Must(os.WriteFile(filepath.Join(w.hubState(), name), file.Data, 0o600))
		}
		return
	}
	w.StartHubLocked()
	recovery, err := w.Hub.Init(Root, Plain("a passphrase"))
	w.StopHub()
	entries, listErr := os.ReadDir(w.hubState())
	w.Must(err, listErr)
	files := fstest.MapFS{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(w.hubState(), entry.Name()))
		w.Must(err)
		files[entry.Name()] = &fstest.MapFile{Data: data}
	}
	blank.files, blank.recovery = files, recovery.Expose()
}

// StartHub starts and unlocks it.
func (w *World) StartHub() {
	w.StartHubLocked()
	w.Unlock()
}

// Unlock unlocks the hub.
func (w *World) Unlock() { w.Must(Err(w.Hub.Unlock(Root, api.Plain{Value: recoveryKey()}))) }

// StartHubLocked starts the hub from its state directory.
func (w *World) StartHubLocked() {
	dir, err := durable.OpenState(durable.OS{}, w.hubState())
	w.Must(err)
	storage, err := hub.OpenStorage(dir)
	w.Must(err)
	life := &hubLife{storage: storage}
	life.ctx, life.end = context.WithCancel(context.Background())
	forTerm := *storage
	if w.replicated {
		life.standby = w.newStandby(storage.DB, life.end)
		forTerm.DB = storage.DB.Through(life.standby)
	}
	forTerm.Membership.List = w.hubs
	w.Hub, err = hub.Open(&forTerm, w.loadHubConfig(), w.logger("hub"))
	w.Must(err)
	life.Hub = w.Hub
	life.busy.Go(func() {
		err := service.RunTasks(life.ctx, append(life.Tasks(), storage.DB.AwaitDoubt)...)
		if err != nil && !store.IsDeposed(err) {
			w.T.Errorf("the hub has stopped: %v", err)
		}
	})
	w.changeLinks(func() { w.life = life })
}

// StopHub ends the hub's work and its connections.
func (w *World) StopHub() {
	life := w.life
	if life == nil {
		return
	}
	w.changeLinks(func() { w.life, w.Hub = nil, nil })
	life.end()
	life.busy.Wait()
	if err := life.Close(); !store.IsDeposed(err) {
		w.Must(err)
	}
	if life.standby != nil {
		w.Must(life.standby.snapshot.Close())
	}
	w.Must(life.storage.Close(), life.storage.Dir.Close())
	time.Sleep(restartTime)
}

// restartTime keeps what is signed after a start from having the time of what was signed before.
const restartTime = 50 * time.Millisecond

// RestartHub stops, starts and unlocks it.
func (w *World) RestartHub() {
	w.StopHub()
	w.StartHub()
}

// Go makes a call to the running hub in the background. Its context ends when the hub stops.
func (w *World) Go(call func(context.Context, *hub.Hub)) {
	life := w.life
	life.busy.Go(func() { call(life.ctx, life.Hub) })
}

// Backup returns a backup of the running hub.
func (w *World) Backup() []byte {
	var all []byte
	w.Must(w.Hub.Backup(w.T.Context(), Root, localapi.None{}, func(chunk []byte) error {
		all = append(all, chunk...)
		return nil
	}))
	return all
}

// Restore replaces the hub with one from a backup, and confirms its nodes.
func (w *World) Restore(from []byte) {
	w.restoreUnconfirmed(from)
	w.confirm()
}

func (w *World) confirm() {
	var ids []wire.NodeID
	for _, n := range w.Status().Nodes {
		ids = append(ids, n.ID)
	}
	w.Must(Err(w.Hub.Confirm(Root, ids)))
}

func (w *World) restoreUnconfirmed(from []byte) {
	w.StopHub()
	w.Must(os.RemoveAll(w.hubState()))
	w.restoreInPlace(from)
}

// restoreInPlace restores into the state directory of a stopped hub, with whatever is left there.
func (w *World) restoreInPlace(from []byte) {
	dir, err := backup.Claim(w.hubState())
	w.Must(err)
	w.Must(errors.Join(backup.Restore(dir, bytes.NewReader(from), recoveryKey(), Root.Name), dir.Close()))
	w.StartHub()
}
