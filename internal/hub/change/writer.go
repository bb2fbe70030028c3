// Package change is the only code that writes secrets. A change is one
// transaction: its versions, its audit row, its rollout and the record of the
// pushes that it causes. On commit the fleet gets it as one delta.
package change

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/config"
	"postern/internal/hub/fleet"
	"postern/internal/hub/holdings"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Stager decides which nodes may have a change.
type Stager interface {
	// Reinstate runs before values are derived, and may put other versions in force.
	Reinstate(*Change) error
	// Stage runs when the change has made its versions, and may move other names with it.
	// It returns the versions of each name that must not be pruned.
	Stage(*Change) (needed func(name string) []uint64, err error)
}

// Writer makes changes. It is safe for concurrent use.
type Writer struct {
	DB     *store.DB
	Vault  *vault.Vault
	Fleet  *fleet.Fleet
	Stager Stager
	Config func() *config.Hub
	// Rights is Config with only the [[access]] rules that are in force.
	Rights func() *config.Hub
	// Guard, if set, sees the vault as each change leaves it, and may refuse.
	Guard func(*Change) error
	// OnChange is told the names whose current versions a committed change has moved. It must not block.
	OnChange func(secrets []string)
}

// Request is a change to be made.
type Request struct {
	Act audit.Act
	// NoRollout sends it to every node at once.
	NoRollout bool
	// Verified says that it is stored only if checks log in with its values.
	Verified bool
	// Purges says that it deletes versions, so it needs a fresh database file.
	Purges bool
	// dryRun says that it is only shown to its writer.
	dryRun bool
	// Rights is nil for a writer with no person behind it.
	Rights Rights
	// Author is the writer as the derived values that it defines record it: see api.Origin.
	Author string
	// From is the node that has sent the values, if one has.
	From wire.NodeID
	// MayTakeOver says why the writer may not take over a rollout of these names.
	// It is nil for a writer with no person behind it, which takes over none.
	MayTakeOver func(secrets []string) error
	// Write makes the versions. Inspect, if set, then sees the vault as the change leaves it, and may refuse.
	// Both may run more than once.
	Write, Inspect func(*Change) error
}

// Make commits a change.
func (w *Writer) Make(request Request) (result api.Edited, err error) {
	commit := w.DB.Update
	if request.Purges {
		commit = w.DB.Rewrite
	}
	err = w.transact(commit, request, func(c *Change) error {
		result = c.hide(c.Result)
		return errors.Join(c.record(), w.assumeRecovered(c), w.publish(c))
	})
	return result, err
}

var errRehearsed = errors.New("the change was only rehearsed")

// Rehearse makes a change exactly as Make would, shows it to look, and stores nothing.
func (w *Writer) Rehearse(request Request, look func(*Change) error) error {
	err := w.transact(w.DB.Update, request, func(c *Change) error { return cmp.Or(look(c), errRehearsed) })
	if errors.Is(err, errRehearsed) {
		return nil
	}
	return err
}

// transact prepares a change in a transaction of commit's, and lets finish end it.
func (w *Writer) transact(commit func(func(store.Tx) error) error, request Request, finish func(*Change) error) error {
	return withAuthors(func(a *authors) error {
		return w.Vault.With(func(keys *vault.Keys) error {
			return commit(func(tx store.Tx) error {
				c, err := w.prepare(tx, keys, request, a)
				if err != nil {
					return err
				}
				return finish(c)
			})
		})
	})
}

// Step commits a rollout's own step, which may move names between versions that are stored.
// It needs no keys, so that a locked hub can halt and abort.
func (w *Writer) Step(actor string, step func(*Change) error) error {
	return w.DB.Update(func(tx store.Tx) error {
		c := newChange(tx, nil, Request{Act: audit.NewAct(actor, "rollout")})
		if err := step(c); err != nil {
			return err
		}
		return errors.Join(w.resolve(c), w.publish(c))
	})
}

func (w *Writer) prepare(tx store.Tx, keys *vault.Keys, request Request, a *authors) (*Change, error) {
	c := newChange(tx, keys, request)
	c.authors = a
	a.follow(w.Rights())
	defer c.clearTemplates()
	for _, step := range []func(*Change) error{request.Write, w.Stager.Reinstate, (*Change).derive, (*Change).describe} {
		err := step(c)
		if len(a.missing) > 0 { // then even its error may be wrong
			return nil, errAuthorsMissing
		}
		if err != nil {
			return nil, err
		}
	}
	needed, err := w.Stager.Stage(c)
	if err == nil && c.NoRollout {
		err = c.need(config.Operate, Changed(c.Result).Names()...)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range c.Moved() {
		head, _ := vault.Head(tx, name) // not found is version 0
		err = errors.Join(err, keys.Prune(tx, name, w.Config().KeepVersions, append(needed(name), head.Number)...))
	}
	// Only now is it certain whether the change makes a revision.
	for _, name := range slices.Sorted(maps.Keys(c.Delta.Purged)) {
		at, failure := w.Vault.Purge(tx, keys, name)
		c.Delta.Purged[name], err = at, errors.Join(err, failure)
	}
	c.Result.Revision = vault.Revision(tx)
	c.Result.Changed = len(c.edit.Replaced) > 0 || c.Purges || c.Result.TakenOver != nil
	for _, step := range []func(*Change) error{w.Guard, (*Change).checkNotRetired, (*Change).noteRemains, w.resolve, request.Inspect} {
		if err == nil && step != nil {
			err = step(c)
		}
	}
	return c, err
}

func (w *Writer) resolve(c *Change) error {
	resolved, err := holdings.Resolve(c.Tx, w.Fleet.Watching(c.Moved()))
	c.Delta.Revision, c.Delta.Selections = resolved.Revision, resolved.Selections
	return err
}

// publish records the pushes that c causes in its own transaction, which saves each a commit.
func (w *Writer) publish(c *Change) error {
	err := holdings.RecordSendings(c.Tx, w.Fleet, w.Fleet.Soon(c.Delta)...)
	moved := c.Moved()
	c.Tx.OnCommit(func() {
		w.Fleet.Apply(c.Delta)
		w.OnChange(moved)
		if c.OnApplied != nil {
			c.OnApplied()
		}
	})
	return err
}
