package service

import (
	"context"
	"runtime"
	"runtime/debug"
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
