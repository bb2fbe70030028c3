package doctor

import (
	"strings"
	"testing"

	"postern/internal/api"
)

func TestDoctorNamesWhatWouldSpoilAFailover(t *testing.T) {
	for want, edit := range map[string]func(*api.Hubs){
		"ok redundancy: a is active, and 1 of the 3 hubs may fail": func(*api.Hubs) {},
		"problem hubs: two hubs are less available than one, since both must be up\nproblem redundancy: a is active, and 0 of the 2 hubs may fail": func(h *api.Hubs) {
			h.Members, h.MayFail = h.Members[:2], 0
		},
		"problem majority: no hub is active, so nothing is changed or delivered\nproblem hubs a: hub a does not answer at https://a:7640": func(h *api.Hubs) {
			h.Active, h.Members[0].Role = "", api.HubUnreachable
		},
		"problem hubs c: hub c is a locked standby, and could not take over\nok": func(h *api.Hubs) {
			h.Members[1].Vault, h.Members[2].Vault = api.Locked, api.Locked
		},
		"problem hubs c: hub c is not in the hub_addresses of web1, web2\nok": func(h *api.Hubs) { h.Members[2].ShutOutBy = []string{"web1", "web2"} },
		"problem hubs: the versions differ: a has 1, b has 1, c has 2\nok":    func(h *api.Hubs) { h.Members[2].Version = "2" },
		"problem hubs c: hub c says: listen needs a restart.\nok":             func(h *api.Hubs) { h.Members[2].Upkeep = []string{"listen needs a restart."} },
		"problem hubs: a failover would change the config: that of a differs on c in grant\nok": func(h *api.Hubs) {
			h.Members[2].ConfigDiffers = []string{"grant"}
		},
	} {
		hubs := api.Hubs{Asked: "b", Active: "a", MayFail: 1}
		for _, name := range []string{"a", "b", "c"} {
			hubs.Members = append(hubs.Members, api.HubMember{Name: name, URL: "https://" + name + ":7640", Role: api.HubStandby, Vault: api.Unlocked, Version: "1"})
		}
		hubs.Members[0].Role = api.HubActive
		edit(&hubs)
		var lines []string
		for _, f := range members(hubs) {
			lines = append(lines, string(f.Verdict)+" "+f.Subject+": "+f.Detail)
		}
		if got := strings.Join(lines, "\n"); !strings.HasPrefix(got, want) {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
	}
}

func TestDoctorTellsNoRemovedOrJoiningHubToUnlockOrInit(t *testing.T) {
	stale := &api.Stale{Why: "it has been removed from the hubs"}
	for want, status := range map[string]api.Status{
		"delete its state directory": {Vault: api.Locked, Stale: stale},
		"wait":                       {Vault: api.Uninitialised, Stale: stale, Hubs: &api.Hubs{Active: "a"}},
	} {
		e := new(exam)
		e.running(status)
		if !strings.Contains(e.Report[0].Fix, want) {
			t.Errorf("got %+v", e.Report)
		}
	}
}
