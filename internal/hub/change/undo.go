package change

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
)

// Rollback makes an earlier value current again, as a new version. Version 0 is the last that was in force before the present one.
func (c *Change) Rollback(ref api.Ref) error {
	if ref.Version != 0 {
		earlier, err := vault.Find(c.Tx, ref.Name, ref.Version)
		if err != nil {
			return err
		}
		return c.rollBackTo(earlier)
	}
	history, err := vault.History(c.Tx, ref.Name)
	if err != nil {
		return err
	}
	// The rollout that has halted has rolled the name back already, which is all that was asked for.
	passedPresent := history[len(history)-1].State == api.RolloutHalted
	for _, v := range slices.Backward(history) {
		if v.State == "" && passedPresent && !v.Removed {
			return c.rollBackTo(v)
		}
		passedPresent = passedPresent || v.State == ""
	}
	return api.CodeNotFound.Errorf("%s has no earlier version", ref.Name)
}

// rollBackTo refuses what would change nothing, since only its sources have made a derived value differ.
func (c *Change) rollBackTo(v vault.Version) error {
	for _, source := range v.Origin.OrZero().Sources {
		history, _ := vault.History(c.Tx, source) // deriving says so if it has none
		if slices.ContainsFunc(history, func(s vault.Version) bool { return s.Removed && s.State == "" && s.Revision > v.Revision }) {
			return api.CodeConflict.Errorf("version %d of %s followed %s, which has been moved or removed since: set the link or template again",
				v.Number, v.Name, c.Shown(source)[0])
		}
	}
	err := c.putBack(v)
	head, _ := vault.Head(c.Tx, v.Name) // not found is version 0
	if _, redefined := c.defined[v.Name]; err == nil && v.Origin.IsDerived() && !redefined && head.Number != v.Number {
		return api.CodeConflict.Errorf("%s follows %s, so nothing was stored: roll that back", v.Name, names.Summarise(c.Shown(v.Origin.Sources...)))
	}
	return err
}

// putBack stores v's value again, or for a derived one its recipe.
func (c *Change) putBack(v vault.Version) error {
	if !v.Origin.IsDerived() {
		return c.copyValue(v.Name, v)
	}
	recipe, err := c.recipeOf(v)
	if err != nil {
		return err
	}
	return c.Define(v.Name, recipe)
}

// Undo puts back what was in force before a revision, which left these versions.
func (c *Change) Undo(revision uint64, left []api.Ref) error {
	for _, ref := range left {
		history, err := vault.History(c.Tx, ref.Name)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(history, func(v vault.Version) bool { return v.Number == ref.Version })
		switch {
		case at >= 0 && history[at].State == api.RolloutTakenOver:
			return api.CodeConflict.Errorf("a later change has taken revision %d over: roll that one back, which `postern history %s` shows", revision, ref.Name)
		case at >= 0 && history[at].State != "":
			return api.CodeConflict.Errorf("revision %d has been taken back already: see `postern history %s`", revision, ref.Name)
		case at < 0 || !c.isInForce(history[at]):
			return api.CodeConflict.Errorf("%s has changed since revision %d, so nothing was stored: roll the later change back first", ref.Name, revision)
		}
		earlier, found := inForceBefore(history, at)
		switch {
		case !found:
			err = api.CodeNotFound.Errorf("the version that %s had before revision %d is no longer kept", ref.Name, revision)
		case !earlier.Removed:
			err = c.putBack(earlier)
		case !history[at].Removed:
			err = c.Remove(ref.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isInForce compares values, so that a later change which has been undone is no obstacle.
func (c *Change) isInForce(v vault.Version) bool {
	if v.Removed {
		_, err := vault.Head(c.Tx, v.Name)
		return errors.Is(err, vault.NotFoundError(v.Name))
	}
	value, err := c.Keys.Read(c.Tx, v)
	defer value.Clear()
	_, equal, _ := c.edit.Compare(v.Name, value)
	return err == nil && equal
}

// inForceBefore returns a removal if the name was new. It finds nothing past a version that has been pruned.
func inForceBefore(history []vault.Version, at int) (earlier vault.Version, found bool) {
	for ; at > 0 && history[at-1].Number == history[at].Number-1; at-- {
		if history[at-1].State == "" && !history[at-1].Origin.OrZero().Earlier {
			return history[at-1], true
		}
	}
	return vault.Version{Removed: true}, history[at].Number == 1
}

// undoStride is how many rows one read transaction looks at.
const undoStride = 256

// VersionsOf returns the versions that a revision left, but for those that only followed them.
// It asks the audit log, since the vault may have pruned some.
func VersionsOf(db *store.DB, revision uint64) (left []api.Ref, err error) {
	var last uint64
	var cut audit.Cut
	err = db.View(func(tx store.Tx) (err error) {
		if revision <= vault.Revision(tx) {
			last = audit.Last(tx)
			cut, err = audit.CutOf(tx)
		}
		return err
	})
	seen := revision + 1
	for ; last > cut.Seq && seen > revision && err == nil; last -= min(last, undoStride) {
		var rows []audit.Entry
		err = db.View(func(tx store.Tx) (err error) {
			rows, err = audit.Read(tx, max(cut.Seq, last-min(last, undoStride))+1, last, audit.Filter{})
			return err
		})
		for _, row := range slices.Backward(rows) {
			number, isChange := revisionIn(row.AuditRow)
			if isChange && number == revision && left == nil {
				for _, s := range row.Secrets {
					left = append(left, api.Ref(s))
				}
			}
			if isChange {
				seen = number
			}
		}
	}
	if left == nil && err == nil && cut.Seq > 0 && seen > revision {
		return nil, api.CodeNotFound.Errorf("the audit row of revision %d has been archived, so the hub cannot tell what it changed: "+
			"find its names in the archive, and use `postern rollback NAME VERSION`", revision)
	}
	if left == nil && err == nil {
		err = api.CodeNotFound.Errorf("no change has stored revision %d: `postern history NAME` shows the revisions of a secret", revision)
	}
	if err != nil {
		return nil, err
	}
	err = db.View(func(tx store.Tx) error {
		left = slices.DeleteFunc(left, func(ref api.Ref) bool {
			v, _ := vault.Find(tx, ref.Name, ref.Version) // Undo says so if it is gone
			return v.Origin.OrZero().Follows
		})
		return nil
	})
	return left, err
}

func revisionIn(row audit.Row) (revision uint64, isChange bool) {
	digits, found := strings.CutPrefix(row.Detail, revisionWord)
	revision, err := strconv.ParseUint(digits, 10, 64)
	// Other rows can hold an operator's words, and those name no version.
	return revision, found && err == nil && row.Refused == "" && len(row.Secrets) > 0 && row.Secrets[0].Version != 0
}
