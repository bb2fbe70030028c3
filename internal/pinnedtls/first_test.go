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
		_, way, failures := DialFirst(t.Context(), 4, func(ctx context.Context, way int) (closeCount, error) {
			switch way {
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
		if took := time.Since(started); way != 3 || failures != nil || took != 2*connectLead+handshakeLead || closed.Load() != 1 {
			t.Errorf("way %d after %s, with %d closed: %v", way, took, closed.Load(), failures)
		}
	})
}
