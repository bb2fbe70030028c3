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

// smallestHeap is the size that the runtime applies the percentage to, at least.
const smallestHeap = 4 << 20

// TuneCollector lets the heap grow by about 8 MiB between collections while
// it is small, and by three fifths once it is large. Go's default, doubling from 4 MiB,
// is too little for a small hub, and gigabytes for a large one.
// GOGC overrides it.
func TuneCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const room = 8 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(100*room/max(live[0].Value.Uint64(), smallestHeap), 60)))
	runtime.AddCleanup(new([16]*byte), func(struct{}) { TuneCollector() }, struct{}{}) // after the next collection
}

// ReturnIdleMemory gives free memory back to the system once a spell of work is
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
