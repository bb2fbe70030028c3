package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"postern/internal/api"
	"postern/internal/hub"
	"postern/internal/hub/access"
	"postern/internal/hub/checks"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// fleet derives its gauges from `postern status` at each scrape, so the two
// cannot disagree, and a revoked node leaves no series behind.
type fleet struct{ seat *hub.Seat }

// Describe says nothing, since which series exist depends on the fleet.
func (fleet) Describe(chan<- *prometheus.Desc) {}

func (f fleet) Collect(out chan<- prometheus.Metric) {
	h, _, leave := f.seat.Enter(context.Background())
	defer leave()
	if h == nil {
		return
	}
	status, err := h.Status(hub.Itself(), api.StatusRequest{})
	if store.IsDeposed(err) {
		return // it is a standby now
	}
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	s := scrape(out)
	s.gauge("locked", "Whether the vault is locked or yet to be made.")(flag(status.Vault != api.Unlocked))
	s.gauge("unconfirmed", "Whether the hub was restored, and sends nothing until it is confirmed.")(flag(status.Unconfirmed))
	s.gauge("revision", "The vault's revision.")(float64(status.Revision))
	s.moment("backup_last", "When the last backup was made.")(status.Backup.Last)
	s.gauge("backup_outdated", "Whether keys have changed since the last backup.")(flag(status.Backup.Outdated))
	s.gauge("backup_failing", "Whether backup_command last failed.")(flag(status.Backup.Failure != ""))
	s.gauge("webhooks_failing", "How many webhooks do not take their alerts.")(float64(len(status.FailingWebhooks)))
	s.gauge("webhooks_refusing", "How many webhooks have refused an alert in the last day.")(float64(len(status.RefusedAlerts)))
	s.gauge("config_unusable_files", "How many files that the config names cannot be used.")(float64(len(status.UnusableFiles)))
	s.gauge("config_needs_restart", "Whether an edit of the config waits for a restart.")(flag(status.NeedsRestart != nil))
	s.members(status.Hubs)
	s.overdue(status.Overdue)
	s.nodes(status.Nodes)
	s.targets(status.Nodes)
	s.checks(status.Checks)
	s.rollouts(status.Rollouts)
	s.rotations(h.Rotations.List(access.Everything))
}

type scrape chan<- prometheus.Metric

// gauge returns the function that adds one series of a metric.
func (s scrape) gauge(name, help string, labels ...string) func(float64, ...string) {
	desc := prometheus.NewDesc("postern_"+name, help, labels, nil)
	return func(value float64, values ...string) {
		s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, values...)
	}
}

// moment is gauge for a time. What never happened has no series, and so does not seem to date from 1970.
func (s scrape) moment(name, help string, labels ...string) func(time.Time, ...string) {
	add := s.gauge(name+"_timestamp_seconds", help, labels...)
	return func(t time.Time, values ...string) {
		if !t.IsZero() {
			add(float64(t.UnixMilli())/1000, values...)
		}
	}
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func (s scrape) nodes(nodes []api.Node) {
	online := s.gauge("node_online", "Whether the hub hears from the node.", "node")
	seen := s.moment("node_last_seen", "When the node last reported.", "node")
	cloned := s.gauge("node_cloned", "1 for each node with whose keys several machines report.", "node")
	for _, node := range nodes {
		online(flag(node.State == api.Online), node.Name)
		seen(node.LastSeen, node.Name)
		if node.Cloned {
			cloned(1, node.Name)
		}
	}
}

func (s scrape) targets(nodes []api.Node) {
	problem := s.gauge("target_problem", "1 for each target that is not current.", "node", "target", "state")
	counts := map[wire.TargetState]float64{}
	for _, node := range nodes {
		for _, t := range node.Targets {
			if counts[t.State]++; !t.Good() {
				problem(1, node.Name, t.Name, string(t.State))
			}
		}
	}
	total := s.gauge("targets", "How many targets are in each state.", "state")
	for _, state := range api.TargetStates {
		total(counts[state], string(state))
	}
}

func (s scrape) checks(list []checks.Summary) {
	result := s.gauge("check_result", "1 for the check's last result, and 0 for the other three.", "check", "node", "result")
	muted := s.gauge("check_muted", "Whether the check is muted.", "check", "node")
	latency := s.gauge("check_latency_seconds", "How long the last run took, if it was up.", "check", "node")
	ran := s.moment("check_last_run", "When the check last had a result.", "check", "node")
	expiry := s.moment("check_certificate_expiry", "When the certificate that the check last met expires.", "check", "node")
	start := s.moment("check_certificate_start", "When that certificate became valid.", "check", "node")
	for _, c := range list {
		if !c.Each {
			c.Node = "" // a failover to another node must not start a new series
		}
		for _, verdict := range api.Verdicts {
			result(flag(c.Verdict == verdict), c.Name, c.Node, string(verdict))
		}
		if c.Verdict == wire.Up {
			latency(float64(c.LatencyUS)/1e6, c.Name, c.Node)
		}
		muted(flag(!c.MutedUntil.IsZero()), c.Name, c.Node)
		ran(c.Time, c.Name, c.Node)
		expiry(c.CertExpiry, c.Name, c.Node)
		start(c.CertStart, c.Name, c.Node)
	}
}

func (s scrape) rollouts(open []api.Rollout) {
	counts := map[api.RolloutPhase]float64{}
	for _, r := range open {
		counts[r.State]++
	}
	total := s.gauge("rollouts", "How many rollouts are in progress, by state.", "state")
	for _, phase := range []api.RolloutPhase{api.RolloutRunning, api.RolloutQueued, api.RolloutPaused, api.RolloutHalted} {
		total(counts[phase], string(phase))
	}
}
