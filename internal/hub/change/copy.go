package change

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/config"
	"postern/internal/hub/vault"
	"postern/internal/names"
)

// plan is the current versions that a copy or a move takes, and the new name of each.
type plan struct {
	heads    []vault.Version
	newNames map[string]string
}

func (c *Change) plan(request api.CopyRequest) (p plan, err error) {
	from := strings.TrimSuffix(request.From, "/")
	to, intoFolder := strings.CutSuffix(request.To, "/")
	if p.heads, err = vault.List(c.Tx, from); err != nil {
		return p, err
	}
	if len(p.heads) == 0 {
		return p, api.CodeNotFound.Wrap(vault.NotFoundError(from))
	}
	if len(p.heads) == 1 && p.heads[0].Name == from && (intoFolder || vault.IsFolder(c.Tx, to)) {
		to += "/" + names.Key(from)
	}
	p.newNames = make(map[string]string, len(p.heads))
	for _, head := range p.heads {
		p.newNames[head.Name] = to + head.Name[len(from):]
	}
	var taken []string
	for _, head := range p.heads {
		name := p.newNames[head.Name]
		if err := names.CheckSecret(name); err != nil {
			return p, api.CodeInvalid.Errorf("the new name of %s: %w", head.Name, err)
		}
		if _, isSource := p.newNames[name]; isSource {
			return p, api.CodeInvalid.Errorf("%s is both a source and a destination", name)
		}
		if _, missing := vault.Head(c.Tx, name); missing == nil && !request.Overwrite {
			taken = append(taken, name)
		}
	}
	if taken != nil {
		return p, api.CodeConflict.Errorf("nothing was stored, since this would replace %s: pass --overwrite if that is meant", names.Summarise(taken))
	}
	return p, nil
}

// Copy stores the current values under new names. The copy of a derived value follows
// the copies of its sources, and for those that are not copied, the originals.
func (c *Change) Copy(request api.CopyRequest) error {
	p, err := c.plan(request)
	for _, head := range p.heads {
		if err != nil {
			break
		}
		c.noteRead(head)
		if name := p.newNames[head.Name]; head.Origin.IsDerived() {
			err = c.defineAs(name, head, p, "")
		} else {
			err = errors.Join(c.copyValue(name, head), vault.NoteCopy(c.Tx, head.Name, name))
		}
		err = errors.Join(err, c.copyDetails(head.Name, p.newNames[head.Name]))
	}
	return err
}

// defineAs gives name the recipe of v, with the sources that the plan renames under their new names.
func (c *Change) defineAs(name string, v vault.Version, p plan, movedFrom string) error {
	recipe, err := c.recipeOf(v)
	if err != nil {
		return err
	}
	// Under a new name it reaches other readers. The caller may read the sources that go along.
	for _, source := range recipe.sources {
		if _, goesAlong := p.newNames[source]; !goesAlong && name != v.Name {
			err = errors.Join(err, c.need(config.Get, source))
		}
	}
	if err != nil {
		return err
	}
	if recipe, err = c.renamed(recipe, p.newNames); err != nil {
		return err
	}
	return c.define(name, definition{Recipe: recipe, author: c.authorOfCopy(name, v, movedFrom != ""), movedFrom: movedFrom, original: &v})
}

// authorOfCopy is the writer, who has chosen where the value goes. But neither
// root's move, nor a copy of what may no longer follow, lends the writer's rights to another's value.
func (c *Change) authorOfCopy(name string, v vault.Version, isMove bool) string {
	if name == v.Name || isMove && c.Author == "" || !c.authors.may(v.Origin.Author, config.Get, v.Origin.Sources) {
		return v.Origin.Author
	}
	return c.Author
}

// Rename stores secrets and their history under new names, and removes the old ones, which it
// returns. Values that are derived from them go on following them.
func (c *Change) Rename(request api.CopyRequest) (old []string, err error) {
	p, err := c.plan(request)
	if err != nil {
		return nil, err
	}
	c.Renames = true
	if err := c.redirectDependents(p); err != nil {
		return nil, err
	}
	for _, head := range p.heads {
		if err := c.rename(head, p); err != nil {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(p.newNames)), nil
}

func (c *Change) redirectDependents(p plan) error {
	skipped := map[string]bool{}
	for from, to := range p.newNames {
		skipped[from], skipped[to] = true, true
	}
	for _, head := range p.heads {
		dependents, err := vault.Dependents(c.Tx, head.Name)
		if err != nil {
			return err
		}
		for _, dependent := range dependents {
			if skipped[dependent.Name] {
				continue
			}
			skipped[dependent.Name] = true
			// Whoever may set the source's new name then decides its value.
			if err := c.need(config.Set, dependent.Name); err != nil {
				return err
			}
			if err := c.defineAs(dependent.Name, dependent, p, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Change) rename(head vault.Version, p plan) error {
	name := p.newNames[head.Name]
	history, err := vault.History(c.Tx, head.Name)
	if err != nil {
		return err
	}
	replaced, _ := vault.Head(c.Tx, name) // not found is version 0
	c.noteRead(head)
	for _, v := range history {
		var made vault.Version
		switch {
		case v.Number < head.Number && replaced.Number != 0: // its history would push out that of what it replaces
		case v.Number < head.Number:
			_, err = c.bring(name, v, true)
		case v.Number > head.Number: // it was taken back
		case v.Origin.IsDerived():
			err = c.defineAs(name, v, p, head.Name)
		default:
			made, err = c.bring(name, v, false)
			c.note(made, effectAfter(replaced))
		}
		if err != nil {
			return err
		}
	}
	if err := errors.Join(c.Remove(head.Name), c.copyDetails(head.Name, name), vault.PutDetails(c.Tx, head.Name, vault.Details{})); err != nil {
		return err
	}
	return vault.NoteMove(c.Tx, head.Name, name, history[len(history)-1].Number+1)
}

// bring stores a version under another name, with its time, its author and its fate.
func (c *Change) bring(name string, v vault.Version, earlier bool) (vault.Version, error) {
	origin := v.Origin.OrZero()
	origin.MovedFrom, origin.Earlier = v.Name, earlier
	brought := v
	brought.Name, brought.Origin = name, &origin
	value, template, err := c.Keys.ReadWhole(c.Tx, v)
	defer value.Clear()
	defer template.Clear()
	if err != nil {
		return brought, err
	}
	if brought, err = c.edit.Add(brought, value, template); err != nil || v.Removed {
		return brought, err
	}
	return brought, c.noteCopy(v, brought)
}
