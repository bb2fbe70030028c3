package service

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// TuneCollector lets the heap grow by about 10 MiB between collections while it
// is small, and by a third once it is large. Go's default, doubling, collects
// all the time on a small hub and wastes gigabytes on a large one. GOGC overrides it.
func TuneCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*(10<<20)/max(live[0].Value.Uint64(), 1), 33), 300)))
	runtime.AddCleanup(new([16]*byte), func(struct{}) { TuneCollector() }, struct{}{}) // after the next collection
}
