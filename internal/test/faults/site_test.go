package faults

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

// site is three hubs and their nodes, each on a machine of its own. Only an isolated test may make one.
type site struct {
	*router
	hubs     testfleet.Hubs
	machines map[*testfleet.Process]machine
}

// newSite starts nothing, so that a test can first give the hubs disks and clocks.
func newSite(t *testing.T) *site {
	s := &site{newRouter(t), testfleet.NewHubs(t, 3), map[*testfleet.Process]machine{}}
	for _, hub := range s.hubs {
		s.machines[hub.Process] = s.addMachine()
		hub.Listen = netip.AddrPortFrom(s.machineOf(hub).ip, 7640).String()
		hub.URL, hub.LogLevel = "https://"+hub.Listen, "info"
		hub.Configure("")
	}
	return s
}

func (s *site) start() {
	for _, hub := range s.hubs {
		s.machineOf(hub).do(hub.Start)
	}
	s.hubs[0].Init()
	s.hubs.Join()
}

func (s *site) machineOf(hub *testfleet.Hub) machine { return s.machines[hub.Process] }

func (s *site) machinesOf(hubs testfleet.Hubs) (machines []machine) {
	for _, hub := range hubs {
		machines = append(machines, s.machineOf(hub))
	}
	return machines
}

// peersOf is the machines of the other hubs.
func (s *site) peersOf(hub *testfleet.Hub) []machine { return s.machinesOf(s.hubs.Without(hub)) }

// addNode enrols a node with the active hub, and starts it.
func (s *site) addNode(name string, mode config.Mode, more string) *testfleet.Node {
	var hubAddresses []netip.Addr
	for _, m := range s.machinesOf(s.hubs) {
		hubAddresses = append(hubAddresses, m.ip)
	}
	list, err := json.Marshal(hubAddresses)
	testfleet.Must(s.t, err)

	node, m := s.hubs.Active().NewNode(name, mode, ""), s.addMachine()
	s.machines[node.Process] = m
	node.Listen = fmt.Sprint(m.ip, ":7641")
	node.Advertise, node.HubAddresses = "https://"+node.Listen, string(list)
	node.Configure(more)
	m.do(func() {
		node.Enroll()
		node.Start()
	})
	return node
}
