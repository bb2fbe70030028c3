package poller

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/nodeserver"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/pinnedtls"
	ht "postern/internal/test/hubtest"
	"postern/internal/wire"
)

func TestAListeningEphemeralNodeComesBackOnlyIfItHasKeptRunning(t *testing.T) {
	for run, comesBack := range map[string]bool{"run": true, "started anew": false} {
		t.Run(run, func(t *testing.T) {
			h := ht.Open(t, "")
			var n *ht.Node
			var isCutOff atomic.Bool
			listener := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				claim, err := wire.ParseClaim(r.Header)
				err = errors.Join(err, claim.Verify(h.Members.PublicKeys().Transport, wire.PollRoute, n.ID, time.Now()))
				if err != nil || isCutOff.Load() {
					w.WriteHeader(http.StatusServiceUnavailable)
					return
				}
				beat := n.Arrival()
				beat.Claim.SetHeaders(w.Header())
				w.Header().Set("Content-Length", strconv.FormatInt(beat.Length, 10))
				_, _ = io.Copy(w, beat.Body)
			}))
			defer listener.Close()
			h.NodeCertificate = pinnedtls.Pin(listener.TLS.Certificates[0])
			n = h.AddNode(api.InviteRequest{Name: "ci", Ephemeral: time.Minute})
			node, err := h.Members.Move(audit.Hub, n.ID, listener.URL)
			ht.Must(t, err)
			lapse(t, h, node)
			n.Report.Run = run

			all := &pollers{ctx: t.Context(), log: slog.New(slog.DiscardHandler)}
			isCutOff.Store(true)
			due := all.searchOnce(h.Server, nil)
			isCutOff.Store(false)
			all.searchOnce(h.Server, due)
			if h.Registry.Node(n.ID).Active() {
				t.Fatal("it was asked again before it was due")
			}
			listening := &noPollers{}
			h.Server.StartPollers(listening)
			if notice, err := listening.last.Notice(t.Context(), h.Registry.Node(n.ID)); notice != nil || err != nil {
				t.Errorf("a node that may come back is told that it is revoked: %v", err)
			}
			before := listening.last
			all.searchOnce(h.Server, nil)
			if got := h.Registry.Node(n.ID).Active(); got != comesBack {
				t.Errorf("it is active: %t", got)
			}
			if comesBack && (before.Node() != nil || listening.last.Node() == nil) {
				t.Error("it has not exactly one poller")
			}
			if left := all.searchOnce(h.Server, nil); len(left) != 0 {
				t.Error("it is still looked for")
			}
		})
	}
}

// lapse leaves node as the hub does an hour after its silence, if the config has its name.
func lapse(t *testing.T, h *ht.Hub, node *registry.Node) {
	ht.Must(t, ht.ErrOf(h.Revoke(ht.Root, node.Name)))
	ht.Must(t, h.DB.Update(func(tx store.Tx) error { return registry.PutLapsed(tx, node, time.Now().Add(-time.Hour)) }))
}

// noPollers keeps the latest Listener, and polls nothing.
type noPollers struct{ last *nodeserver.Listener }

func (p *noPollers) Poll(l *nodeserver.Listener)  { p.last = l }
func (p *noPollers) Watch(*nodeserver.CloneProbe) {}
