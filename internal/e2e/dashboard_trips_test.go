package e2e

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"path/filepath"
	"sync/atomic"
	"testing"

	"postern/internal/localapi"
	"postern/internal/node/config"
	"postern/internal/testfleet"
)

// Over SSH each call is a round trip.
func TestEachPageIsOneCall(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.AddNode("web1", config.Dial, "")

	var calls atomic.Int64
	socket := filepath.Join(t.TempDir(), "counted.sock")
	listener, err := localapi.Listen(t.Context(), socket)
	testfleet.Must(t, err)
	counter := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			calls.Add(1)
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "postern"
		},
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return localapi.Dial(ctx, hub.Socket) }},
	}}
	go func() { _ = counter.Serve(listener) }()
	defer counter.Close()

	home, cookie := signIn(t, testfleet.StartUI(t, nil, "--socket", socket).Link())
	for _, page := range []string{"", "node?name=web1", "checks", "check?name=db", "rollouts", "held", "review", "audit", "audit?node=web1"} {
		calls.Store(0)
		expectFetch(t, http.StatusOK, home+page, nil, "Cookie", cookie)
		if calls.Load() != 1 {
			t.Errorf("/%s takes %d calls", page, calls.Load())
		}
	}
}
