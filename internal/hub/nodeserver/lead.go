package nodeserver

import (
	"time"

	"postern/internal/wire"
)

const (
	firstLead = 128 * time.Millisecond
	// mostLead is ahead of the node's clock, of which a Date gives whole seconds.
	mostLead = wire.MaxSkew - 2*time.Second
)

// Overtake answers a refused poll, whose Date gave the node's clock. The hub that was active before may have a
// clock that is ahead, and has then left the node's mark where this hub's requests look like replays. So each call
// dates them twice as far ahead, from where they go on by a millisecond each until the clock has caught up.
// It reports whether another poll is worth trying at once.
func (l *Listener) Overtake(nodeTime time.Time) bool {
	s, now := l.session, time.Now()
	limit := wire.MillisOf(nodeTime.Add(mostLead))
	if l.server.Members.Hubs().Term.Number == 0 || nodeTime.Sub(now).Abs() > wire.MaxSkew {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.earliest >= limit || l.lead > 2*wire.MaxSkew {
		s.earliest, l.lead = 0, 0
		return false
	}
	l.lead = max(firstLead, 2*l.lead)
	s.earliest = min(limit, max(s.earliest, wire.MillisOf(now))+wire.Millis(l.lead.Milliseconds()))
	return true
}

// Accepted notes that the node has taken a poll.
func (l *Listener) Accepted() { l.Refusals, l.lead = 0, 0 }

// nextRequest returns the time of the hub's next request to the node.
func (s *session) nextRequest() wire.Millis {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.requests.Next(time.Now())
	if at > s.earliest {
		s.earliest = 0
		return at
	}
	s.earliest++
	return s.earliest
}
