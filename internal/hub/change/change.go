package change

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/fleet"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/secret"
)

// Change is one revision in the making.
type Change struct {
	Request
	Tx   store.Tx
	Keys *vault.Keys
	// Result is what its caller will be told, and Delta what the fleet will.
	Result api.Edited
	Delta  fleet.Delta
	// OnApplied, if set, runs when the change is committed and the fleet has its delta.
	OnApplied func()

	// AllowsEmpty lets a derived value become empty.
	AllowsEmpty bool
	// Renames says that it gives values other names, and brings no new one.
	Renames bool
	// Generated says that its values were made at random for it, so that nobody can have had them before.
	Generated bool

	edit    *vault.Edit
	authors *authors
	// defined is the names that get their versions last, and reinstated those that a rollout has put in force again.
	defined    map[string]definition
	reinstated []string
	// retried is the stopped values that are derived again, though no source has moved.
	retried []string
	// read is the versions that the caller has had copied or derived from.
	read      map[audit.Secret]bool
	templates []secret.Value
	// given is the values that the writer has supplied or put back.
	given []vault.ValueRef
	// described is the names that get the details.
	described []string
	details   api.Details
}

func newChange(tx store.Tx, keys *vault.Keys, request Request) *Change {
	return &Change{
		Request: request, Tx: tx, Keys: keys, edit: vault.NewEdit(tx, keys, request.Act.Actor),
		defined: map[string]definition{}, read: map[audit.Secret]bool{},
	}
}

func (c *Change) clearTemplates() {
	for _, template := range c.templates {
		template.Clear()
	}
}

// Replaced returns the version that name had before the change moved it, or 0 if it was not set.
func (c *Change) Replaced(name string) uint64 { return c.edit.Replaced[name] }

// Moved lists the names whose current versions the change has moved so far.
func (c *Change) Moved() []string { return slices.Sorted(maps.Keys(c.edit.Replaced)) }

// Move makes a stored version current. Version 0, or a removal, leaves name unset.
func (c *Change) Move(name string, number uint64) error { return c.edit.Move(name, number) }

// Reinstate is Move for a version that a rollout had taken back, before values are derived.
func (c *Change) Reinstate(name string, number uint64) error {
	c.reinstated = append(c.reinstated, name)
	return c.Move(name, number)
}

// Made lists the names of which the change has made a version, sorted.
func (c *Change) Made() (made []string) {
	for _, edited := range c.Result.Secrets {
		if _, moved := c.edit.Replaced[edited.Name]; moved && edited.Effect != api.Unchanged {
			made = append(made, edited.Name)
		}
	}
	slices.Sort(made)
	return made
}

// Asked lists the names that the change alters because its writer has named them.
func (c *Change) Asked() []string {
	asked := slices.Collect(maps.Keys(c.defined))
	for _, edited := range c.Result.Secrets {
		if edited.Effect != api.Unchanged && !edited.Origin.OrZero().Follows {
			asked = append(asked, edited.Name)
		}
	}
	return asked
}

func editedName(v vault.Version, effect api.Effect) api.EditedName {
	return api.EditedName{Name: v.Name, Version: v.Number, Effect: effect, Origin: v.Origin}
}

func (c *Change) note(v vault.Version, effect api.Effect) {
	c.Result.Secrets = append(c.Result.Secrets, editedName(v, effect))
}

func (c *Change) noteRead(v vault.Version) {
	c.read[audit.Secret{Name: v.Name, Version: v.Number}] = true
}

// effectAfter is that of a new version in place of head.
func effectAfter(head vault.Version) api.Effect {
	if head.Number == 0 {
		return api.Created
	}
	return api.Changed
}

// Set stores value, unless name already holds the same bytes. It does not replace a derived value.
func (c *Change) Set(name string, value secret.Value) (api.Effect, error) {
	return c.set(vault.Version{Name: name}, value, false)
}

// Unlink is Set for a name that may be derived, and then is so no longer.
func (c *Change) Unlink(name string, value secret.Value) (api.Effect, error) {
	return c.set(vault.Version{Name: name}, value, true)
}

func (c *Change) set(v vault.Version, value secret.Value, unlinks bool) (api.Effect, error) {
	head, equal, err := c.edit.Compare(v.Name, value)
	switch derived := head.Origin.IsDerived(); {
	case err != nil:
		return "", err
	case equal && (!derived || !unlinks):
		c.note(head, api.Unchanged)
		c.given = append(c.given, vault.RefTo(head.Name, head.Number))
		return api.Unchanged, nil
	case derived && !unlinks:
		return "", api.CodeConflict.Errorf("%s is derived from %s, so nothing was stored: change that, or give it a value of its own with `postern set --unlink`",
			v.Name, names.Summarise(c.Shown(head.Origin.Sources...)))
	}
	v.DeniedBy = cmp.Or(v.DeniedBy, c.Keys.DenierOf(c.Tx, v.Name, value))
	v, err = c.edit.Add(v, value, secret.Value{})
	c.note(v, effectAfter(head))
	c.given = append(c.given, vault.RefTo(v.Name, v.Number))
	if err == nil && equal { // it only stops following its sources
		err = c.noteCopy(head, v)
	}
	return effectAfter(head), err
}

// copyValue stores v's value under name, which then follows nothing. A denial of v goes with it.
func (c *Change) copyValue(name string, v vault.Version) error {
	value, err := c.Keys.Read(c.Tx, v)
	if err != nil {
		return err
	}
	defer value.Clear()
	effect, err := c.set(vault.Version{Name: name, Fate: api.Fate{DeniedBy: vault.FateOf(c.Tx, v.Name, v.Number).DeniedBy}}, value, true)
	if err != nil || effect == api.Unchanged {
		return err
	}
	made, err := vault.Head(c.Tx, name)
	return errors.Join(err, c.noteCopy(v, made))
}

// CheckNotFolder fails for a new name that other secrets lie below.
func (c *Change) CheckNotFolder(name string) error {
	if vault.IsFolder(c.Tx, name) {
		return api.CodeInvalid.Errorf("%s is a folder: name a secret in it, such as %[1]s/PASSWORD", name)
	}
	return nil
}

// KeepIfSet reports whether name is set, and then leaves it unchanged.
func (c *Change) KeepIfSet(name string) bool {
	head, unset := vault.Head(c.Tx, name)
	if unset == nil {
		c.note(head, api.Unchanged)
	}
	return unset == nil
}

// NamesUnder lists the secrets in and below the folders. A purge also gets those that are removed and still have a value.
func (c *Change) NamesUnder(folders []string) (secrets []string, err error) {
	hasValue := func(name string) bool {
		if _, unset := vault.Head(c.Tx, name); unset == nil || !c.Purges {
			return unset == nil
		}
		history, _ := vault.History(c.Tx, name) // the purge says so if it is damaged
		return len(history) != 1
	}
	for _, folder := range folders {
		found := slices.DeleteFunc(vault.NamesUnder(c.Tx, folder), func(name string) bool { return !hasValue(name) })
		if len(found) == 0 {
			return nil, api.CodeNotFound.Wrap(vault.NotFoundError(folder))
		}
		secrets = append(secrets, found...)
	}
	return slices.Compact(slices.Sorted(slices.Values(secrets))), nil
}

// Remove takes a name that is set out of use. Its history stays.
func (c *Change) Remove(name string) error {
	if _, err := vault.Head(c.Tx, name); err != nil {
		return err
	}
	removal, err := c.edit.Remove(name)
	c.note(removal, api.Removed)
	return err
}

// record audits the change, and the versions that it has read for its caller.
func (c *Change) record() error {
	err := errors.Join(c.auditRow().Record(c.Tx), c.exposureOf(c.given).Store(c.Tx))
	if len(c.read) == 0 {
		return err
	}
	byName := func(a, b audit.Secret) int { return cmp.Compare(a.Name, b.Name) }
	row := audit.Row{Actor: c.Act.Actor, Action: c.Act.Action, Secrets: slices.SortedFunc(maps.Keys(c.read), byName)}
	row.Detail = "read for " + revisionDetail(c.Result.Revision)
	return errors.Join(err, audit.Append(c.Tx, row))
}

// auditRow completes the request's. Even a change that changes nothing tells its caller so, which is a read.
func (c *Change) auditRow() audit.Act {
	a, changed := c.Act, len(c.edit.Replaced) > 0
	a.Secrets, a.Detail = nil, "unchanged"
	if changed {
		a.Detail = revisionDetail(c.Result.Revision)
	}
	for _, edited := range slices.Concat(c.Result.Secrets, c.Result.Carried) {
		if !changed || edited.Effect != api.Unchanged {
			a.Secrets = append(a.Secrets, audit.Secret{Name: edited.Name, Version: edited.Version})
		}
	}
	if !changed && c.Purges {
		a.Detail = "its versions are deleted"
	}
	return a
}

const revisionWord = "revision "

func revisionDetail(revision uint64) string { return fmt.Sprint(revisionWord, revision) }
