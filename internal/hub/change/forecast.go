package change

import (
	"errors"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/exposure"
	"postern/internal/hub/lists"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/render"
	"postern/internal/secret"
	"postern/internal/wire"
)

// DryRun says what a change would do, once that is in the audit log.
func (w *Writer) DryRun(request Request) (result api.Edited, err error) {
	request.dryRun = true
	row := request.Act
	var guessed *exposure.Record
	err = w.Rehearse(request, func(c *Change) error {
		result, guessed = c.hide(c.Result), c.guessed()
		result.Targets, result.Revision = w.forecast(c, result), w.Fleet.Revision()
		return nil
	})
	if err != nil {
		return api.Edited{}, err
	}
	row.Secrets, row.Detail = nil, "dry run"
	for _, edited := range result.Secrets {
		row.Name(edited.Name)
	}
	return result, w.DB.Update(func(tx store.Tx) error { return errors.Join(row.Record(tx), guessed.Store(tx)) })
}

// NeedForce returns the refusal of a change that lacks --force. A dry run goes on, to show what --force would do.
func (c *Change) NeedForce(refusal error) error {
	if !c.dryRun {
		return refusal
	}
	c.Result.NeedsForce = true
	return nil
}

// Changed is what an edit has made or carried, without the names that it leaves as they are.
func Changed(e api.Edited) api.Edited {
	// With NoRollout, even a name that keeps its value may go to nodes that lacked it.
	unchanged := func(edited api.EditedName) bool { return edited.Effect == api.Unchanged && e.TakenOver == nil }
	return api.Edited{Secrets: slices.DeleteFunc(slices.Concat(e.Secrets, e.Carried), unchanged)}
}

func (w *Writer) forecast(c *Change, shown api.Edited) []api.Use {
	type trial struct{ format, name string }
	refusals := map[trial]error{}
	differs := map[[2][16]byte]bool{}
	differsInValue := func(d lists.Difference) bool {
		pair := [2][16]byte{d.Had.ID, d.Gets.ID}
		if _, compared := differs[pair]; !compared {
			differs[pair] = !c.Keys.HaveSameValue(c.Tx, d.Had, d.Gets)
		}
		return differs[pair]
	}
	uses := []api.Use{}
	for _, f := range w.Fleet.Foresee(c.Delta, lists.Want(c.Delta.Revision, Changed(shown).Versions())) {
		for _, name := range f.Gets {
			t := trial{f.Format, name}
			if _, tried := refusals[t]; !tried {
				refusals[t] = c.checkFits(render.Format(f.Format), name)
			}
			if refusals[t] != nil && (f.Effect == api.Rewritten || f.Effect == api.WouldHold) {
				f.Effect, f.Why = api.WouldFail, wire.Printable(refusals[t].Error())
			}
		}
		if f.Effect == api.Rewritten && f.Differences != nil && !slices.ContainsFunc(f.Differences, differsInValue) {
			f.Effect, f.Why = api.Untouched, "it has these values already"
		}
		uses = append(uses, f.Use)
	}
	return uses
}

// checkFits says why a file of this format cannot hold a secret. The hub does not know a node's templates.
func (c *Change) checkFits(format render.Format, name string) error {
	if !slices.Contains([]render.Format{render.Systemd, render.Shell, render.Compose, render.Docker, render.JSON}, format) {
		return nil
	}
	renderer, err := render.New(format, []names.Selector{names.Selector(name)}, "")
	if err != nil {
		return err
	}
	head, err := vault.Head(c.Tx, name)
	if err != nil {
		return nil //nolint:nilerr // it is being removed
	}
	value, err := c.Keys.Read(c.Tx, head)
	if err != nil {
		return err
	}
	defer value.Clear()
	files, err := renderer.Render(secret.Set{name: value})
	files.Clear()
	return err
}
