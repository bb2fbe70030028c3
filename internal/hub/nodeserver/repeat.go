package nodeserver

import (
	"crypto/sha256"
	"encoding/json"
	"time"

	"postern/internal/backoff"
	"postern/internal/wire"
)

// repeatPace counts a reply that goes again because the node's beats do not show that it was taken.
// The burst is for replies that cross beats.
var repeatPace = backoff.Pace{Burst: 16, Gap: time.Second}

const whyNotRenewed = "it does not take the new keys or name that the hub sends, and gets nothing else until it does: see its log"

// demand is the digest of what a plan asks of the node. It is zero if repeatPace does not apply:
// rowPace counts pushes and notes, and a reply that acknowledges many results is never a repeat.
func demand(p *plan, r *round) wire.Digest {
	if p == nil || p.Pushes != nil || p.Notes != nil || r.reported >= wire.MaxResults/4 {
		return wire.Digest{}
	}
	reply := p.Reply
	reply.Run, reply.Pull.ID = "", "" // these are random
	encoded, _ := json.Marshal(reply) // a Reply always encodes
	return sha256.Sum256(encoded)
}

// isRepeat reports whether the node's last reply made this demand. Any other ends the count of repeats.
func (s *session) isRepeat(demand wire.Digest) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if demand != s.demanded {
		s.demanded, s.repeats = wire.Digest{}, time.Time{}
	}
	return s.demanded != wire.Digest{}
}

// chargeDemand notes that a reply goes out, and reports whether the node's next beat must wait for that.
func (s *session) chargeDemand(demand wire.Digest) (slowed bool) {
	if demand == (wire.Digest{}) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.demanded, s.repeats = demand, repeatPace.Spend(s.repeats, 1)
	return repeatPace.AllowedAt(s.repeats).After(time.Now())
}
