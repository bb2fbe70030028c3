package service

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"postern/internal/backoff"
)

// ReturnIdleMemory gives free memory back to the system once a burst of work is
// over, which the runtime alone takes minutes to do. It runs until ctx ends.
func ReturnIdleMemory(ctx context.Context) error {
	const work = 128 << 10 // more than a beat allocates
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	for before, returned := uint64(0), uint64(0); backoff.Sleep(ctx, 3*time.Second, nil); {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-before < work && now-returned > 4*work {
			runtime.GC() // a pooled buffer, such as that of the largest JSON, outlives one collection
			debug.FreeOSMemory()
			returned = now
		}
		before = now
	}
	return nil
}

// roomForGarbage is how much a large heap may grow between collections, or by half if that is more.
const roomForGarbage = 128 << 20

// LimitGarbage keeps a large heap from doubling between collections, as it would by default. Most of
// such a heap is the connections of a large fleet. It runs until ctx ends, and does nothing if $GOGC is set.
func LimitGarbage(ctx context.Context) error {
	if os.Getenv("GOGC") != "" {
		<-ctx.Done()
		return nil
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for inForce := uint64(100); backoff.Sleep(ctx, 3*time.Second, nil); {
		metrics.Read(live)
		percent := min(max(100*roomForGarbage/max(live[0].Value.Uint64(), 1), 50), 100)
		if percent != inForce { // setting it stops every goroutine
			debug.SetGCPercent(int(percent))
			inForce = percent
		}
	}
	return nil
}
