package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"postern/internal/api"
	"postern/internal/service"
)

// member is what a standby serves too. All else comes from the active hub alone, so that no sum counts it twice.
type member struct{ hubs func() api.Hubs }

// Describe says nothing, since a hub that is alone has few of these series.
func (member) Describe(chan<- *prometheus.Desc) {}

func (m member) Collect(out chan<- prometheus.Metric) {
	s, hubs := scrape(out), m.hubs()
	s.gauge("build_info", "The hub's version.", "version")(1, service.Version)
	for _, own := range hubs.Members {
		if own.Name != hubs.Asked {
			continue
		}
		s.gauge("hub_active", "Whether this is the active one of several hubs.", "member")(flag(hubs.Active == own.Name), own.Name)
		s.gauge("hub_locked", "Whether this hub is locked.", "member")(flag(own.Vault != api.Unlocked), own.Name)
		s.gauge("hub_has_majority", "Whether this hub knows of an active hub.", "member")(flag(hubs.Active != ""), own.Name)
		s.gauge("hub_term", "The term, which rises with each election.", "member")(float64(hubs.Term), own.Name)
	}
}

// members is the active hub's view of them all.
func (s scrape) members(hubs *api.Hubs) {
	if hubs == nil {
		return
	}
	s.gauge("members_may_fail", "How many more hubs can be lost.")(float64(hubs.MayFail))
	ready := s.gauge("member_in_step", "Whether the hub answers, votes and can write.", "member")
	lag := s.gauge("member_lag_commits", "How many commits the hub is behind.", "member")
	differing := s.gauge("member_config_differences", "In how many keys its config is not the active hub's.", "member")
	shutOut := s.gauge("member_shut_out_by_nodes", "How many listening nodes would refuse the hub.", "member")
	for _, m := range hubs.Members {
		ready(flag((m.Role == api.HubActive || m.Role == api.HubStandby) && m.Fault == ""), m.Name)
		lag(float64(m.Lag), m.Name)
		differing(float64(len(m.ConfigDiffers)), m.Name)
		shutOut(float64(len(m.ShutOutBy)), m.Name)
	}
}
