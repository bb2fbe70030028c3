//go:build bench

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub"
	"postern/internal/hub/metrics"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// TestLargeFleetTimings logs the figures in docs/dashboard.md and docs/metrics.md.
func TestLargeFleetTimings(t *testing.T) {
	members := make([]member, 10_000)
	for i := range members {
		members[i] = member{name: fmt.Sprintf("web%05d", i), targets: []string{"app", "db", "tls"}, silent: i%700 == 1, held: i%100 == 2}
		if i%2500 == 3 {
			members[i].state = wire.Failed
		}
	}
	h := newThrong(t, "", members)
	address := testfleet.Address()
	seat := new(hub.Seat)
	seat.Take(h.Hub)
	endpoint, err := metrics.Listen(t.Context(), address, seat, func() api.Hubs { return api.Hubs{} })
	testfleet.Must(t, err)
	go func() { _ = endpoint.Serve(t.Context()) }()

	measure := func(what string, once func() time.Duration) {
		times := make([]time.Duration, 15)
		for i := range times {
			times[i] = once().Round(time.Millisecond)
		}
		slices.Sort(times)
		t.Logf("%s: median %s, slowest %s", what, times[len(times)/2], times[len(times)-1])
	}
	b := newBrowser(t, h.ui())
	paint := func() time.Duration {
		const entry = `performance.getEntriesByName("first-contentful-paint")[0]`
		b.await(entry+" !== undefined", "true")
		ms, err := strconv.ParseFloat(b.eval(entry+".startTime"), 64)
		testfleet.Must(t, err)
		return time.Duration(ms * float64(time.Millisecond))
	}
	t.Logf("first paint of a browser that has just started: %s", paint())
	b.shows(".total p", "of 10,000 online")
	b.photograph("large")
	for _, page := range []string{"", "?q=web099", "held"} {
		measure("first paint of /"+page, func() time.Duration {
			b.open(page)
			return paint()
		})
	}
	b.open("static/icon.svg") // a live page would compete with what follows

	var size int
	measure("overview", func() time.Duration {
		began := time.Now()
		o, err := h.Overview(hub.Itself(), api.OverviewRequest{Nodes: api.Query{Limit: 60}})
		encoded, encodeErr := json.Marshal(o)
		testfleet.Must(t, err, encodeErr)
		size = len(encoded)
		return time.Since(began)
	})
	t.Logf("an overview has %d bytes", size)
	measure("scrape", func() time.Duration {
		began := time.Now()
		_, text := fetch(t, "http://"+address+"/metrics", nil)
		size = len(text)
		return time.Since(began)
	})
	t.Logf("a scrape has %d bytes", size)
}
