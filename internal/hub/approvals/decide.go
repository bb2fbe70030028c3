package approvals

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"postern/internal/api"
	"postern/internal/approval"
	"postern/internal/hub/audit"
	"postern/internal/hub/exposure"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Values returns the values of held pushes, each once, for an approver to see and sign.
func (as *Approvals) Values(a audit.Act, reviews []Review) (values api.HeldValues, err error) {
	err = as.vault.With(func(keys *vault.Keys) error {
		return as.db.Update(func(tx store.Tx) error {
			values.Clear()
			values, a.Secrets, a.Detail = nil, nil, "to approve"
			seen := map[api.Ref]bool{}
			for _, r := range reviews {
				for _, v := range r.versions {
					if ref := (api.Ref{Name: v.Name, Version: v.Number}); !seen[ref] {
						value, err := keys.Read(tx, v)
						if err != nil {
							return err
						}
						seen[ref], values = true, append(values, api.HeldValue{Ref: ref, Value: api.Plain{Value: value}})
						a.Secrets = append(a.Secrets, audit.Secret(ref))
					}
				}
			}
			return exposure.RecordRead(tx, a)
		})
	})
	if err != nil {
		values.Clear()
	}
	return values, err
}

// Decide approves or denies held pushes, with one signature for all. It fails
// if anything that their reviews showed has changed, or been decided, since.
func (as *Approvals) Decide(a audit.Act, request api.Decision) error {
	as.deciding.Lock()
	defer as.deciding.Unlock()
	reviews, err := as.Find(request.Pushes)
	if err != nil {
		return err
	}
	return as.vault.With(func(keys *vault.Keys) (err error) {
		r := &ruling{By: a.Actor, Marked: request.Deny}
		defer r.clearSeed()
		if !request.Deny {
			if err := checkDenied(reviews, request.Denied); err != nil {
				return err
			}
			if r.Batch, a.Detail, err = as.sign(keys, reviews, request); err != nil {
				return err
			}
		}
		for _, review := range reviews {
			r.Items = append(r.Items, rulingItem{review.NodeID, review.Target, review.Stamp})
		}
		return as.db.Update(func(tx store.Tx) (err error) {
			marked := map[*Difference]bool{}
			for _, review := range reviews {
				err = errors.Join(err, review.record(tx, a))
				if request.Deny && !marked[review.Difference] {
					marked[review.Difference], err = true, errors.Join(err, review.markDenied(tx, a.Actor))
				}
			}
			return errors.Join(err, as.save(tx, keys, r))
		})
	})
}

func (r Review) record(tx store.Tx, a audit.Act) error {
	a.Node, a.Target, a.Secrets = r.Node, r.Target, nil
	for _, s := range r.Secrets {
		a.Secrets = append(a.Secrets, audit.Secret(s.Ref))
	}
	for _, s := range r.Removed {
		a.Name(s.Name)
	}
	return a.Record(tx)
}

func (d *Difference) markDenied(tx store.Tx, by string) (err error) {
	for _, ref := range d.decided {
		err = errors.Join(err, vault.AmendFate(tx, ref.Name, ref.Version, func(fate *api.Fate) { fate.DeniedBy = by }))
	}
	return err
}

// markEarlierDenials marks the versions of pushes that still stand denied. Format 1 kept
// only the ruling, which cannot be read before the vault is unlocked.
func (as *Approvals) markEarlierDenials(tx store.Tx, oldestFirst []*ruling) (err error) {
	latest := map[rulingItem]*ruling{}
	for _, r := range oldestFirst {
		for _, item := range r.Items {
			latest[item] = r
		}
	}
	marked := map[[2]wire.Digest]bool{}
	for _, h := range as.fleet.Holdups(as.fleet.Active()) {
		r, pair := latest[rulingItem{h.Node, h.Target, h.Should.Hash}], [2]wire.Digest{h.Holds.Stamp(), h.Should.Hash}
		if r != nil && r.Batch == nil && !r.Marked && !marked[pair] {
			marked[pair], err = true, errors.Join(err, compare(tx, h).markDenied(tx, r.By))
		}
	}
	return err
}

// CheckMayUnguard fails if a node would be sent a denied version, were it to need no approval.
func (as *Approvals) CheckMayUnguard(id wire.NodeID) error {
	reviews, err := as.review(as.fleet.Holdups([]wire.NodeID{id}))
	for _, r := range reviews {
		if i := slices.IndexFunc(r.Differing, func(s api.HeldSecret) bool { return s.DeniedBy != "" }); i >= 0 && r.State != api.Approved {
			return api.CodeConflict.Errorf("%s/%s would get %s, which %s has denied: first set another value, or run `postern approve %[1]s --denied %[3]s`",
				r.Node, r.Target, r.Differing[i].Ref, r.Differing[i].DeniedBy)
		}
	}
	return err
}

// checkDenied fails unless the decision names each version in it that was denied before.
func checkDenied(reviews []Review, named []api.Ref) error {
	isNamed := map[api.Ref]bool{}
	for _, ref := range named {
		isNamed[ref] = true
	}
	checked := map[*Difference]bool{}
	for _, r := range reviews {
		if checked[r.Difference] {
			continue
		}
		checked[r.Difference] = true
		for _, s := range r.Differing {
			if s.DeniedBy != "" && !isNamed[s.Ref] {
				return api.CodeConflict.Errorf("%s/%s would get %s, which %s has denied, so nothing was approved: to release it, pass --denied %[3]s",
					r.Node, r.Target, s.Ref, s.DeniedBy)
			}
		}
	}
	return nil
}

// sign signs with the hub's key, or else checks the approver's own
// signature. Nodes check again; here a mistake can still be told to the approver.
func (as *Approvals) sign(keys *vault.Keys, pushes []Review, request api.Decision) (batch *approval.Batch, detail string, err error) {
	subjects, err := as.subjects(keys, pushes)
	if err != nil {
		return nil, "", err
	}
	var signer string
	if batch = request.Signed; batch == nil {
		batch = approval.NewBatch(subjects, wire.MillisOf(time.Now().Add(request.Life)))
		batch.Signature, detail = wire.SignApproval(keys.Approval, batch.Statement()), "by the hub's key"
	} else {
		for i, subject := range subjects {
			if len(batch.Leaves) != len(subjects) || !batch.Covers(i, subject) {
				return nil, "", api.CodeInvalid.Errorf("the signature is over other values than those that are held")
			}
		}
		key, err := approval.VerifySSH(batch.Statement(), batch.Signature)
		if err != nil {
			return nil, "", api.CodeInvalid.Errorf("the signature does not verify: %w", err)
		}
		signer = ssh.FingerprintSHA256(key)
		detail = "by " + signer
	}
	if !batch.Expiry.Time().After(time.Now()) {
		return nil, "", api.CodeInvalid.Errorf("the approval has expired already")
	}
	for _, push := range pushes {
		if (len(push.Approvers) > 0 || signer != "") && !slices.Contains(push.Approvers, signer) {
			return nil, "", api.CodeForbidden.Errorf("%s/%s does not take an approval %s: it lists the approvers %s", push.Node, push.Target, detail, push.Approvers)
		}
	}
	return batch, detail, nil
}

func (as *Approvals) subjects(keys *vault.Keys, pushes []Review) (subjects []approval.Subject, err error) {
	digests := map[wire.Digest]wire.Digest{} // most nodes get the same values
	err = as.db.View(func(tx store.Tx) error {
		for _, push := range pushes {
			if _, known := digests[push.Stamp]; !known {
				values, err := keys.ReadAll(tx, push.versions)
				digests[push.Stamp] = approval.DigestValues(values)
				if values.Clear(); err != nil {
					return err
				}
			}
			subjects = append(subjects, approval.Subject{Node: push.NodeID, NodeName: push.Node, Target: push.Target, Values: digests[push.Stamp]})
		}
		return nil
	})
	return subjects, err
}
