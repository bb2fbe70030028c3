package hub

import (
	"time"

	"postern/internal/hub/registry"
)

// Lookout is a hold on the address that a listening node has left.
type Lookout struct {
	Listener
	// run is the last that answered there, and since when it has.
	run   string
	since time.Time
}

func needsLookout(node *registry.Node) bool { return node.FormerEndpoint != "" && node.Active() }

// Node returns the node's present record, or nil when the lookout must stop.
func (l *Lookout) Node() *registry.Node { return l.nodeIf(needsLookout, &l.session.look) }

// Forget records that no clone is at the address.
func (l *Lookout) Forget(endpoint string) error {
	_, err := l.hub.amend(newAct("hub", "endpoint"), l.session.id, func(node *registry.Node) (string, error) {
		if node.FormerEndpoint == endpoint {
			node.FormerEndpoint = ""
		}
		return "no copy of it answers at " + endpoint, nil
	})
	return err
}

// Sighted takes a beat from that address, and acts on nothing in it. It reports
// whether another process than the node's may have sent it. Only a run that is heard
// both before and after the node's own beat decides that: any other may be a restart.
func (l *Lookout) Sighted(in Arrival) (another bool, err error) {
	h, s := l.hub, l.session
	node, _, err := h.authenticate(in)
	if err != nil {
		return false, err
	}
	beat, err := in.read()
	if err != nil {
		return false, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case beat.Run != l.run:
		l.run, l.since = beat.Run, time.Now()
		s.wake()
	case !s.lastSeen.After(l.since):
	case beat.Run == s.runs.latest:
		return false, nil
	default:
		s.runs.cameBack, s.runs.elsewhere = time.Now(), node.FormerEndpoint
	}
	return true, nil
}
