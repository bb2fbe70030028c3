package change

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/exposure"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/secret"
)

// What a change keeps beside its values: who knows them, where they come from, and their details.

// writerAsHolder is who knows the values that the change was given, or empty for the hub itself.
func (c *Change) writerAsHolder() exposure.Holder {
	switch {
	case c.From != "":
		return exposure.Node(c.From)
	case c.Rights != nil:
		return exposure.User(c.Act.Actor)
	}
	return ""
}

// NoteOffered says that the writer has a value for name, though the change does not store it.
func (c *Change) NoteOffered(name string, value secret.Value) error {
	ref, err := c.Keys.RefOf(c.Tx, name, value)
	c.given = append(c.given, ref)
	return err
}

// exposureOf has the writer know these values, and those that it has had copied or derived from.
func (c *Change) exposureOf(given []vault.ValueRef) *exposure.Record {
	r := new(exposure.Record)
	if holder := c.writerAsHolder(); holder != "" {
		r.Give(slices.Concat(given, exposure.RefsIn(slices.Collect(maps.Keys(c.read)))), holder)
	}
	return r
}

// assumeRecovered is for a change that may bring back what a restore has lost. Nodes had those values before the
// hub had them again. It cannot tell them from new ones, so it goes by whether the restore is still being repaired.
func (w *Writer) assumeRecovered(c *Change) error {
	if !w.Vault.WasRestored() || c.Generated || c.writerAsHolder() == "" {
		return nil
	}
	if !w.Vault.Unconfirmed() && !w.Fleet.HasNewerFile(c.Made()) {
		return nil
	}
	var refs []vault.ValueRef
	for _, edited := range c.Result.Secrets {
		if edited.Effect == api.Created || edited.Effect == api.Changed {
			refs = append(refs, vault.RefTo(edited.Name, edited.Version))
		}
	}
	return exposure.RecordRecovered(c.Tx, refs)
}

// guessed is the exposure of a dry run, which tells its writer which of its values are the present ones.
func (c *Change) guessed() *exposure.Record {
	var right []vault.ValueRef
	for _, ref := range c.given {
		if _, changed := c.edit.Replaced[ref.Name()]; !changed {
			right = append(right, ref)
		}
	}
	r := new(exposure.Record)
	if holder := c.writerAsHolder(); holder != "" {
		r.Give(right, holder)
	}
	return r
}

// noteCopy records that a new version has the value of another, and so its age and its expiry.
func (c *Change) noteCopy(from, to vault.Version) error {
	return errors.Join(vault.CopyDates(c.Tx, from, to),
		vault.NoteMadeFrom(c.Tx, vault.RefTo(to.Name, to.Number), vault.RefTo(from.Name, from.Number)))
}

// copyDetails fills in those that name lacks.
func (c *Change) copyDetails(from, name string) error {
	theirs, own := vault.DetailsOf(c.Tx, from), vault.DetailsOf(c.Tx, name)
	return vault.PutDetails(c.Tx, name, vault.Details{Owner: cmp.Or(own.Owner, theirs.Owner), Note: cmp.Or(own.Note, theirs.Note)})
}

// Describe gives name these details, once the change has made its versions.
func (c *Change) Describe(name string, details api.Details) {
	if details != (api.Details{}) {
		c.described, c.details = append(c.described, name), details
	}
}

// describe also notes which new values have lost the expiry that someone gave to the one before.
func (c *Change) describe() (err error) {
	if c.described != nil {
		_, err = Describe(c.Tx, c.Act.Actor, c.described, c.details)
	}
	for i, edited := range c.Result.Secrets {
		if edited.Effect != api.Changed || c.details.Expires != nil && !edited.Origin.OrZero().Follows {
			continue
		}
		if !vault.DatesOf(c.Tx, edited.Name, c.Replaced(edited.Name)).Given.IsZero() {
			_, expiry := vault.DatesOf(c.Tx, edited.Name, edited.Version).Expiry()
			c.Result.Secrets[i].LostExpiry = expiry.IsZero()
		}
	}
	return err
}

// Describe changes the details of secrets that are set, and audits that. It makes no version, and needs no keys.
func Describe(tx store.Tx, actor string, secrets []string, details api.Details) (heads []vault.Version, err error) {
	if err := details.Check(); err != nil {
		return nil, err
	}
	a := audit.NewAct(actor, "describe")
	for _, name := range secrets {
		head, err := vault.Describe(tx, name, details)
		if err != nil {
			return nil, err
		}
		heads, a.Secrets = append(heads, head), append(a.Secrets, audit.Secret{Name: name, Version: head.Number})
	}
	// A purge deletes an owner and a note, so the log must not have them.
	var changed []string
	if details.Expires != nil {
		changed = append(changed, "expires "+cmp.Or(*details.Expires, "cleared"))
	}
	if details.Owner != nil {
		changed = append(changed, "owner")
	}
	if details.Note != nil {
		changed = append(changed, "note")
	}
	a.Detail = strings.Join(changed, ", ")
	return heads, a.Record(tx)
}

// Lineage is what candidate values are made from, so that a node which is sent one is known to have its sources.
type Lineage map[vault.ValueRef][]vault.ValueRef

// Trace adds the value that a rehearsed change gives name, and all that went into it.
func (l Lineage) Trace(c *Change, name string) error {
	head, err := vault.Head(c.Tx, name)
	if err == nil {
		_, err = l.trace(c, vault.RefTo(name, head.Number))
	}
	return err
}

// trace returns what stands for a version once the rehearsal is rolled back.
func (l Lineage) trace(c *Change, ref vault.ValueRef) (vault.ValueRef, error) {
	v, _, kept := ref.Resolve(c.Tx)
	if !kept || v.Revision != c.Result.Revision || len(c.edit.Replaced) == 0 {
		return ref, nil // it outlasts the rehearsal
	}
	value, err := c.Keys.Read(c.Tx, v)
	defer value.Clear()
	if err != nil {
		return "", err
	}
	candidate, err := c.Keys.RefOf(c.Tx, v.Name, value)
	if err != nil || l[candidate] != nil {
		return candidate, err
	}
	var sources []vault.ValueRef
	for _, source := range vault.MadeFrom(c.Tx, ref) {
		if source, err = l.trace(c, source); err != nil {
			return "", err
		}
		sources = append(sources, source)
	}
	if sources != nil {
		l[candidate] = sources
	}
	return candidate, nil
}

// Store must be committed before the candidates go.
func (l Lineage) Store(tx store.Tx) (err error) {
	for candidate, sources := range l {
		err = errors.Join(err, vault.NoteMadeFrom(tx, candidate, sources...))
	}
	return err
}
