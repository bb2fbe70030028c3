package e2e

import (
	"net/http"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

// Over SSH each call is a round trip.
func TestEachPageIsOneCall(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.AddNode("web1", config.Dial, "")
	m := newMeter(t, hub)
	home, cookie := signIn(t, testfleet.StartUI(t, nil, "--socket", m.socket).Link())
	for _, page := range []string{"", "node?name=web1", "checks", "check?name=db", "rollouts", "held", "review", "secrets", "changes", "hubs", "audit", "audit?node=web1"} {
		m.calls.Store(0)
		expectFetch(t, http.StatusOK, home+page, nil, "Cookie", cookie)
		if m.calls.Load() != 1 {
			t.Errorf("/%s takes %d calls", page, m.calls.Load())
		}
	}
}
