// Package dashboard is `postern ui`: pages that are rendered in the operator's
// own process from the admin API, so the hub opens no port for them. It makes no
// call that returns a value. Start at gate for who gets in, and at pages.go for
// what they see.
package dashboard

import (
	"context"
	"embed"
	"fmt"
	"net"
	"net/http"
	"time"

	"postern/internal/api"
	"postern/internal/localapi"
)

//go:embed static templates
var files embed.FS

// Dashboard is what Serve needs.
type Dashboard struct {
	Hub *localapi.Client
	// Host names the hub in the page's header. It is empty for a local one.
	Host string
	// Command is how this operator runs postern against the hub, flags included.
	Command string
	// Offer is given a link that signs one browser in, and another when that is spent.
	Offer func(link string, first bool)
}

// Serve listens on a loopback port, or any that is free for 0, until ctx ends.
func (d Dashboard) Serve(ctx context.Context, port uint16) error {
	// Any prompt of ssh's, and any refusal, belongs in the terminal and before the link.
	if _, err := api.GetOverview.Do(ctx, d.Hub, api.OverviewRequest{}); err != nil {
		return err
	}
	templates, err := parseTemplates(d.Command)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
	if err != nil {
		return fmt.Errorf("%w: choose another --port", err)
	}
	s := &site{Dashboard: d, hub: newLine(d.Hub), templates: templates}
	server := &http.Server{
		Handler:     newGate(listener.Addr().(*net.TCPAddr).Port, d.Offer, s.routes()),
		ReadTimeout: 10 * time.Second, WriteTimeout: 3 * callTime, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// routes are all in one folder, so that a page's links need not know the gate's prefix.
func (s *site) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.page("fleet", s.fleet))
	mux.Handle("GET /node", s.page("node", s.node))
	mux.Handle("GET /checks", s.page("checks", s.checks))
	mux.Handle("GET /check", s.page("check", s.check))
	mux.Handle("GET /rollouts", s.page("rollouts", s.rollouts))
	mux.Handle("GET /held", s.page("held", s.held))
	mux.Handle("GET /review", s.page("review", s.review))
	mux.Handle("GET /secrets", s.page("secrets", s.secrets))
	mux.Handle("GET /changes", s.page("changes", s.changes))
	mux.Handle("GET /hubs", s.page("hubs", s.hubs))
	mux.Handle("GET /audit", s.page("audit", s.audit))
	mux.HandleFunc("GET /pulse", s.pulse)
	mux.HandleFunc("POST /decide", s.decide)
	mux.HandleFunc("GET /static/{file}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "private, max-age=86400, immutable") // each run has a new prefix
		http.ServeFileFS(w, r, files, "static/"+r.PathValue("file"))
	})
	return mux
}
