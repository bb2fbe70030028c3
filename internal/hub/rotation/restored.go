package rotation

import (
	"slices"

	"postern/internal/api"
	"postern/internal/hub/change"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// A backup may be older than some turns. The vault's password is dead then, or about to be,
// and the user that the hub takes for idle may be the one in use.

// mayBeOutdated reports whether the fleet may have been given a password that the hub's backup lacked.
func (rs *Rotations) mayBeOutdated(r *record) bool {
	return rs.Vault.WasRestored() && r.Epoch != rs.Vault.Epoch()
}

// awaitRestored holds everything back, `--now` too, until every target is known to have the vault's password.
func (w *worker) awaitRestored(p *plan) (*hold, error) {
	laggards, err := w.survey(p, nil, true)
	if len(laggards) == 0 {
		return nil, err
	}
	return &hold{why: "every target to report that it has the restored password", laggards: laggards, restored: true}, err
}

// noteVouching takes a password that is stored anew, or verified, for the operator's word on which one is in use.
func (w *worker) noteVouching(c *change.Change, r *record) error {
	named := c.Verified && slices.Contains(c.Result.Names(), w.secret) || slices.Contains(c.Moved(), w.secret)
	if !w.mayBeOutdated(r) || !named {
		return nil
	}
	return w.amend(c.Tx, func(r *record) error {
		r.Vouched = w.Vault.Epoch()
		if !c.Verified { // it may be mistyped, so settleRestored waits for the fleet's word
			return nil
		}
		return c.Keys.RetireOthers(c.Tx, w.secret)
	})
}

// settleRestored notes that every target has the vault's password. The turns that the backup lacked have retired the others.
func (w *worker) settleRestored(tx store.Tx, keys *vault.Keys, r *record) error {
	r.Epoch = w.Vault.Epoch()
	if _, unset := vault.Head(tx, w.secret); unset != nil || r.Turns == 0 && r.Vouched != r.Epoch {
		return nil
	}
	return keys.RetireOthers(tx, w.secret)
}

// CheckApproval refuses to overwrite files that are newer than the backup with a password that may be dead.
// differing is the names that may have other values in those files.
func (rs *Rotations) CheckApproval(differing []string) error {
	for _, w := range rs.all() {
		p, r, _ := w.state()
		if p == nil || len(differing) == 0 || !rs.mayBeOutdated(r) || r.Vouched == rs.Vault.Epoch() {
			continue
		}
		var follows map[string]bool
		err := rs.DB.View(func(tx store.Tx) (err error) {
			follows, err = withDependents(tx, p.changes())
			return err
		})
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(differing, func(name string) bool { return follows[name] }); i >= 0 {
			return api.CodeConflict.Errorf("rotation %s may have changed %s since this hub's copy was made, so nothing was approved: "+
				"first store the login from a node's file with --verify", p.Name, differing[i])
		}
	}
	return nil
}
