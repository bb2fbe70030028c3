//go:build bench

package bench

import (
	"errors"
	"slices"

	"postern/internal/api"
	"postern/internal/test/testfleet"
)

// timeHubs grows the scene's hub to three, and leaves it alone again.
func (s *scene) timeHubs() {
	hubs := append(testfleet.Hubs{s.hub}, testfleet.NewHubs(s.t, 3)[1:]...)
	s.hub.Name = "hub1"
	second, third := hubs[1], hubs[2]
	for _, hub := range hubs[1:] {
		hub.LogLevel, hub.URL = "info", s.urlOf(hub.Listen)
		hub.Configure(s.rules)
		hub.Start()
		s.daemons = append(s.daemons, hub.Process)
	}
	on := func(hub *testfleet.Hub) []string { return []string{"POSTERN_SOCKET=" + hub.Socket} }
	unlock := func(hub *testfleet.Hub) {
		hub.Unlock()
		hubs.AwaitMember(hub)
	}
	s.run("postern hub invite hub2 --own-name hub1", command{once: true, after: func(token string) { s.words["TOKEN"] = token }})
	s.run("postern hub join", command{once: true, local: true, env: on(second), stdin: "$TOKEN", after: func(string) { unlock(second) }})
	third.Pipe(s.hub.Run("hub", "invite", third.Name).OK(), "hub", "join").OK()
	unlock(third)
	s.run("postern hub ls", command{want: third.Name})
	dashboard, stop := s.openDashboard()
	dashboard.time("hubs", `id="hub-hub3"`)
	stop()
	s.run("postern set other/KEY", command{
		note: "on a standby", local: true, env: on(second), before: func(int) { s.newValue() }, stdin: "$VALUE", after: s.stored("other/KEY"),
	})

	var before *testfleet.Hub
	s.run("postern hub transfer", command{
		before: func(int) { before = hubs.Active() },
		after:  func(string) { s.require(hubs.Active() != before, "another hub is active") },
	})
	if hubs.Active() != s.hub {
		s.hub.Run("hub", "transfer", s.hub.Name).OK()
	}
	isMember := func(hub *testfleet.Hub) bool {
		list, err := s.hub.Members()
		testfleet.Must(s.t, err)
		return slices.ContainsFunc(list.Members, func(m api.HubMember) bool { return m.Name == hub.Name })
	}
	s.run("postern hub remove hub3", command{once: true, after: func(string) { s.require(!isMember(third), "hub3 has gone") }})
	third.Kill()
	second.Kill()
	s.hub.Eventually(func() error {
		if list, err := s.hub.Members(); err != nil || list.Active == "" {
			return err
		}
		return errors.New("hub1 has not noticed that it is alone")
	})
	s.run("postern hub recover --yes", command{once: true, after: func(string) { s.require(!isMember(second), "hub2 has gone") }})
	s.hub.Run("confirm", "--yes").OK()
}
