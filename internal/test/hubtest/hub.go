// Package hubtest gives the tests of the hub's packages a hub with no sockets,
// and nodes that only report. Package sim has real ones.
package hubtest

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"postern/internal/api"
	"postern/internal/durable"
	"postern/internal/hub"
	"postern/internal/hub/config"
	"postern/internal/secret"
	"postern/internal/wire"
)

// Passphrase opens every Hub.
const Passphrase = "a passphrase"

// Root may do everything.
var Root = hub.Itself()

// Must ends the test on any error.
func Must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// ErrOf drops a call's result.
func ErrOf[Result any](_ Result, err error) error { return err }

// Plain is text as a value.
func Plain(text string) api.Plain { return api.Plain{Value: secret.New([]byte(text))} }

// Hub is unlocked, and runs its tasks.
type Hub struct {
	*hub.Hub
	// NodeCertificate is the pin with which nodes enrol.
	NodeCertificate wire.Digest

	t    testing.TB
	cfg  *config.Hub
	dir  *durable.Dir
	stop func()
}

// Open makes a hub with this in its hub.toml.
func Open(t testing.TB, settings string) *Hub {
	path := filepath.Join(t.TempDir(), "hub.toml")
	Must(t, os.WriteFile(path, []byte("state_dir = \"state\"\nurl = \"https://127.0.0.1:1\"\n"+settings), 0o600))
	cfg, err := config.Load(path)
	Must(t, err)
	dir, err := durable.OpenState(durable.OS{}, cfg.StateDir)
	Must(t, err)
	h := &Hub{t: t, cfg: cfg, dir: dir}
	h.start()
	t.Cleanup(func() {
		h.stop()
		Must(t, dir.Close())
	})
	Must(t, ErrOf(h.Init(Root, Plain(Passphrase))))
	return h
}

func (h *Hub) start() {
	storage, err := hub.OpenStorage(h.dir)
	Must(h.t, err)
	h.Hub, err = hub.Open(storage, h.cfg, slog.New(slog.DiscardHandler))
	Must(h.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	for _, task := range h.Tasks() {
		tasks.Go(func() {
			if err := task(ctx); err != nil {
				h.t.Error(err)
			}
		})
	}
	h.stop = func() {
		cancel()
		tasks.Wait()
		Must(h.t, h.Close())
		Must(h.t, storage.Close())
	}
}

// Restart closes the hub, opens it and unlocks it.
func (h *Hub) Restart() {
	h.stop()
	h.start()
	Must(h.t, ErrOf(h.Unlock(Root, Plain(Passphrase))))
}

// Values takes NAME=VALUE words.
func Values(words ...string) api.Values {
	values := api.Values{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		values[name] = Plain(value)
	}
	return values
}

// Store sets NAME=VALUE words as one change.
func (h *Hub) Store(words ...string) api.Edited {
	h.t.Helper()
	edited, err := h.Set(h.t.Context(), Root, api.SetRequest{Values: Values(words...)})
	Must(h.t, err)
	return edited
}

// Value returns a secret's, or "" if it is not set.
func (h *Hub) Value(name string) string {
	h.t.Helper()
	value, err := h.Get(Root, api.Ref{Name: name})
	if api.CodeOf(err) != api.CodeNotFound {
		Must(h.t, err)
	}
	return string(value.Expose())
}
