package service

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"
)

func TestIdleMemoryIsReturnedEvenFromAPool(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	synctest.Test(t, func(t *testing.T) {
		pool, buffer := new(sync.Pool), new([8 << 20]byte)
		pooled := weak.Make(buffer)
		pool.Put(buffer)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := ReturnIdleMemory(ctx); err != nil || pooled.Value() != nil {
			t.Errorf("the buffer is still held, or: %v", err)
		}
		runtime.KeepAlive(pool)
	})
}

func TestOnlyALargeHeapIsCollectedSooner(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	for setting, whileLarge := range map[string]uint64{"": 50, "100": 100} {
		t.Setenv("GOGC", setting)
		synctest.Test(t, func(t *testing.T) {
			go func() { _ = LimitGarbage(t.Context()) }()
			expect := func(want uint64) {
				runtime.GC()
				time.Sleep(time.Minute)
				percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
				metrics.Read(percent)
				if got := percent[0].Value.Uint64(); got != want {
					t.Errorf("GOGC=%s: the heap may grow by %d%%, not %d%%", setting, got, want)
				}
			}
			expect(100)
			large := make([]byte, 3*roomForGarbage)
			expect(whileLarge)
			runtime.KeepAlive(large)
			expect(100)
		})
	}
}
