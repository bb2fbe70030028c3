package pinnedtls

import (
	"context"
	"errors"
	"net/http/httptrace"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type closeCount struct{ *atomic.Int32 }

func (c closeCount) Close() error { c.Add(1); return nil }

func TestDialFirstPassesOverWaysThatFailOrAreSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closed, started := new(atomic.Int32), time.Now()
		_, route, failures := DialFirst(t.Context(), 4, func(ctx context.Context, route int) (closeCount, error) {
			switch route {
			case 0:
				return closeCount{}, errors.New("refused")
			case 1: // silent
				<-ctx.Done()
				return closeCount{}, ctx.Err()
			case 2: // busy, and done too late
				httptrace.ContextClientTrace(ctx).ConnectDone("tcp", "", nil)
				<-ctx.Done()
			}
			return closeCount{closed}, nil
		})
		synctest.Wait()
		if took := time.Since(started); route != 3 || failures != nil || took != 2*connectDelay+handshakeDelay || closed.Load() != 1 {
			t.Errorf("way %d after %s, with %d closed: %v", route, took, closed.Load(), failures)
		}
	})
}
