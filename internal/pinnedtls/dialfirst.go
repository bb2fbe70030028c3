package pinnedtls

import (
	"context"
	"io"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

const (
	// connectDelay is how long one route is tried alone, while its TCP connection is not accepted.
	connectDelay = 250 * time.Millisecond
	// handshakeDelay is how long it is tried alone after that. A busy peer must not get more connections.
	handshakeDelay = 2 * time.Second
)

// DialFirst tries a number of routes to a peer, in order, and starts the next when one fails or is slow. It returns
// the first connection and the index of its route. If all fail, failures has the error of each.
func DialFirst[C io.Closer](
	ctx context.Context, routes int, dial func(ctx context.Context, route int) (C, error),
) (conn C, route int, failures []error) {
	if routes == 1 {
		conn, err := dial(ctx, 0)
		if err != nil {
			failures = []error{err}
		}
		return conn, 0, failures
	}
	type outcome struct {
		conn  C
		route int
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes, decided := make(chan outcome), make(chan struct{})
	defer close(decided)
	start := func(route int) *atomic.Bool {
		answered := new(atomic.Bool)
		trace := &httptrace.ClientTrace{ConnectDone: func(_, _ string, err error) { answered.Store(err == nil) }}
		go func() {
			conn, err := dial(httptrace.WithClientTrace(ctx, trace), route)
			select {
			case outcomes <- outcome{conn, route, err}:
			case <-decided:
				if err == nil {
					_ = conn.Close()
				}
			}
		}()
		return answered
	}
	failures = make([]error, routes)
	latest, answered, slow := 0, start(0), time.NewTimer(connectDelay)
	defer slow.Stop()
	for failed := 0; failed < routes; {
		select {
		case o := <-outcomes:
			if o.err == nil {
				return o.conn, o.route, nil
			}
			failures[o.route] = o.err
			failed++
		case <-slow.C:
			if answered.Swap(false) {
				slow.Reset(handshakeDelay)
				continue
			}
		}
		if latest+1 < routes {
			latest++
			answered = start(latest)
			slow.Reset(connectDelay)
		}
	}
	return conn, 0, failures
}
