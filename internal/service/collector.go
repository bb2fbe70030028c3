package service

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// smallestHeap is the size that the runtime applies the percentage to, at least.
const smallestHeap = 4 << 20

// TuneCollector lets the heap grow by about room bytes between collections while
// it is small, and by a third once it is large. Go's default, doubling from 4 MiB,
// is too much for a node, too little for a small hub and gigabytes for a large
// one. GOGC overrides it.
func TuneCollector(room uint64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(100*room/max(live[0].Value.Uint64(), smallestHeap), 33)))
	runtime.AddCleanup(new([16]*byte), func(struct{}) { TuneCollector(room) }, struct{}{}) // after the next collection
}
