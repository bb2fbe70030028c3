package apply

import (
	"errors"
	"maps"
	"time"

	"postern/internal/approval"
	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/wire"
)

// approvals is what a target remembers of the approvals that it has used.
type approvals struct {
	// Last is the leaf of the values that the target has. They may be sent
	// again, such as after a reboot with cache = false.
	Last wire.Digest `json:"last"`
	// Spent is leaves that led to a write, each until it would have expired anyway.
	Spent map[wire.Digest]wire.Millis `json:"spent,omitempty"`
}

// heldError is values that lack an approval. That is no failure, and is not retried.
type heldError struct{ error }

// checkApproval returns what the target will remember if opened is written.
func (p *pass) checkApproval(j *job, opened secret.Set) (approvals, error) {
	proof := opened[seal.ApprovalField]
	defer proof.Clear()
	delete(opened, seal.ApprovalField)
	had := j.record.Approvals
	if !*j.config.RequireApproval || j.values == j.record.Values {
		return had, nil
	}
	digest := approval.DigestValues(opened)
	if p.isCached(j.record, digest) {
		return had, nil
	}
	id := p.Identity
	ticket, err := approval.ReadProof(proof, approval.Subject{Node: id.ID, NodeName: id.Name, Target: j.config.Name, Values: digest})
	now := wire.MillisOf(time.Now())
	switch {
	case err != nil:
	case ticket.Leaf == had.Last:
		return had, nil
	case had.Spent[ticket.Leaf] != 0:
		err = errors.New("its approval has been spent")
	case ticket.Expiry < now:
		err = errors.New("its approval has expired")
	default:
		err = ticket.Verify(id.Hub.Approval, j.config.Approvers)
	}
	if err != nil {
		return had, heldError{err}
	}
	next := approvals{Last: ticket.Leaf, Spent: map[wire.Digest]wire.Millis{ticket.Leaf: ticket.Expiry}}
	maps.Copy(next.Spent, had.Spent)
	maps.DeleteFunc(next.Spent, func(_ wire.Digest, expiry wire.Millis) bool { return expiry < now })
	return next, nil
}

// isCached reports whether the target already has values with this digest.
func (p *pass) isCached(r *record, digest wire.Digest) bool {
	if r.Values == nil {
		return false
	}
	cached, err := p.Identity.Sealing.OpenPush(r.Values.Push)
	cached[seal.ApprovalField].Clear()
	delete(cached, seal.ApprovalField)
	defer cached.Clear()
	return err == nil && approval.DigestValues(cached) == digest
}
