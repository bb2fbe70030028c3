package service

import (
	"context"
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
