package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
	"postern/internal/wire"
)

const alertRules = "../../../docs/prometheus/alerts.yml"

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	command := exec.Command(testserver.Need(t, "promtool", "prometheus"), args...)
	command.Stdin = strings.NewReader(stdin)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, output)
	}
}

func TestAlertRulesPassPromtool(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "rules", alertRules)
	promtool(t, "", "test", "rules", strings.Replace(alertRules, ".yml", "_test.yml", 1))
}

func testMetricsOf(t *testing.T, s *scene) {
	rules, rulesErr := os.ReadFile(alertRules)
	manual, manualErr := os.ReadFile("../../../docs/metrics.md")
	testfleet.Must(t, rulesErr, manualErr)
	_, text := fetch(t, "http://"+s.metrics+"/metrics", nil)
	s.hunt(t).In("the metrics", text)
	if found := regexp.MustCompile(`PASSWORD|API_TOKEN|_KEY|tls/key|"app"`).FindString(text); found != "" {
		t.Errorf("the metrics name the secret %s", found)
	}
	metric := regexp.MustCompile(`postern_[a-z_]+`)
	for _, name := range metric.FindAllString(string(rules), -1) {
		// The scene has no clone, and one hub.
		if !strings.Contains(text, "# TYPE "+name+" ") && name != "postern_node_cloned" && !memberMetric.MatchString(name) {
			t.Errorf("a rule uses %s, which the hub lacks", name)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (postern_\S+)`).FindAllStringSubmatch(text, -1) {
		if !slices.Contains(metric.FindAllString(string(manual), -1), match[1]) {
			t.Errorf("the manual lacks %s", match[1])
		}
	}
	promtool(t, text, "check", "metrics")

	prometheus := testserver.StartPrometheus(t, s.metrics, string(rules))
	for query, want := range map[string]string{
		`postern_locked`:           "0",
		`sum(postern_node_online)`: "5",
		`count(abs(time() - postern_node_last_seen_timestamp_seconds) < 3600)`:     "6",
		`postern_targets{state="current"}`:                                         "7",
		`postern_targets{state="drifted"}`:                                         "0",
		`postern_target_problem{node="cache1",target="redis-conf",state="failed"}`: "1",
		`postern_rollouts{state="queued"}`:                                         "0",
		`postern_rollouts{state="running"}`:                                        "1",
		`postern_delivery_seconds_count`:                                           "1",
		`postern_check_result{check="reports",result=~"down|unmeasured"}`:          "0,1",
		`postern_check_result{check="search",result=~"down|unmeasured"}`:           "1,0",
		`count(postern_check_latency_seconds)`:                                     "1",
		`postern_check_certificate_expiry_timestamp_seconds{check="shop"}`:         fmt.Sprint(s.shop.Certificate().NotAfter.Unix()),
		`count(ALERTS{alertname="PosternCheckFailing"})`:                           "2",
		`count(ALERTS{alertname="PosternCheckUnmeasured",check="reports"})`:        "1",
	} {
		testfleet.Eventually(t, func() error {
			if got := strings.Join(prometheus.Query(t, query), ","); got != want {
				return fmt.Errorf("%s is %q, not %q", query, got, want)
			}
			return nil
		})
	}
}

func TestMetricsFollowTheHub(t *testing.T) {
	t.Parallel()
	hub, address := testfleet.StartHub(t), testfleet.Address()
	hub.Configure(`metrics_listen = "everywhere"`)
	hub.Run("reload").Exits(1, `must be ":port" or "address:port"`)
	hub.Configure(fmt.Sprintf("metrics_listen = %q", address))
	hub.Run("reload").Exits(0, "metrics_listen needs a restart")
	hub.Stop()
	hub.Start()
	expect := func(series string, present bool) {
		t.Helper()
		if _, text := fetch(t, "http://"+address+"/metrics", nil); strings.Contains(text, "\n"+series) != present {
			t.Fatalf("%q should be there: %t\n%s", series, present, strings.Join(regexp.MustCompile(`(?m)^postern.*`).FindAllString(text, -1), "\n"))
		}
	}
	expect("postern_locked 1\n", true)
	expectFetch(t, http.StatusNotFound, "http://"+address+"/", nil)
	hub.Unlock()

	// A node's first copy of an old secret is no change; each change counts once for each target.
	hub.Set("app/PASSWORD", "one").OK()
	web1 := hub.AddNode("web1", config.Dial, passwordTarget)
	hub.AwaitTarget("web1", "password", wire.Current)
	hub.Set("app/PASSWORD", "two", "--wait").OK()
	expect("postern_delivery_seconds_count 1\n", true)
	hub.AddNode("web2", config.Listen, passwordTarget)
	hub.AwaitTarget("web2", "password", wire.Current)
	withTargets(t, web1, passwordTarget, testfleet.RawTarget("token", "app/TOKEN"))
	expect("postern_delivery_seconds_count 1\n", true)
	hub.Set("app/PASSWORD", "three", "--wait").OK()
	expect("postern_delivery_seconds_count 3\n", true)
	withTargets(t, web1, passwordTarget+"validate = [\"false\", \"{file}\"]\n", testfleet.RawTarget("other", "app/TOKEN"))
	hub.Set("app/PASSWORD", "four", "--wait").Exits(3, "failed")
	expect("postern_delivery_seconds_count 4\n", true)

	expect(`postern_node_online{node="web1"} 1`, true)
	hub.Run("node", "revoke", "web1").OK()
	hub.AwaitNode("web1", api.Revoked)
	expect(`postern_node_online{node="web1"}`, false)

	expect("postern_secrets_exposed 1\n", true)
	hub.Run("node", "dismiss", "web1").OK()
	expect("postern_secrets_exposed 0\n", true)
	expect("postern_secrets_expired 0\n", true)
	expect("postern_secrets_earliest_expiry", false)
	for name, expires := range map[string]string{"PAST": "2001-09-09T01:46:40Z", "SOON": "1d", "NEXT": "13d", "FAR": "15d"} {
		hub.Set("dated/"+name, name, "--expires", expires).OK()
	}
	expect("postern_secrets_expired 1\n", true)
	expect("postern_secrets_expiring 2\n", true)
	expect("postern_secrets_earliest_expiry_timestamp_seconds 1e+09\n", true)

	// Clients that never finish a request give way to a scrape, and are not all kept.
	var slow []net.Conn
	for range 40 {
		conn, err := net.Dial("tcp", address)
		testfleet.Must(t, err)
		defer conn.Close()
		_, _ = io.WriteString(conn, "GET /metrics HTTP/1.1\r\nHost: hub\r\n") // it may be closed already
		slow = append(slow, conn)
	}
	expect("postern_locked 0\n", true)
	served := 0
	for _, conn := range slow {
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, _ = io.WriteString(conn, "\r\n")
		if answer, _ := io.ReadAll(conn); strings.Contains(string(answer), "postern_locked") {
			served++
		}
	}
	if served > 16 {
		t.Errorf("it kept %d connections open", served)
	}
}
