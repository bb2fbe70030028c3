package change

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/config"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/secret"
	"postern/internal/wire"
)

// A derived value gets a new version in every change that moves one of its sources, even if its bytes stay
// the same. So it is in each rollout that a source is in, and taking that back needs no keys.
// If it may not or cannot follow, that version is marked as stopped, and has the bytes from before.

// deriveFor bounds the time for which one change's templates keep other writers waiting. Each alone is bounded by its steps.
const deriveFor = 10 * time.Second

// Define has name follow a recipe from now on. Its value is made when the change has all its other versions.
func (c *Change) Define(name string, recipe *Recipe) error {
	if err := c.need(config.Get, recipe.sources...); err != nil {
		return err
	}
	switch c.authors.ask(c.Author, config.Get, recipe.sources) {
	case access.Unknown:
		return api.CodeForbidden.Errorf("%s would not follow its sources, so nothing was stored: the active hub cannot "+
			"look up %s, or a group in its config: is the directory down?", name, c.Author)
	case access.No:
		return api.CodeForbidden.Errorf("%s would not follow its sources, so nothing was stored: the active hub's "+
			"users and groups do not give %s the verb \"get\" on them, though this session has it", name, c.Author)
	case access.Yes:
	}
	return c.define(name, definition{Recipe: recipe, author: c.Author, isNew: true})
}

// definition is a recipe that waits to be followed.
type definition struct {
	*Recipe
	author    string
	movedFrom string
	// original is the version whose recipe it is, if that was copied or moved.
	original *vault.Version
	// isNew says that the caller has chosen its sources, which the audit log must show.
	isNew bool
}

func (c *Change) define(name string, d definition) error {
	if err := names.CheckSecret(name); err != nil {
		return api.CodeInvalid.Wrap(err)
	}
	head, _ := vault.Head(c.Tx, name) // not found is version 0
	if head.Origin.IsDerived() && d.movedFrom == "" {
		present, err := c.recipeOf(head)
		if err != nil {
			return err
		}
		// To define it again is how someone takes over a value that has stopped, or is about to.
		follows := head.Origin.Stopped == "" && c.authors.may(head.Origin.Author, config.Get, head.Origin.Sources)
		if present.equal(d.Recipe) && follows {
			c.note(head, api.Unchanged)
			return nil
		}
	}
	c.defined[name] = d
	return nil
}

// deriver brings the derived values of one change up to date.
type deriver struct {
	*Change
	deadline time.Time
	// stale has the current version of each name that is yet to be looked at.
	stale map[string]vault.Version
	// path is the names that wait for their sources, and onPath the same as a set.
	path   []string
	onPath map[string]bool
	// places gives the index of a name in the change's result.
	places map[string]int
	// sources are those that have been read, and sourceBytes their size.
	sources     map[string]source
	sourceBytes int
	// asked is the names that the writer has named.
	asked []string
}

// derive makes a version of each name that was defined, and of each whose source has moved.
func (c *Change) derive() error {
	d := deriver{Change: c, deadline: time.Now().Add(deriveFor), onPath: map[string]bool{}}
	if err := d.findStale(); err != nil || len(d.stale) == 0 {
		return err
	}
	d.sources, d.asked = map[string]source{}, c.Asked()
	defer func() {
		for _, s := range d.sources {
			s.value.Clear()
		}
	}()
	d.places = make(map[string]int, len(c.Result.Secrets))
	for i, edited := range c.Result.Secrets {
		d.places[edited.Name] = i
	}
	for _, name := range slices.Sorted(maps.Keys(d.stale)) {
		if err := d.refresh(name); err != nil {
			return err
		}
	}
	return nil
}

func (d *deriver) findStale() (err error) {
	defined := slices.Collect(maps.Keys(d.defined))
	if d.stale, err = vault.AllDependents(d.Tx, slices.Concat(defined, d.retried, d.Moved())); err != nil {
		return err
	}
	for _, name := range slices.Concat(defined, d.retried, d.reinstated) {
		head, _ := vault.Head(d.Tx, name) // not found is version 0
		if _, isDefined := d.defined[name]; isDefined || head.Origin.IsDerived() {
			d.stale[name] = head
		}
	}
	return nil
}

// refresh makes the new version of name, after those of its sources.
func (d *deriver) refresh(name string) (err error) {
	head, isStale := d.stale[name]
	switch {
	case !isStale:
		return nil
	case d.onPath[name]:
		circle := append(d.path[slices.Index(d.path, name):], name)
		return api.CodeInvalid.Errorf("a value cannot be derived from itself: %s", strings.Join(d.Shown(circle...), " from "))
	case time.Now().After(d.deadline):
		return api.CodeInvalid.Errorf("the templates of this change take more than %s together, so nothing was stored", deriveFor)
	}
	recipe, defined := d.defined[name]
	if !defined {
		recipe.author = head.Origin.Author
		if recipe.Recipe, err = d.recipeOf(head); err != nil {
			return err
		}
	}
	d.path, d.onPath[name] = append(d.path, name), true
	for _, source := range recipe.sources {
		if err := d.refresh(source); err != nil {
			return err
		}
	}
	d.path = d.path[:len(d.path)-1]
	delete(d.stale, name)
	return d.addVersion(name, head, recipe, defined)
}

// source is the current version of a name, with its fate and its value.
type source struct {
	vault.Version
	value secret.Value
}

// readSource decrypts each only once, since thousands of values may follow it. dependent is for the error.
func (d *deriver) readSource(name, dependent string) (s source, err error) {
	if s, known := d.sources[name]; known {
		return s, nil
	}
	s.Version, err = vault.Head(d.Tx, name)
	if _, removed := d.edit.Replaced[name]; removed && errors.Is(err, vault.NotFoundError(name)) {
		const remedy = "remove both, or give it a value of its own with `postern set --unlink`"
		return s, api.CodeConflict.Errorf("%s is derived from %s, so nothing was stored: %s", d.Shown(dependent)[0], d.Shown(name)[0], remedy)
	}
	if err != nil {
		return s, err
	}
	if d.sourceBytes += s.Size; d.sourceBytes > api.MaxWeight {
		return s, api.CodeInvalid.Errorf("the sources of these values are too much for one change, so nothing was stored")
	}
	s.Fate = vault.FateOf(d.Tx, name, s.Number)
	s.value, err = d.Keys.Read(d.Tx, s.Version)
	d.sources[name] = s
	return s, err
}

// product is the value of a derived version, and the versions that have gone into it.
type product struct {
	value    secret.Value
	madeFrom []vault.ValueRef
	deniedBy string
	stopped  api.Stop
}

// produce follows a recipe, or else keeps the value from before. The caller clears the value.
func (d *deriver) produce(name string, head vault.Version, recipe definition, defined bool) (p product, err error) {
	sources := secret.Set{}
	for _, sourceName := range recipe.sources {
		s, err := d.readSource(sourceName, name)
		if err != nil {
			return p, err
		}
		if recipe.isNew {
			d.noteRead(s.Version)
		}
		sources[sourceName], p.deniedBy = s.value, cmp.Or(p.deniedBy, s.DeniedBy)
		p.madeFrom = append(p.madeFrom, vault.RefTo(s.Name, s.Number))
	}
	before := *cmp.Or(recipe.original, &head)
	switch d.authors.ask(recipe.author, config.Get, recipe.sources) {
	case access.No:
		return d.keep(before, api.AccessEnded)
	case access.Unknown:
		return d.keep(before, api.AuthorUnknown)
	case access.Yes:
	}
	p.value, err = recipe.follow(sources)
	switch {
	case err != nil:
	case p.value.Len() > wire.MaxValue:
		err = fmt.Errorf("it would have %d bytes, and a value is at most 1 MiB", p.value.Len())
	case p.value.Len() == 0 && head.Size > 0 && !d.AllowsEmpty:
		err = errors.New("it would be empty: pass --allow-empty if that is meant")
	default:
		return p, nil
	}
	p.value.Clear()
	// A template can refuse only a change that its author could have made, and only if it has worked until now.
	isOthers := !defined && !d.authors.may(recipe.author, config.Set, d.asked)
	hasFailed := !recipe.isNew && before.Origin.OrZero().Stopped != ""
	if isOthers || hasFailed {
		return d.keep(before, api.TemplateFails)
	}
	return product{}, api.CodeInvalid.Errorf("%s cannot be derived, so nothing was stored: %w", d.Shown(name)[0], err)
}

func (d *deriver) keep(v vault.Version, why api.Stop) (product, error) {
	value, err := d.Keys.Read(d.Tx, v)
	deniedBy := vault.FateOf(d.Tx, v.Name, v.Number).DeniedBy
	return product{value, []vault.ValueRef{vault.RefTo(v.Name, v.Number)}, deniedBy, why}, err
}

func (d *deriver) addVersion(name string, head vault.Version, recipe definition, defined bool) error {
	p, err := d.produce(name, head, recipe, defined)
	defer p.value.Clear()
	if err != nil {
		return err
	}
	origin := &api.Origin{
		Sources: recipe.sources, Link: recipe.isLink(), Follows: !defined, MovedFrom: recipe.movedFrom,
		Author: recipe.author, Stopped: p.stopped,
	}
	fate := api.Fate{DeniedBy: cmp.Or(p.deniedBy, d.Keys.DenierOf(d.Tx, name, p.value))}
	made, err := d.edit.Add(vault.Version{Name: name, Origin: origin, Fate: fate}, p.value, recipe.template)
	if err == nil {
		err = errors.Join(vault.NoteMadeFrom(d.Tx, vault.RefTo(name, made.Number), p.madeFrom...), d.keepDates(made, p.value, head, recipe))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", d.Shown(name)[0], err)
	}
	if place, noted := d.places[name]; noted { // it was given as it is
		d.Result.Secrets[place] = editedName(made, api.Changed)
	} else {
		d.note(made, effectAfter(head))
	}
	return nil
}

// keepDates gives a new version the age and the expiry of the one that it copies or replaces, if its value is the same.
func (d *deriver) keepDates(made vault.Version, value secret.Value, head vault.Version, recipe definition) error {
	original := *cmp.Or(recipe.original, &head)
	if original.Number == 0 || original.Size != made.Size {
		return nil
	}
	before, err := d.Keys.Read(d.Tx, original)
	defer before.Clear()
	if err != nil || !before.Equal(value) { // one that no longer decrypts differs
		return nil
	}
	return vault.CopyDates(d.Tx, original, made)
}
