package port

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/wire"
)

func TestOnlyALargeFleetHearsOfANewHubInTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, woken := time.Now(), map[time.Duration]int{}
		wakeInTurns(t.Context(), make([]wire.NodeID, 2*toldAtOnce+1), func(wire.NodeID) { woken[time.Since(began)]++ })
		if want := (map[time.Duration]int{0: toldAtOnce, tellingGap: toldAtOnce, 2 * tellingGap: 1}); !maps.Equal(woken, want) {
			t.Errorf("woken after each time: %v, not %v", woken, want)
		}
	})
}
