package apply

import (
	"errors"
	"maps"
	"time"

	"postern/internal/approval"
	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/secret"
	"postern/internal/wire"
)

// heldError says that values lack an approval. It is not reported as a failure, and is not retried.
type heldError struct{ error }

// checkApproval returns the approvals that the target will remember if its values are written.
// content is the digest of the rendered files, or zero if rendering failed.
func (p *pass) checkApproval(
	j *job, c *config.Target, proof secret.Value, content wire.Digest,
) (ledger.Approvals, error) {
	r, had := j.record, j.record.Approvals
	// Being in the cache is not enough: another config may write values that this one only observed or left out.
	asBefore := j.values == r.Values && (c.Observe || c.Recipe == r.Recipe)
	alreadyWritten := content == r.Content && content != wire.Digest{}
	if !*c.RequireApproval || asBefore {
		return had, nil
	}
	id := p.Identity
	subject := approval.Subject{Node: id.ID, NodeName: id.Name, Target: c.Name, Values: approval.DigestValues(j.opened)}
	ticket, err := approval.ReadProof(proof, subject)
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
		err = ticket.Verify(id.Hub.Approval, c.Approvers)
	}
	if err != nil && alreadyWritten {
		return had, nil
	}
	if err != nil {
		return had, heldError{err}
	}
	next := ledger.Approvals{Last: ticket.Leaf, Spent: map[wire.Digest]wire.Millis{ticket.Leaf: ticket.Expiry}}
	maps.Copy(next.Spent, had.Spent)
	maps.DeleteFunc(next.Spent, func(_ wire.Digest, expiry wire.Millis) bool { return expiry < now })
	return next, nil
}
