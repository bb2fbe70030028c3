package nodeserver

import (
	"crypto/rand"

	"postern/internal/hub/audit"
	"postern/internal/hub/checks"
	"postern/internal/hub/fleet"
	"postern/internal/hub/registry"
	"postern/internal/hub/steps"
	"postern/internal/wire"
)

// plan is a reply before anything is read or sealed.
type plan struct {
	wire.Reply
	work fleet.Work
	// rows must be in the audit log before it goes.
	rows          []audit.Row
	orders        []checks.Order
	steps         []*steps.Order
	attemptExpiry wire.Millis
	// withdrawn is why orders did not become attempts, by their id.
	withdrawn map[string]string
}

func nodeRow(node *registry.Node, action, target string) audit.Row {
	return audit.Row{Actor: audit.NodeActor(node.Name), Action: action, Node: node.Name, Target: target}
}

// isSuperseded reports whether a later beat has come.
func (r *round) isSuperseded() bool {
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	return r.session.latest != r.wake
}

// plan derives a node's work from its latest beat. It returns nil for none.
func (srv *Server) plan(node *registry.Node, r *round) *plan {
	renewal := srv.Members.Renewal(node, r.beat)
	// Only a beat under the node's registered key is answered. A renewal with no
	// approval key was made while the vault was locked.
	madeLocked := renewal.Hub != wire.HubKeys{} && renewal.Hub.Approval == wire.VerifyKey{}
	if srv.Vault.CheckCanSend() != nil || r.signer != node.Keys.Signing || madeLocked {
		return nil
	}
	hubs, hubsAreNews := srv.hubsFor(r.beat)
	if hubs != nil && hubs.IsDeposed(r.beat.Hubs.Term) {
		srv.setFault(node.ID, whyRefusedByTerm)
		return nil
	}
	if renewal != (wire.Renewal{}) {
		// Its row's commit also makes sure that the keys are on disk before a node depends on them.
		return &plan{Reply: wire.Reply{Run: r.beat.Run, Renewal: renewal}, rows: []audit.Row{nodeRow(node, "renew", "")}}
	}
	work := srv.Fleet.Next(node.ID, node.Tag, r.beat)
	p := plan{work: work, Reply: wire.Reply{Run: r.beat.Run, Retry: work.Retry, Withdrawals: work.Withdrawals, Notes: work.Notes, More: work.More}}
	if r.beat.Upload == nil {
		p.Pull = srv.Uploads.NextPull(node, r.beat.Sources)
	} else {
		p.Receipt = srv.Uploads.Receipt(node.ID, r.beat.Upload)
	}
	for _, note := range work.Notes {
		row := nodeRow(node, "deliver", note.Target)
		row.Refused = string(note.State) + ": " + note.Reason
		p.rows = append(p.rows, row)
	}
	expiry := wire.MillisOf(r.nodeTime().Add(wire.EnvelopeLife + wire.TransferTime(fleet.PushBudget)))
	for _, push := range work.Pushes {
		p.Pushes = append(p.Pushes, wire.Push{ID: rand.Text(), Target: push.Target, Stamp: push.Stamp, Expiry: expiry})
	}
	hasFiles := p.Pushes != nil || p.Notes != nil || p.Withdrawals != nil || work.Sending.Deliveries != nil
	// Results are acknowledged by the next reply, unless the node's queue is filling up.
	if !hasFiles && !hubsAreNews && p.Retry.ID+p.Pull.ID+p.Receipt.ID == "" && !r.beat.Partial && r.reported < wire.MaxResults/4 {
		return nil
	}
	return new(p) // a copy, so that an idle beat allocates none
}
