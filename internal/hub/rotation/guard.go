package rotation

import (
	"errors"
	"fmt"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/change"
	"postern/internal/hub/vault"
)

// Guard refuses a change that would pull a rotation's login out from under it. It sees the vault as c leaves it.
func (rs *Rotations) Guard(c *change.Change) error {
	if !rs.any() {
		return nil
	}
	for _, w := range rs.users(slices.Concat(c.Moved(), c.Result.Names())) {
		r, err := w.getRecord(c.Tx)
		_, purged := c.Delta.Purged[w.secret]
		switch {
		case err != nil:
		case r.Turn == nil:
			err = errors.Join(w.guardUser(c, r), w.noteVouching(c, r))
		case purged: // the turn has copies of what must go
			err = w.amend(c.Tx, func(r *record) error { return r.drop(c.Tx, c.Act.Actor, w.secret+" was purged") })
		default:
			err = guardTurn(c, r.Turn)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// guardTurn lets the login in force change only to the turn's other one, and only while both work.
func guardTurn(c *change.Change, t *turn) error {
	logins, err := t.open(c.Keys)
	if err != nil {
		return err
	}
	defer logins.clear()
	present, unset := t.Plan.inForce(c.Tx, c.Keys)
	defer present.clear()
	stays, goes := logins.sides(t.TakenBack || t.isUndelivered())
	if unset == nil && (present.equal(stays) || present.equal(goes) && t.isDelivering()) {
		return nil
	}
	if !c.Sees(t.Plan.Rule.Secret) {
		return api.CodeConflict.Errorf("a rotation that logs in with this is under way, so nothing was stored: try again later")
	}
	remedy := "wait for it"
	if t.isDelivering() && !t.TakenBack {
		remedy += fmt.Sprint(", take it back with `postern rollback --revision ", t.Revision, "`")
	}
	return api.CodeConflict.Errorf("rotation %s is changing %s, so nothing was stored: %s, or run `postern rotate %[1]s --abandon`",
		t.Plan.Name, t.Plan.Rule.Secret, remedy)
}

// guardUser refuses to give the password to the other user, who does not have it.
func (w *worker) guardUser(c *change.Change, r *record) error {
	p, _, _ := w.state()
	if p == nil || p.Users == nil || r.Turns == 0 || c.Verified || c.Renames {
		return nil
	}
	moved := c.Moved()
	_, unset := vault.Head(c.Tx, p.Rule.UserSecret)
	if unset != nil || c.Replaced(p.Rule.UserSecret) == 0 || slices.Contains(moved, w.secret) {
		return nil
	}
	return api.CodeConflict.Errorf("%s changes together with %s, so nothing was stored: set both at once, or pass --verify",
		p.Rule.UserSecret, c.Shown(w.secret)[0])
}
