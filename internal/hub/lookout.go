package hub

import (
	"time"

	"postern/internal/wire"
)

// Lookout is a hold on an address that a listening node has left.
type Lookout struct {
	listener Listener
	endpoint string
	// run is the last that answered there, and since when it has.
	run   string
	since time.Time
}

// Lookout returns a hold on one of the node's former addresses.
func (l *Listener) Lookout(endpoint string) *Lookout {
	return &Lookout{listener: Listener{hub: l.hub, session: l.session}, endpoint: endpoint}
}

// Sign claims a poll.
func (l *Lookout) Sign() wire.Claim { return l.listener.Sign(wire.PollRoute, nil) }

// Sighted takes a beat from that address, and acts on nothing in it. It reports
// whether another process than the node's sent it. That is a clone if it was
// heard both before and after the node's own, and else may be a restart.
func (l *Lookout) Sighted(in Arrival) (another bool, err error) {
	h, s := l.listener.hub, l.listener.session
	node, _, err := h.authenticate(in)
	if err != nil || !node.Active() {
		return false, err
	}
	beat, err := in.read()
	if err != nil {
		return false, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case beat.Run == s.runs.latest:
		return false, nil
	case beat.Run == s.runs.former, beat.Run == l.run && s.lastSeen.After(l.since):
		s.runs.cameBack, s.runs.elsewhere = time.Now(), l.endpoint
	case beat.Run != l.run:
		l.run, l.since = beat.Run, time.Now()
		s.wake()
	}
	return true, nil
}
