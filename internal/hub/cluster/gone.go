package cluster

import (
	"cmp"
	"slices"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/replica"
)

// replaceIfGone spares the wait for raft's timeout when the active hub's process has ended, which closes all of its
// connections at once. The standbys stand one after the other, the best first, so that they do not split the vote.
func (c *Cluster) replaceIfGone(gone record) {
	r := c.replica.Load()
	if r == nil || r.Leader() != gone.id() || !votes(r, c.self()) || !backoff.Sleep(c.running, 10*time.Millisecond, nil) {
		return
	}
	contact := r.LastContact()
	if c.awaitFor(500*time.Millisecond, func() bool { return c.missedByMajority(r, gone) }) != nil {
		return
	}
	var wait time.Duration
	for _, p := range c.peerStates() {
		if p.up && votes(r, p.record) && cmp.Or(preference(p.report, c.standing()), cmp.Compare(p.Name, c.Name())) < 0 {
			wait += 150*time.Millisecond + 2*p.dialTime
		}
	}
	// Any contact since is a new leader, or a vote that this hub has given.
	if backoff.Sleep(c.running, wait, nil) && !r.Leads() && r.LastContact().Equal(contact) && r.Problem() == "" && c.missedByMajority(r, gone) {
		r.Campaign()
	}
}

// missedByMajority stands in for the pre-vote: a hub whose own link has broken must not depose a leader that the others hear.
func (c *Cluster) missedByMajority(r *replica.Replica, gone record) bool {
	lead := 1
	for _, p := range c.peerStates() {
		switch {
		case p.Key == gone.Key && p.up:
			return false
		case !votes(r, p.record):
		case p.up && slices.Contains(p.missing, gone.Key):
			lead++
		default:
			lead--
		}
	}
	return lead > 0
}
