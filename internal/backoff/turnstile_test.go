package backoff

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// It counts jobs, and not time, so a busy machine changes nothing.
func TestTurnstileLetsOthersRunInTheMidstOfACrowd(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const crowd = 2000
	turnstile, start := NewTurnstile(4), make(chan struct{})
	var done atomic.Int64
	var all sync.WaitGroup
	for range crowd {
		all.Go(func() {
			<-start
			turnstile.Pass()
			done.Add(1)
		})
	}
	time.Sleep(10 * time.Millisecond)
	close(start)
	var most int64
	for before := int64(0); before < crowd; {
		runtime.Gosched()
		now := done.Load()
		most, before = max(most, now-before), now
	}
	if all.Wait(); most > crowd/10 {
		t.Errorf("%d of the crowd had their turn between two of another goroutine", most)
	}
}
