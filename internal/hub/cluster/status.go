package cluster

import (
	"cmp"
	"slices"
	"time"

	"postern/internal/hub/replica"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Report is what a hub says of itself.
type Report struct {
	Version string      `json:"version"`
	Format  int         `json:"format"`
	Vault   vault.State `json:"vault"`
	// Applied is how far its database has followed the log.
	Applied uint64            `json:"applied"`
	Config  map[string]string `json:"config,omitempty"`
	Upkeep  []string          `json:"upkeep,omitempty"`
	// Problem is why it cannot keep up.
	Problem string `json:"problem,omitempty"`
	// Scrubbing is set while its log still has what a purge or a new master key deleted. Scrubbed is the last that is gone.
	Scrubbing bool   `json:"scrubbing,omitempty"`
	Scrubbed  uint64 `json:"scrubbed,omitempty"`
}

// Status is the members as this hub sees them.
type Status struct {
	// Name is this hub's. Active is empty if it knows of none.
	Name, Active     string
	Term             uint64
	Several, Removed bool
	// LastContact is when this hub last heard an active one. It is zero if not since it started.
	LastContact time.Time
	// MayFail is how many more hubs can be lost with a majority left. It is negative if none is left.
	MayFail int
	Members []MemberStatus
}

// MemberStatus has the member's last Report, which is zero if it has not answered since this hub started.
type MemberStatus struct {
	Member
	Self, Active, Voter, Reachable bool
	Seen                           time.Time
	Report
}

func (c *Cluster) report() Report {
	self, report := c.config.Self(), c.standing()
	report.Version, report.Config, report.Upkeep = self.Version, self.Config, self.Upkeep
	at, err := replica.ReadPosition(c.config.DB)
	if r := c.replica.Load(); r != nil {
		report.Problem, report.Scrubbed = r.Problem(), r.Scrubbed()
	}
	if err != nil {
		report.Problem = err.Error()
	}
	report.Applied, report.Scrubbing = at.Index, report.Scrubbed < at.Fresh
	return report
}

// Active names the hub that has won the last election. It may not be serving yet.
func (c *Cluster) Active() (name string, known bool) {
	if !c.Several() {
		return c.Name(), true
	}
	if r := c.replica.Load(); r != nil {
		leader := r.Leader()
		if m := c.roster.Load().find(func(m record) bool { return m.id() == leader }); m != nil {
			return m.Name, true
		}
	}
	return "", false
}

// Status asks no other hub. It lists no members for a hub that is alone, or has been removed.
func (c *Cluster) Status() Status {
	s := Status{Name: c.Name(), Several: c.Several(), Removed: c.removed()}
	s.Active, _ = c.Active()
	r, members := c.replica.Load(), c.roster.Load()
	if r != nil {
		s.Term, s.LastContact = r.Term(), r.LastContact()
	}
	if t := c.tenure.Load(); t != nil {
		s.Term, s.LastContact = t.Term(), time.Now()
	}
	if r == nil || !s.Several {
		return s
	}
	s.MayFail = c.spare(r, wire.VerifyKey{})
	for _, p := range append(c.peerStates(), peer{record: c.self(), up: true, seen: time.Now(), report: c.report()}) {
		if p.report.Problem == "" && p.up && p.report.Format < store.Format && s.Active == s.Name {
			p.report.Problem = "it cannot store this hub's format, and is sent nothing: upgrade it"
		}
		s.Members = append(s.Members, MemberStatus{
			Member: members.shown(p.record), Self: p.Name == s.Name, Active: p.Name == s.Active,
			Voter: votes(r, p.record), Reachable: p.up, Seen: p.seen, Report: p.report,
		})
	}
	slices.SortFunc(s.Members, func(a, b MemberStatus) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

// spare is how many voters answer beyond a majority, if the one with this key is left out.
func (c *Cluster) spare(r *replica.Replica, without wire.VerifyKey) int {
	voters, answering := 0, 0
	for _, p := range append(c.peerStates(), peer{record: c.self(), up: true}) {
		if p.Key == without || !votes(r, p.record) {
			continue
		}
		voters++
		if p.up {
			answering++
		}
	}
	return max(-1, answering-(voters/2+1))
}
