package pinnedtls

import (
	"context"
	"io"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

const (
	// connectLead is how long a way is tried alone while nothing answers there.
	connectLead = 250 * time.Millisecond
	// handshakeLead is how long once something has: a busy peer must not be given more to do.
	handshakeLead = 2 * time.Second
)

// DialFirst tries so many ways to a peer, in order, and starts the next when one fails or is slow.
// It returns the first connection and its way. If there is none, failures has each way's error.
func DialFirst[C io.Closer](
	ctx context.Context, ways int, dial func(ctx context.Context, way int) (C, error),
) (conn C, way int, failures []error) {
	if ways == 1 {
		conn, err := dial(ctx, 0)
		if err != nil {
			failures = []error{err}
		}
		return conn, 0, failures
	}
	type outcome struct {
		conn C
		way  int
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes, decided := make(chan outcome), make(chan struct{})
	defer close(decided)
	start := func(way int) *atomic.Bool {
		answered := new(atomic.Bool)
		trace := &httptrace.ClientTrace{ConnectDone: func(_, _ string, err error) { answered.Store(err == nil) }}
		go func() {
			conn, err := dial(httptrace.WithClientTrace(ctx, trace), way)
			select {
			case outcomes <- outcome{conn, way, err}:
			case <-decided:
				if err == nil {
					_ = conn.Close()
				}
			}
		}()
		return answered
	}
	failures = make([]error, ways)
	latest, answered, slow := 0, start(0), time.NewTimer(connectLead)
	defer slow.Stop()
	for failed := 0; failed < ways; {
		select {
		case o := <-outcomes:
			if o.err == nil {
				return o.conn, o.way, nil
			}
			failures[o.way] = o.err
			failed++
		case <-slow.C:
			if answered.Swap(false) {
				slow.Reset(handshakeLead)
				continue
			}
		}
		if latest+1 < ways {
			latest++
			answered = start(latest)
			slow.Reset(connectLead)
		}
	}
	return conn, 0, failures
}
