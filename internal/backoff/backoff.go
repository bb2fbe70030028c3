// Package backoff spaces out retries.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Policy doubles the delay from First up to Most.
type Policy struct{ First, Most time.Duration }

// After returns the delay after a number of failures in a row. It is jittered down
// by up to half, so that a fleet does not retry in step.
func (p Policy) After(failures int) time.Duration {
	delay := p.First
	for ; failures > 1 && delay < p.Most; failures-- {
		delay *= 2
	}
	delay = min(delay, p.Most)
	return delay - rand.N(delay/2+1)
}

// Sleep waits for the delay, a wake signal or the end of ctx. It returns false
// if ctx has ended.
func Sleep(ctx context.Context, delay time.Duration, wake Signal) bool {
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Linger returns a context that ends delay after ctx does, or when stop is called.
func Linger(ctx context.Context, delay time.Duration) (_ context.Context, stop func()) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() {
		Sleep(lingering, delay, nil)
		cancel()
	})
	return lingering, func() {
		forget()
		cancel()
	}
}

// Signal wakes one sleeper. Raising it many times is the same as once.
type Signal chan struct{}

// NewSignal makes a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks. On a nil Signal it does nothing.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Lower forgets an earlier Raise.
func (s Signal) Lower() {
	select {
	case <-s:
	default:
	}
}
