// Package metrics is the hub's Prometheus endpoint. Whoever reaches the port may
// read it, so it names nodes and checks, and never a secret, a prefix or a reason.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"postern/internal/api"
	"postern/internal/hub"
	"postern/internal/pinnedtls"
)

const (
	maxConnections = 16
	// maxScrapes lets a pair of Prometheus servers scrape at once.
	maxScrapes = 2
)

// Endpoint is an open port.
type Endpoint struct {
	guard   *pinnedtls.Guard
	handler http.Handler
}

// Listen opens the port, and has each Hub that is seated later time its deliveries.
func Listen(ctx context.Context, address string, seat *hub.Seat, hubs func() api.Hubs) (*Endpoint, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: change `metrics_listen` in the config, or stop what holds the port", err)
	}
	// No scraper is ever trusted, so the guard bounds the life of every connection.
	guard, err := pinnedtls.NewGuard(listener, maxConnections, func(netip.Addr) bool { return true })
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}

	deliveries := prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "postern_delivery_seconds", Help: "Time from a change's commit to a node's report that a target is current.",
		Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60, 600, 3600},
	})
	seat.Prepare(func(h *hub.Hub) {
		h.Fleet.OnDelivery = func(took time.Duration) { deliveries.Observe(took.Seconds()) }
	})
	registry := prometheus.NewRegistry()
	registry.MustRegister(deliveries, fleet{seat}, member{hubs}, collectors.NewGoCollector(), newProcess())

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	return &Endpoint{guard, mux}, nil
}

// Serve runs until ctx ends.
func (e *Endpoint) Serve(ctx context.Context) error {
	server := &http.Server{Handler: e.handler, ReadTimeout: 5 * time.Second, MaxHeaderBytes: 8 << 10}
	server.SetKeepAlivesEnabled(false) // the guard would cut a later scrape short
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(e.guard); ctx.Err() == nil {
		return fmt.Errorf("serve metrics: %w", err)
	}
	return nil
}
