package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"postern/internal/test/testfleet"
)

// memberMetric matches the metrics that only several hubs have.
var memberMetric = regexp.MustCompile(`postern_(hub|members?)_[a-z_]+`)

func TestAlertsMetricsAndDoctorFollowTheMembers(t *testing.T) {
	t.Parallel()
	hook, hubs := newWebhook(t, "json"), testfleet.NewHubs(t, 3)
	var beats atomic.Int64
	monitor := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { beats.Add(1) }))
	t.Cleanup(monitor.Close)
	addresses := map[*testfleet.Hub]string{}
	configOf := func(h *testfleet.Hub) string {
		return fmt.Sprintf("metrics_listen = %q\nalert_member_after = \"1s\"\nalert_locked_after = \"1s\"\nheartbeat_url = %q\nheartbeat_every = \"100ms\"\n%s",
			addresses[h], monitor.URL, hook.TOML)
	}
	for _, h := range hubs {
		addresses[h] = testfleet.Address()
		h.Configure(fmt.Sprintf("metrics_listen = %q", addresses[h]))
		h.Start()
	}
	scrape := func(h *testfleet.Hub, wants ...string) (text string) {
		t.Helper()
		testfleet.Eventually(t, func() error {
			_, text = fetch(t, "http://"+addresses[h]+"/metrics", nil)
			for _, want := range wants {
				if !strings.Contains(text, "\n"+want+"\n") {
					return fmt.Errorf("%s lacks %s: %q", h.Name, want, regexp.MustCompile(`(?m)^postern_(hub|member).*`).FindAllString(text, -1))
				}
			}
			return nil
		})
		return text
	}
	hubs[0].Init()
	hubs.Join()
	for _, h := range hubs {
		h.Reconfigure(configOf(h)) // only now, or a slow join would alert
	}
	first, second, third := hubs[0], hubs[1], hubs[2]

	text := scrape(first, `postern_hub_active{member="hub1"} 1`, "postern_members_may_fail 1", `postern_member_in_step{member="hub3"} 1`, "postern_locked 0")
	promtool(t, text, "check", "metrics")
	for _, path := range []string{alertRules, "../../../docs/metrics.md"} {
		page, err := os.ReadFile(path)
		testfleet.Must(t, err)
		for _, name := range memberMetric.FindAllString(string(page), -1) {
			if !strings.Contains(text, "# TYPE "+name+" ") {
				t.Errorf("%s has %s, which the hub lacks", path, name)
			}
		}
	}
	text = scrape(second, `postern_hub_active{member="hub2"} 0`, `postern_hub_has_majority{member="hub2"} 1`, `postern_hub_locked{member="hub2"} 0`)
	if doubled := regexp.MustCompile(`postern_(locked|targets|revision|member)`).FindString(text); doubled != "" {
		t.Errorf("a standby has %s too", doubled)
	}

	seen := len(hook.notices())
	third.Stop()
	hook.awaitAfter(seen, "firing attention member hub3")
	// A failover neither ends the alert nor repeats it.
	first.Run("hub", "transfer", "hub2").OK()
	scrape(second, `postern_member_in_step{member="hub3"} 0`, "postern_members_may_fail 0")
	second.Reconfigure("keep_versions = 7\n" + configOf(second))
	hook.awaitAfter(seen, "firing attention mismatch hubs")
	told := slices.DeleteFunc(hook.notices()[seen:], func(notice string) bool { return !strings.HasSuffix(notice, "member hub3") })
	if len(told) != 1 {
		t.Errorf("over a failover, the webhook heard %q", told)
	}
	second.Reconfigure(configOf(second))

	third.Start()
	hook.awaitAfter(seen, "resolved attention member hub3")
	hook.awaitAfter(seen, "resolved attention mismatch hubs")
	hook.awaitAfter(seen, "firing attention standby hub3")
	scrape(third, `postern_hub_locked{member="hub3"} 1`)
	doctorSays(t, first, "hub hub3 is a locked standby")
	doctorSays(t, third, "it is locked")

	seen = len(hook.notices())
	first.Kill()
	third.Kill()
	hook.awaitAfter(seen, "firing monitoring majority hub2")
	stopped := beats.Load()
	scrape(second, `postern_hub_has_majority{member="hub2"} 0`)
	doctorSays(t, second, "no hub is active")
	if beats.Load() != stopped {
		t.Error("the heartbeat goes on without a majority")
	}
	first.Start()
	hook.awaitAfter(seen, "resolved monitoring majority hub2")
	testfleet.Eventually(t, func() error {
		if beats.Load() == stopped {
			return fmt.Errorf("the heartbeat stays at %d", stopped)
		}
		return nil
	})
}

func doctorSays(t *testing.T, h *testfleet.Hub, want string) {
	t.Helper()
	testfleet.Eventually(t, func() error {
		if result := h.Run("doctor", "--config", h.ConfigPath); result.Code != 1 || !strings.Contains(result.Stdout, want) {
			return fmt.Errorf("the doctor of %s does not say %q: %+v", h.Name, want, result)
		}
		return nil
	})
}
