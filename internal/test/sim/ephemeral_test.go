package sim

import (
	"slices"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/localapi"
)

const lifeOfSilence = 10 * time.Minute

// alerting has alerts raised, for a webhook that is never called since its address cannot be read.
const alerting = `
[[webhook]]
name = "nowhere"
url_file = "missing"

[[check]]
name = "everywhere"
kind = "tcp"
address = "127.0.0.1:1"
from = ["role=web"]
each = true
every = "1m"
`

func (w *World) addEphemeral(name string, targets ...string) *Node {
	n := w.NewNode(name, targets...)
	n.Invite.Ephemeral = lifeOfSilence
	n.Enrol()
	w.Rest()
	return n
}

func (w *World) isRegistered(name string) bool { return w.Hub.Registry.Named(name) != nil }

// alertsAbout lists the kinds of the alerts that are firing for a node.
func (w *World) alertsAbout(node string) (kinds []string) {
	type alert struct{ Kind, Subject string }
	w.Must(w.Hub.DB.View(func(tx store.Tx) error {
		return store.EachJSON(tx, store.Firing, func(_ string, a *alert) {
			if a.Subject == node || a.Subject == "everywhere on "+node {
				kinds = append(kinds, a.Kind)
			}
		})
	}))
	return kinds
}

func TestAnEphemeralNodeLeavesQuietlyAndFreesItsName(t *testing.T) {
	t.Parallel()
	Run(t, alerting, func(w *World) {
		w.Set("app/PW@1")
		w.AddNode("stays", Target("env", "app/*"))
		lasting := w.AddNode("lasting", Target("other", "app/PW"))
		brief := w.addEphemeral("ci-one", Target("env", "app/*"))
		w.Pass(2 * lifeOfSilence)
		expect(w, "it stays while it reports", w.isRegistered("ci-one"), true)

		brief.Disconnect()
		uses, err := w.Wait(w.Set("app/NEW@1"))
		w.Must(err)
		for _, use := range uses {
			expect(w, use.Node+" is away", use.Away, use.Node == "ci-one")
		}
		expect(w, "outcomes", len(uses), 2)

		lasting.Disconnect()
		w.Pass(lifeOfSilence - time.Minute)
		expect(w, "it stays for its time", w.isRegistered("ci-one"), true)
		expect(w, "its alerts", len(w.alertsAbout("ci-one")), 0)
		expect(w, "the alerts of a node that is not ephemeral", len(w.alertsAbout("lasting")), 2)
		w.Pass(2 * time.Minute)
		expect(w, "it is there after its time", w.isRegistered("ci-one"), false)
		expect(w, "the other is there", w.isRegistered("lasting"), true)

		invited, err := w.Hub.Invite(Root, api.InviteRequest{Name: "ci", Count: 2, Life: time.Hour})
		w.Must(err, w.NewNode("next").EnrolWith(invited.Token, "one"))
		brief.Reconnect()
		w.Pass(time.Minute)
		w.expectFiles("env", "app/PW@1", brief)
	})
}

func TestOnlyAnEphemeralNodeThatWasAliveComesBackAfterASplit(t *testing.T) {
	t.Parallel()
	const named = "[[upload]]\nfrom = ['ci']\nprefixes = ['app']\n"
	revoke := func(word string) func(*World, *Node) {
		return func(w *World, _ *Node) {
			w.expectText(Err(w.Hub.RevokeNodes(Root, api.NodesRequest{Nodes: []string{word}})), "unable to come back: ci")
		}
	}
	for name, c := range map[string]struct {
		hubConfig string
		meanwhile func(*World, *Node)
		comesBack bool
	}{
		"cut off":                 {"", func(*World, *Node) {}, true},
		"the hub restarts":        {"", func(w *World, _ *Node) { w.RestartHub() }, true},
		"the config has its name": {named, func(*World, *Node) {}, true},
		"its disk is started":     {"", func(_ *World, n *Node) { n.Stop(); n.Start() }, false},
		"revoked by name":         {"", revoke("ci"), false},
		"revoked by label":        {named, revoke("pool=ci"), false},
		"the hub is restored":     {"", func(w *World, _ *Node) { w.Restore(w.Backup()) }, false},
		"its name is invited": {"", func(w *World, _ *Node) {
			w.Must(Err(w.Hub.Invite(Root, api.InviteRequest{Name: "ci", Life: time.Hour})))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, c.hubConfig, func(w *World) {
				w.Set("app/PW@1")
				w.AddNode("near")
				far := w.addEphemeral("ci", Target("env", "app/*"))
				w.Must(Err(w.Hub.Label(Root, api.Amendment{Node: "ci", Words: []string{"pool=ci"}})))
				far.Disconnect()
				w.Pass(lifeOfSilence + 2*time.Minute)
				expect(w, "it is active in the split", w.Hub.Registry.Named("ci").Active(), false)
				c.meanwhile(w, far)
				w.Set("app/PW@2")
				far.Reconnect()
				w.Pass(2 * time.Minute)
				expect(w, "it is active after the split", w.Hub.Registry.Named("ci").Active(), c.comesBack)
				expect(w, "it has the new value", far.Holds("env").String() == "app/PW@2", c.comesBack)
			})
		})
	}
}

func TestAHubThatCouldNotHearRemovesNoNode(t *testing.T) {
	t.Parallel()
	const outage = 3 * lifeOfSilence
	for name, suffer := range map[string]func(*World){
		"down": func(w *World) {
			w.StopHub()
			w.Pass(outage)
			w.StartHub()
		},
		"locked": func(w *World) {
			w.Must(Err(w.Hub.Lock(Root, localapi.None{})))
			w.Pass(outage)
			w.Unlock()
		},
		"restored": func(w *World) {
			backup := w.Backup()
			w.StopHub()
			w.Pass(outage)
			w.Restore(backup)
		},
		"cut off": func(w *World) {
			w.Nodes[0].Disconnect()
			w.Pass(outage)
			w.Nodes[0].Reconnect()
		},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, "", func(w *World) {
				w.AddNode("first")
				late, dead := w.addEphemeral("late"), w.addEphemeral("dead")
				w.Pass(2 * time.Minute)
				late.Disconnect()
				dead.Stop()
				suffer(w)
				w.Pass(lifeOfSilence / 2)
				late.Reconnect()
				w.Pass(lifeOfSilence)
				expect(w, "the node that came back late is active", w.Hub.Registry.Named("late").Active(), true)
				expect(w, "the dead one is there", w.isRegistered("dead"), false)
			})
		})
	}
}

func TestARolloutGoesOnWithoutEphemeralNodesThatHaveGone(t *testing.T) {
	t.Parallel()
	Run(t, staged("app")+"waves = ['canary=yes', 1, 'rest']\n", func(w *World) {
		w.Force("app/PW@1")
		canary, inWave := w.addEphemeral("a", Target("env", "app/*")), w.addEphemeral("b", Target("env", "app/*"))
		w.Must(Err(w.Hub.Label(Root, api.Amendment{Node: "a", Words: []string{"canary=yes"}})))
		rest := w.AddNodes(2, Target("env", "app/*"))
		canary.Stop()
		change := w.Set("app/PW@2")
		w.expectFiles("env", "app/PW@2", inWave)
		inWave.Stop()
		w.Finish()
		expect(w, "the rollout", w.Rollout(change).State, api.RolloutDone)
		w.expectFiles("env", "app/PW@2", rest...)
	})
}

func TestAHubThatHearsNobodyGivesEphemeralNodesNoUntestedChange(t *testing.T) {
	t.Parallel()
	Run(t, staged("app"), func(w *World) {
		w.Force("app/PW@1")
		nodes := []*Node{w.addEphemeral("a", Target("env", "app/*")), w.addEphemeral("b", Target("env", "app/*"))}
		for _, n := range nodes {
			n.Disconnect()
		}
		reloads := w.reloads("app/PW@2" + Bad)
		w.Set("app/PW@2" + Bad)
		w.Finish()
		for _, n := range nodes {
			n.Reconnect()
		}
		w.Finish()
		expect(w, "the nodes that tried a bad value", reloads(), 1)
	})
}

func TestAnEphemeralNodeThatTheConfigNamesKeepsItsName(t *testing.T) {
	t.Parallel()
	Run(t, "[[upload]]\nfrom = ['ci-one']\nprefixes = ['app']\n", func(w *World) {
		w.AddNode("stays")
		w.addEphemeral("ci-one").Stop()
		w.Pass(2 * lifeOfSilence)
		isActive := slices.ContainsFunc(w.Status().Nodes, func(n api.Node) bool { return n.Name == "ci-one" })
		expect(w, "it is active", isActive, false)
		invited, err := w.Hub.Invite(Root, api.InviteRequest{Name: "ci", Count: 2, Life: time.Hour})
		w.Must(err)
		expect(w, "another host takes its name", w.NewNode("next").EnrolWith(invited.Token, "one") == nil, false)
		w.ConfigureHub("")
		w.Pass(time.Minute)
		expect(w, "it is there once the config has let go", w.isRegistered("ci-one"), false)
	})
}
