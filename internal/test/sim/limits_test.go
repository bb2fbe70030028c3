package sim

import (
	"os"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/localapi"
)

// becomeHub starts the hub as the member of this name, with a config of its own. The other member is not heard.
func (w *World) becomeHub(name, hubConfig string) {
	w.StopHub()
	w.writeHubConfig(hubConfig)
	w.hubs = func() api.Hubs {
		return api.Hubs{Asked: name, Members: []api.HubMember{{Name: "hub1"}, {Name: "hub2"}}}
	}
	w.StartHub()
	w.Rest()
}

// agreeWith has the active hub hear that another has the same config.
func (w *World) agreeWith(other string) {
	hubs := w.hubs()
	hubs.Members = []api.HubMember{{Name: other, LastContact: time.Now()}}
	w.Must(w.Hub.SettleLimits(hubs))
}

func TestAFailoverToAnOlderConfigGivesBackNoRight(t *testing.T) {
	t.Parallel()
	const (
		check = "[[check]]\nname = 'db'\nkind = 'tcp'\naddress = '127.0.0.1:1'\n"
		older = "admin_group = 'ops'\n[[upload]]\nfrom = ['web1']\nprefixes = ['certs']\n" + check + "from = ['web1', 'web2']\n"
		newer = check + "from = ['web2']\n"
	)
	Run(t, older, func(w *World) {
		web1 := w.AddNode("web1", "[[target]]\nname = 'cert'\npath = 'files/cert'\nsource = 'certs/CERT'\n")
		web1.Write("cert", "text")
		operator := localapi.Caller{UID: os.Geteuid() + 1, Name: "operator", Remote: &localapi.Remote{Groups: []string{"ops"}}}
		expectRights := func(given bool) {
			t.Helper()
			rule, err := w.Hub.Checks.Rule("db")
			w.Must(err)
			expect(w, "web1 may run the check", rule.Entitles(w.Hub.Registry.Named("web1")), given)
			expect(w, "the group may administer", Err(w.Hub.ListInvites(operator, localapi.None{})) == nil, given)
			expect(w, "web1 may upload", web1.Upload("cert") == nil, given)
		}
		w.becomeHub("hub1", older)
		expectRights(true)
		w.ConfigureHub(newer)
		w.becomeHub("hub2", older)
		expectRights(false)
		w.agreeWith("hub1")
		expectRights(true)
	})
}

func TestAFailoverToAnOlderConfigSendsNoStepOfARotationThatWasRemoved(t *testing.T) {
	runRotating(t, atOnce, func(w *rotating) {
		withoutRotation, _, _ := strings.Cut(atOnce, "[[rotation]]")
		w.becomeHub("hub1", withoutRotation)
		w.becomeHub("hub2", atOnce)
		w.ask(false)
		w.Pass(time.Minute)
		w.expectActions("")
		w.agreeWith("hub1")
		w.Finish()
		w.expectRotated(firstLogin)
	})
}
