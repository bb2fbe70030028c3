package nodeserver

import (
	"context"
	"encoding/json"
	"errors"

	"postern/internal/hub/approvals"
	"postern/internal/hub/holdings"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/seal"
	"postern/internal/wire"
)

// Replies larger than smallReply share sendBudget, so that a large value for a
// large fleet is not in memory once for each node.
const (
	smallReply = 16 << 10
	sendBudget = 48 << 20
)

// errOvertaken is a plan for keys or grants that have changed since. That change wakes the node again.
var errOvertaken = errors.New("overtaken")

// reply returns the signed reply to r, or nil if there is nothing to say.
func (srv *Server) reply(ctx context.Context, node *registry.Node, r *round) (body []byte, superseded bool, err error) {
	if srv.Vault.CheckCanSend() == nil {
		if node, err = srv.takeNews(node, r); err != nil {
			return nil, false, err
		}
	}
	p := srv.plan(node, r)
	if r.isSuperseded() { // after the plan, which may be made from the later beat's report
		return nil, true, nil
	}
	demanded := demand(p, r)
	if r.session.isRepeat(demanded) {
		p.rows = nil // the audit log has them
	}
	if p != nil && p.work.Size > smallReply {
		size := p.work.Size // p is assigned again, and ctx may end at any moment
		if srv.sendRoom.Acquire(ctx, size) != nil {
			return nil, true, nil
		}
		defer func() {
			if body == nil { // the beat may now be held for long, and get another reply
				srv.sendRoom.Release(size)
				return
			}
			context.AfterFunc(ctx, func() { srv.sendRoom.Release(size) })
		}()
	}
	if r.signer == node.Keys.Signing && (p == nil || p.Renewal == wire.Renewal{}) {
		p = srv.takeOrders(node, r, p)
	}
	if p == nil {
		return nil, false, nil
	}
	defer func() { srv.settleOrders(p, body != nil) }()
	err = srv.Vault.With(func(keys *vault.Keys) error {
		body, err = srv.compose(keys, node, r, p)
		return err
	})
	if errors.Is(err, vault.ErrLocked) || errors.Is(err, errOvertaken) || errors.Is(err, approvals.ErrReplaced) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	if err := srv.Members.CheckActive(ctx); err != nil {
		return nil, false, err
	}
	srv.GiveWay() // one answer of the other hubs releases every reply that waited for it
	// A revocation or a change of grants that came meanwhile holds for this reply too.
	if latest := srv.Registry.Node(node.ID); !latest.Active() || latest.Tag != node.Tag || srv.Fleet.Regranted(&p.work) {
		return nil, false, nil
	}
	r.renews = p.Renewal != wire.Renewal{}
	if slowed := r.session.chargeDemand(demanded); slowed && r.renews {
		srv.setFault(node.ID, whyNotRenewed)
	}
	srv.Log.Debug("reply", "node", node.Name, "pushes", len(p.Pushes), "notes", len(p.Notes), "attempts", len(p.Attempts))
	return body, false, nil
}

// takeNews acts on the keys and the upload in a beat. It returns the node's record after that.
func (srv *Server) takeNews(known *registry.Node, r *round) (*registry.Node, error) {
	s := r.session
	node, err := srv.Members.FollowKeys(known, r.signer, r.beat.NextKeys)
	if node != known {
		s.chargeRows(32) // nodes.json is written too
		err = errors.Join(err, srv.updateFor(s.id, s.saveMark))
	}
	if err != nil || r.beat.Upload == nil {
		return node, err
	}
	s.receiving.Lock()
	defer s.receiving.Unlock()
	if srv.Uploads.Take(node, r.beat.Upload, r.nodeTime()) {
		s.chargeRows(8)
	}
	return node, nil
}

// compose seals what p holds, commits its audit rows and signs it.
func (srv *Server) compose(keys *vault.Keys, node *registry.Node, r *round, p *plan) ([]byte, error) {
	latest := srv.Registry.Node(node.ID)
	if latest == nil || latest.Tag != node.Tag || p.Renewal.Hub != (wire.HubKeys{}) && p.Renewal.Hub.Approval != keys.Approval.Public() {
		return nil, errOvertaken
	}
	if err := node.Verify(keys); err != nil {
		srv.setFault(node.ID, err.Error())
		return nil, ignored(err)
	}
	var loans []loan
	err := srv.DB.View(func(tx store.Tx) error {
		loans = srv.sealAttempts(tx, keys, node, p)
		return errors.Join(srv.sealPushes(tx, keys, node, p), sealDigests(tx, keys, node, p))
	})
	if err != nil {
		return nil, err
	}
	r.session.chargeReply(p)
	if err := srv.record(r.session, p, loans); err != nil {
		return nil, err
	}
	p.Hubs, _ = srv.hubsFor(r.beat)
	encoded, err := json.Marshal(p.Reply)
	body := wire.SignReply(keys.Approval, node.ID, r.sent, encoded)
	if r.beat.Hub.Approval != keys.Approval.Public() {
		body = wire.WithHandovers(srv.Vault.Handovers(), body)
	}
	return body, err
}

// record commits what the audit log lacks of a reply. The change itself has recorded most pushes.
func (srv *Server) record(s *session, p *plan, loans []loan) error {
	var rows []holdings.Lent
	for _, row := range p.rows {
		rows = append(rows, holdings.Lent{Node: s.id, Row: row})
	}
	for _, l := range s.unlogged(loans) {
		rows = append(rows, holdings.Lent{Node: s.id, Row: l.row, Candidates: l.candidates})
	}
	if rows == nil && p.work.Sending.Deliveries == nil {
		return nil
	}
	return srv.updateFor(s.id, func(tx store.Tx) error {
		s.onCommit(tx, func() {
			for _, l := range loans {
				if l.lending != (lending{}) {
					s.lent[l.row.Target] = l.lending
				}
			}
		})
		return errors.Join(holdings.RecordSendings(tx, srv.Fleet, p.work.Sending), holdings.Audit(tx, rows), s.saveMark(tx))
	})
}

// sealPushes makes the envelopes. It is the only place where a file's values are sent.
func (srv *Server) sealPushes(tx store.Tx, keys *vault.Keys, node *registry.Node, p *plan) error {
	for i, push := range p.work.Pushes {
		values, err := keys.ReadAll(tx, push.Versions)
		if err == nil && push.Approval.Key != "" {
			values[seal.ApprovalField], err = srv.Approvals.Proof(keys, push.Approval)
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

// sealDigests lets a node compare its files with pushes that are held after a restore.
func sealDigests(tx store.Tx, keys *vault.Keys, node *registry.Node, p *plan) error {
	for i, note := range p.Notes {
		versions, asked := p.work.Compared[note.Target]
		if !asked {
			continue
		}
		values, err := keys.ReadAll(tx, versions)
		if err == nil {
			err = seal.Digests(&p.Notes[i], node.Keys.Sealing, values)
		}
		values.Clear()
		if err != nil {
			return err
		}
	}
	return nil
}

// revocation is the notice for a revoked node, which a locked hub cannot sign.
func (srv *Server) revocation(ctx context.Context, node *registry.Node) (Answer, error) {
	answer := Answer{Revoked: true}
	err := srv.Vault.With(func(keys *vault.Keys) error {
		answer.Body = wire.SignRevocation(keys.Approval, node.ID, node.Keys.Signing)
		if chain := srv.Vault.Handovers(); chain != nil {
			answer.Body = wire.WithHandovers(chain, answer.Body)
		}
		return node.Verify(keys)
	})
	if err != nil {
		return Answer{}, ignored(errors.Join(errors.New("node "+node.Name+" is revoked"), err))
	}
	if err := srv.Members.CheckActive(ctx); err != nil {
		return Answer{}, err
	}
	return answer, nil
}
