package hub

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"

	"postern/internal/hub/audit"
	"postern/internal/hub/checks"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/seal"
	"postern/internal/wire"
)

// pushBudget is how much of a reply pushes may fill. The largest target fits.
const pushBudget = wire.MaxBody - 1<<20

// plan is a reply before anything is read or sealed.
type plan struct {
	wire.Reply
	offers []offer // of each push
	// deliveries are the audit rows that must be committed first.
	deliveries    []delivery
	orders        []checks.Order
	attemptExpiry wire.Millis
}

// errOvertaken is a plan for keys or grants that have changed since. That change wakes the node again.
var errOvertaken = errors.New("overtaken")

// reply returns the signed reply to r, or nil if there is nothing to say.
func (h *Hub) reply(node *registry.Node, r *round) (body []byte, superseded bool, err error) {
	if h.sending() == nil {
		if node, err = h.followKeys(node, r); err != nil {
			return nil, false, err
		}
		if r.beat.Upload != nil {
			h.takeUpload(node, r)
		}
	}
	p, superseded := h.plan(node, r)
	if !superseded && r.signer == node.Keys.Signing && (p == nil || p.Renewal == wire.Renewal{}) {
		p = h.takeOrders(node, r, p)
	}
	if p == nil {
		return nil, superseded, nil
	}
	var withdrawn map[string]string
	defer func() {
		for _, order := range p.orders {
			order.Candidates.Clear()
			if reason := withdrawn[order.Attempt]; reason != "" || body == nil {
				h.checks.Withdraw(order.Attempt, reason)
			}
		}
	}()
	err = h.vault.With(func(keys *vault.Keys) error {
		if h.registry.Node(node.ID).Tag != node.Tag || p.Renewal.Hub != (wire.HubKeys{}) && p.Renewal.Hub.Approval != keys.Approval.Public() {
			return errOvertaken
		}
		if err := node.Verify(keys); err != nil {
			h.setFault(node, err.Error())
			return IgnoredError{err}
		}
		var lendings []delivery
		err := h.db.View(func(tx store.Tx) error {
			lendings, withdrawn = p.sealAttempts(tx, keys, node)
			return p.seal(tx, keys, node)
		})
		if err != nil {
			return err
		}
		cost := len(p.deliveries)
		for _, d := range p.deliveries {
			cost += len(d.row.Secrets) / secretsPerRow
		}
		h.chargeRows(r.session, cost)
		if err := h.logDeliveries(r.session, append(p.deliveries, h.unlogged(r.session, lendings)...)); err != nil {
			return err
		}
		encoded, err := json.Marshal(p.Reply)
		if body = wire.SignReply(keys.Approval, node.ID, r.sent, encoded); r.beat.Hub.Approval != keys.Approval.Public() {
			body = wire.WithHandovers(h.vault.Handovers(), body)
		}
		return err
	})
	if errors.Is(err, vault.ErrLocked) || errors.Is(err, errOvertaken) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	// A revocation or a change of grants that came meanwhile holds for this reply too.
	if latest := h.registry.Node(node.ID); !latest.Active() || latest.Tag != node.Tag {
		return nil, false, nil
	}
	h.log.Debug("reply", "node", node.Name, "pushes", len(p.Pushes), "notes", len(p.Notes), "attempts", len(p.Attempts))
	return body, false, nil
}

// plan derives a node's work from its latest beat. It returns nil for none.
func (h *Hub) plan(node *registry.Node, r *round) (p *plan, superseded bool) {
	renewal := h.renewal(node, r)
	h.mu.Lock()
	defer h.mu.Unlock()
	s := r.session
	if s.latest != r.wake {
		return nil, true
	}
	// A beat under keys that have been replaced gets nothing, and nor does one whose new keys are not yet the node's only ones.
	if h.sending() != nil || r.signer != node.Keys.Signing || renewal.Hub != (wire.HubKeys{}) && renewal.Hub.Approval == (wire.VerifyKey{}) {
		return nil, false
	}
	if renewal != (wire.Renewal{}) {
		// Its row's commit also makes sure that the keys are on disk before a node depends on them.
		row := audit.Row{Actor: nodeActor(node), Action: "renew", Node: node.Name}
		return &plan{Reply: wire.Reply{Run: r.beat.Run, Renewal: renewal}, deliveries: []delivery{{node: node.ID, row: row}}}, false
	}
	p = &plan{Reply: wire.Reply{Run: r.beat.Run, Retry: s.retry}}
	if r.beat.Upload == nil {
		p.Pull = h.planPull(node, s)
	} else if r.beat.Upload.ID == s.receipt.ID {
		p.Receipt = s.receipt
	}
	room, expiry := pushBudget, wire.MillisOf(r.nodeTime().Add(wire.EnvelopeLife+wire.TransferTime(pushBudget)))
	for _, t := range s.targets {
		o := h.offerFor(node, t, nil)
		if o.state == "" {
			t.released = o.hash
		}
		if t.hasHad(o) {
			continue
		}
		stamp := o.stamp()
		stamp.Epoch, stamp.Revision = h.vault.Epoch(), h.revisionOf(o)
		if o.state != "" {
			p.Notes = append(p.Notes, wire.Note{Target: t.Name, Stamp: stamp, State: o.state, Reason: o.reason})
			p.deliveries = append(p.deliveries, refusedDelivery(node, t, string(o.state)+": "+o.reason))
			continue
		}
		versions := o.versions()
		if room -= encodedSize(versions); room < 0 {
			p.More = true
			continue
		}
		p.Pushes = append(p.Pushes, wire.Push{ID: rand.Text(), Target: t.Name, Stamp: stamp, Expiry: expiry})
		p.offers = append(p.offers, o)
		if !t.prepaid || slices.ContainsFunc(versions, t.unlogged) {
			p.deliveries = append(p.deliveries, newDelivery(node, t, versions, h.revision))
		}
		t.prepaid = false
	}
	// Results are acknowledged by the next reply, unless the node's queue is filling up.
	if p.Pushes == nil && p.Notes == nil && p.Retry.ID+p.Pull.ID+p.Receipt.ID == "" && !r.beat.Partial && r.reported < wire.MaxResults/4 {
		return nil, false
	}
	return p, false
}

// encodedSize is at least the bytes that a push of these versions takes in a reply.
func encodedSize(versions []vault.Version) int {
	size := 4096 // an approval, and the JSON round the envelope
	for _, v := range versions {
		size += 8 + len(v.Name) + v.Size
	}
	return size * 4 / 3
}

// seal makes the envelopes. It is the only place where a file's values are read.
func (p *plan) seal(tx store.Tx, keys *vault.Keys, node *registry.Node) error {
	for i, o := range p.offers {
		values, err := keys.ReadAll(tx, o.versions())
		if o.approval.ruling != nil {
			values[seal.ApprovalField] = o.approval.Batch.Proof(o.approval.index)
		}
		if err == nil {
			err = seal.Push(&p.Pushes[i], node.Keys.Sealing, values)
		}
		values.Clear()
		if err != nil {
			return err
		}
	}
	return nil
}

// revocation is the notice for a revoked node, which a locked hub cannot sign.
func (h *Hub) revocation(node *registry.Node) (Answer, error) {
	answer := Answer{Revoked: true}
	err := h.vault.With(func(keys *vault.Keys) error {
		answer.Body = wire.SignRevocation(keys.Approval, node.ID, node.Keys.Signing)
		if chain := h.vault.Handovers(); chain != nil {
			answer.Body = wire.WithHandovers(chain, answer.Body)
		}
		return node.Verify(keys)
	})
	if err != nil {
		return Answer{}, IgnoredError{errors.Join(errors.New("node "+node.Name+" is revoked"), err)}
	}
	return answer, nil
}
