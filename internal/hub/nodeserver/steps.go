package nodeserver

import (
	"errors"
	"fmt"

	"postern/internal/hub/audit"
	"postern/internal/hub/registry"
	"postern/internal/hub/steps"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/wire"
)

// takeSteps returns a node's steps of rotations. They expire soon, so none goes in a reply that is slow to arrive.
func (srv *Server) takeSteps(node *registry.Node, r *round, p *plan) []*steps.Order {
	if r.beat.RotationLevel < wire.RotatesPasswords || p != nil && p.work.Size > smallReply {
		return nil
	}
	orders := srv.Steps.Take(node.ID)
	for _, order := range orders {
		order.Attempt.Step.StartBy = wire.MillisOf(r.nodeTime().Add(wire.AttemptLife))
	}
	return orders
}

// sealSteps adds them to a reply, and returns the audit rows that must be committed before it goes.
func (srv *Server) sealSteps(tx store.Tx, keys *vault.Keys, node *registry.Node, p *plan) (loans []loan) {
	for _, order := range p.steps {
		order.Attempt.Expiry = p.attemptExpiry
		attempt, row := order.Attempt, nodeRow(node, "rotation-step", order.Attempt.Rule)
		logins, sent, err := order.Logins(tx, keys)
		var candidates []vault.ValueRef
		if err == nil {
			candidates, err = loginsIn(tx, keys, logins, sent)
		}
		switch {
		case err != nil:
		case !node.Matches(order.From):
			err = fmt.Errorf("%s is no longer in its `from` list", node.Name)
		case max(logins.Admin.Len(), logins.Old.Len(), logins.New.Len()) > maxCredential:
			err = errors.New("a credential is longer than 16 KiB")
		default:
			err = seal.Step(&attempt, node.Keys.Sealing, logins)
		}
		if logins.Clear(); err != nil {
			p.withdrawn[attempt.ID] = wire.Printable(err.Error())
			continue
		}
		row.Secrets, row.Detail = sent, string(attempt.Step.Action)
		p.Attempts, loans = append(p.Attempts, attempt), append(loans, loan{row: row, candidates: candidates})
	}
	return loans
}

// loginsIn stands for a step's old and new login, which need not be in the vault. Their secret is sent with no version.
func loginsIn(tx store.Tx, keys *vault.Keys, logins seal.Logins, sent []audit.Secret) (refs []vault.ValueRef, err error) {
	for _, s := range sent {
		for _, value := range []secret.Value{logins.Old.User, logins.Old.Password, logins.New.User, logins.New.Password} {
			if s.Version == 0 && value.Len() > 0 {
				ref, failure := keys.RefOf(tx, s.Name, value)
				refs, err = append(refs, ref), errors.Join(err, failure)
			}
		}
	}
	return refs, err
}

// settleSteps gives the desk back those that do not go out.
func (srv *Server) settleSteps(p *plan, sent bool) {
	for _, order := range p.steps {
		if reason := p.withdrawn[order.Attempt.ID]; reason != "" || !sent {
			srv.Steps.Withdraw(order, reason)
		}
	}
}
