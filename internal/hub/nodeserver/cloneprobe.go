package nodeserver

import (
	"time"

	"postern/internal/hub/audit"
	"postern/internal/hub/registry"
)

// CloneProbe is a hold on the address that a listening node has left.
type CloneProbe struct {
	Listener
	// run is the last that answered there, and since when it has.
	run   string
	since time.Time
}

func needsProbe(node *registry.Node) bool { return node.Active() && node.FormerEndpoint != "" }

// Node returns the node's present record, or nil when the probe must stop.
func (p *CloneProbe) Node() *registry.Node { return p.nodeIf(needsProbe, &p.session.probe) }

// Forget records that no clone is at the address.
func (p *CloneProbe) Forget(endpoint string) error {
	_, err := p.server.Members.Amend(audit.NewAct(audit.Hub, "endpoint"), p.session.id, func(node *registry.Node) (string, error) {
		if node.FormerEndpoint == endpoint {
			node.FormerEndpoint = ""
		}
		return "no copy of it answers at " + endpoint, nil
	})
	return err
}

// Observe takes a beat from that address, and acts on nothing in it. It reports
// whether another process than the node's may have sent it. Only a run that is heard
// both before and after the node's own beat decides that: any other may be a restart.
func (p *CloneProbe) Observe(in Arrival) (another bool, err error) {
	srv, s := p.server, p.session
	node, _, err := srv.authenticate(in)
	if err != nil {
		return false, err
	}
	beat, err := in.read()
	if err != nil {
		return false, err
	}
	link, _ := srv.Fleet.Last(node.ID)
	s.mu.Lock()
	latest := s.runs.latest
	s.mu.Unlock()
	switch {
	case beat.Run != p.run:
		p.run, p.since = beat.Run, time.Now()
		srv.Wake(node.ID, false)
	case !link.Heard || !link.LastSeen.After(p.since): // until it is heard, that time is by the node's clock
	case beat.Run == latest:
		return false, nil
	default:
		srv.noteCloned(node, node.FormerEndpoint)
	}
	return true, nil
}
