package fleet

import (
	"cmp"
	"crypto/rand"
	"slices"
	"time"

	"postern/internal/hub/lists"
	"postern/internal/names"
	"postern/internal/wire"
)

// Member is what an operator has decided about a node.
type Member struct {
	ID              wire.NodeID
	Name            string
	Labels          map[string]string
	Grants          names.Grants
	RequireApproval bool
	Active          bool
	// Listens says that the hub must poll it to hear from it.
	Listens bool
	// Ephemeral says that it may vanish, and is not waited for then.
	Ephemeral bool
	// Tag changes with the record. The grants may also change with the config.
	Tag wire.Digest
}

// Link is how well the hub hears a node.
type Link struct {
	LastSeen, LastPolled time.Time
	// Fault is why the node is not heard. An accepted beat clears it.
	Fault string
	// Heard says that it has reported since the hub started.
	Heard bool
	// MayRotate says that its config allows some rotation.
	MayRotate bool
	// Due, if set, is when an ephemeral node must have reported again.
	Due time.Time
	// Told says that it has been given the notice of its revocation since the hub started.
	Told bool
	// Cloned is why it last looked as if several machines had its keys, at ClonedAt.
	Cloned   string
	ClonedAt time.Time
}

// ClonedFor outlasts the longest that a clone waits to dial again.
const ClonedFor = time.Minute

// Online reports whether the node is heard.
func (l Link) Online(now time.Time) bool {
	return l.Fault == "" && now.Sub(l.LastSeen) < wire.MaxSilence && (l.Due.IsZero() || now.Before(l.Due))
}

// WhyOffline is for a node that is not Online.
func (l Link) WhyOffline() string { return cmp.Or(l.Fault, "it has stopped reporting") }

// IsCloned reports whether several machines have lately reported with the node's keys.
func (l Link) IsCloned(now time.Time) bool { return now.Sub(l.ClonedAt) < ClonedFor }

// Report is the part of a beat that outlives a restart of the hub. It is never changed.
type Report struct {
	Host        wire.Host           `json:"host"`
	Targets     []wire.TargetReport `json:"targets"`
	Approvers   []string            `json:"approvers,omitempty"`
	Sources     []wire.Source       `json:"sources,omitempty"`
	Hub         wire.HubKeys        `json:"hub_keys"`
	Leftovers   []wire.Leftover     `json:"leftovers,omitempty"`
	ConfigFault string              `json:"config_fault,omitempty"`
	// Name is what the node calls itself, if it says.
	Name string `json:"name,omitempty"`
	// SinceBackup names the targets that wrote their files after the backup from which the hub was restored.
	SinceBackup []string `json:"since_backup,omitempty"`
}

func (r *Report) says(beat *wire.Beat) bool {
	return r.Host == beat.Host && r.Hub == beat.Hub && r.ConfigFault == beat.ConfigFault && r.Name == beat.Name &&
		slices.Equal(r.Sources, beat.Sources) && slices.Equal(r.Approvers, beat.Approvers) &&
		slices.EqualFunc(r.Leftovers, beat.Leftovers, wire.Leftover.Equal) && slices.EqualFunc(r.Targets, beat.Targets, wire.TargetReport.Equal)
}

type node struct {
	Member
	link    Link
	report  *Report
	targets []*target
	// sent is the lists that the node may report as written, the oldest first.
	sent []*lists.List
	// watched is the selectors of its targets, and of a report that is being stored.
	watched map[names.Selector]bool
	rulings map[string]Ruling // by target
	retry   wire.Retry
	// regrants counts the changes to its grants.
	regrants int
}

type target struct {
	lists.File
	sinceBackup bool
	// logged is the last list that the audit log has for the target, and prepaid whether that push is yet to go.
	logged  *lists.List
	prepaid bool
	// timed is the revision up to which its deliveries have been timed.
	timed uint64
}

func (n *node) target(name string) *target {
	if i := slices.IndexFunc(n.targets, func(t *target) bool { return t.Name == name }); i >= 0 {
		return n.targets[i]
	}
	return nil
}

func (n *node) wasSent(hash wire.Digest) *lists.List {
	for _, list := range slices.Backward(n.sent) {
		if list.Hash == hash {
			return list
		}
	}
	return nil
}

// SetMember takes in a node's record, once that is committed.
func (f *Fleet) SetMember(m Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.nodes[m.ID]
	if n == nil {
		n = &node{report: new(Report), link: Link{Fault: "it has never reported: is postern-node running?"}}
		f.nodes[m.ID] = n
	}
	if !slices.Equal(n.Grants, m.Grants) {
		n.regrants++
	}
	if !m.Active && n.Name != "" && n.Name != m.Name {
		f.moveFormerFiles(n, m.Name)
	}
	if n.Member = m; !m.Active {
		f.setReport(n, n.report)
	}
	f.announce(n)
	f.OnWork(m.ID, false)
}

// UpdateLink changes what is known of the link to a node, and returns the result.
func (f *Fleet) UpdateLink(id wire.NodeID, change func(*Link)) (link Link) {
	f.with(id, func(n *node) {
		change(&n.link)
		link = n.link
		f.announce(n)
	})
	return link
}

// Last returns the link to a node, and its latest report.
func (f *Fleet) Last(id wire.NodeID) (link Link, report *Report) {
	report = new(Report)
	f.with(id, func(n *node) { link, report = n.link, n.report })
	return link, report
}

// Online reports whether a node is heard.
func (f *Fleet) Online(id wire.NodeID) bool {
	link, _ := f.Last(id)
	return link.Online(f.now())
}

// Propose returns the report in a beat, or nil if it says nothing new. The caller stores it,
// resolves the selectors that are new in the same transaction, and calls Accept or Reject.
// A node has one proposal at a time.
func (f *Fleet) Propose(id wire.NodeID, beat *wire.Beat) (report *Report, unresolved []names.Selector) {
	f.with(id, func(n *node) {
		if n.report.says(beat) {
			return
		}
		report = &Report{beat.Host, beat.Targets, beat.Approvers, beat.Sources, beat.Hub, beat.Leftovers, beat.ConfigFault, beat.Name, nil}
		for _, r := range beat.Targets {
			known := n.target(r.Name)
			asInBackup := known != nil && known.Written.Hash == r.Written.Hash && !known.sinceBackup
			if r.Written.Epoch != 0 && r.Written.Epoch != f.vault.Epoch() && !asInBackup {
				report.SinceBackup = append(report.SinceBackup, r.Name)
			}
		}
		unresolved = f.watch(n, n.report.Targets, beat.Targets)
	})
	return report, unresolved
}

// Accept makes a proposed report the node's latest.
func (f *Fleet) Accept(id wire.NodeID, report *Report, resolved Delta) {
	f.with(id, func(n *node) {
		f.apply(resolved)
		f.setReport(n, report)
	})
}

// Reject drops a proposal that could not be stored.
func (f *Fleet) Reject(id wire.NodeID) {
	f.with(id, func(n *node) { f.setReport(n, n.report) })
}

// Restore takes in what was stored of a node. An Apply must then resolve all of Watched.
func (f *Fleet) Restore(id wire.NodeID, report *Report, sent []*lists.List) {
	f.with(id, func(n *node) {
		n.sent, n.link.Fault = sent, "it has not reported since the hub started"
		f.setReport(n, report)
	})
}

func (f *Fleet) setReport(n *node, report *Report) {
	if !n.Active {
		f.noteFormerFiles(n, report)
		report, n.sent = &Report{Host: report.Host, Hub: report.Hub}, nil
	}
	f.watch(n, report.Targets)
	targets := make([]*target, len(report.Targets))
	for i := range report.Targets {
		r := &report.Targets[i]
		t := n.target(r.Name)
		if t == nil {
			t = &target{timed: f.revision}
		}
		t.TargetReport, t.Holds, t.sinceBackup = r, n.wasSent(r.Written.Hash), slices.Contains(report.SinceBackup, r.Name)
		f.timeDelivery(t)
		targets[i] = t
	}
	n.report, n.targets = report, targets
	f.announce(n)
}

// Retry has a node apply its failed and drifted targets now: the named ones, or with "" all. It returns them.
func (f *Fleet) Retry(id wire.NodeID, targets []string) (retried []Standing) {
	f.with(id, func(n *node) {
		for _, t := range n.targets {
			if (t.State == wire.Failed || t.State == wire.Drifted) && (slices.Contains(targets, "") || slices.Contains(targets, t.Name)) {
				n.retry = wire.Retry{ID: rand.Text(), Targets: slices.Compact(slices.Sorted(slices.Values(append(n.retry.Targets, t.Name))))}
				retried = append(retried, f.stand(n, t))
			}
		}
		f.OnWork(id, false)
	})
	return retried
}

// Retried notes the last retry that a node says it has taken up, once the report from that beat is in.
func (f *Fleet) Retried(id wire.NodeID, retry string) {
	f.with(id, func(n *node) {
		if retry != "" && retry == n.retry.ID {
			n.retry = wire.Retry{}
			f.announce(n)
		}
	})
}
