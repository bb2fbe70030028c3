package monitor

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/api"
	"postern/internal/hub/alerts"
)

const memberGrace = 5 * time.Minute

// threeHubs are well, but for what edit does to the last.
func threeHubs(edit func(*api.HubMember)) api.Hubs {
	hubs := api.Hubs{Asked: "a", Active: "a", Members: []api.HubMember{
		{Name: "a", Role: api.HubActive, Vault: api.Unlocked},
		{Name: "b", Role: api.HubStandby, Vault: api.Unlocked},
		{Name: "c", Role: api.HubStandby, Vault: api.Unlocked},
	}}
	edit(&hubs.Members[2])
	return hubs
}

func firingOf(conditions []alerts.Condition) string {
	var firing []string
	for _, c := range conditions {
		if !c.Undecided {
			firing = append(firing, string(c.Kind)+" "+c.Subject)
		}
	}
	return strings.Join(firing, ", ")
}

func TestAMembersWeaknessAlertsOnlyIfItLasts(t *testing.T) {
	well := threeHubs(func(m *api.HubMember) { m.Lag = 30 })
	for want, edits := range map[string][]func(*api.HubMember){
		"member c": {
			func(m *api.HubMember) { m.Role, m.Vault = api.HubUnreachable, api.Locked },
			func(m *api.HubMember) { m.Role = api.HubJoining },
			func(m *api.HubMember) { m.Fault = "no space left on device" },
			func(m *api.HubMember) { m.Lag = 5000 },
		},
		"standby c":     {func(m *api.HubMember) { m.Vault = api.Locked }},
		"mismatch hubs": {func(m *api.HubMember) { m.ConfigDiffers = []string{"grant"} }},
	} {
		for _, edit := range edits {
			synctest.Test(t, func(t *testing.T) {
				var watch memberWatch
				lasting := func(hubs api.Hubs, span time.Duration) string {
					watch.conditions(hubs, memberGrace)
					time.Sleep(span)
					return firingOf(watch.conditions(hubs, memberGrace))
				}
				unwell := threeHubs(edit)
				got := []string{lasting(unwell, 4*time.Minute), lasting(well, time.Hour), lasting(unwell, 4*time.Minute), lasting(unwell, time.Minute)}
				if !slices.Equal(got, []string{"", "", "", want}) || watch.conditions(well, memberGrace) != nil {
					t.Errorf("for %+v, these fire: %q", unwell.Members[2], got)
				}
			})
		}
	}
}

func TestAMembersAlertsDoNotEndBecauseItIsUnheard(t *testing.T) {
	conditions := new(memberWatch).conditions(threeHubs(func(m *api.HubMember) { m.Vault = "" }), 0)
	if len(conditions) != 3 || firingOf(conditions) != "" {
		t.Errorf("got %+v", conditions)
	}
}

func TestHubsThatAreAllLockedRaiseNoAlertEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hubs, watch := threeHubs(func(*api.HubMember) {}), memberWatch{}
		for i := range hubs.Members {
			hubs.Members[i].Vault = api.Locked
		}
		watch.conditions(hubs, memberGrace)
		time.Sleep(time.Hour)
		if got := firingOf(watch.conditions(hubs, memberGrace)); got != "" {
			t.Errorf("these fire: %s", got)
		}
	})
}
