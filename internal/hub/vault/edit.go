package vault

import (
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/names"
	"postern/internal/secret"
	"postern/internal/wire"
)

// Edit is one revision in the making.
type Edit struct {
	tx    store.Tx
	keys  *Keys
	actor string
	// Replaced is, for each name that it has changed, the version from before, or 0 if there was none.
	Replaced map[string]uint64
	// successors counts the versions that it has added to names which had some.
	successors int
	weight     int
}

// NewEdit starts a revision. One that changes nothing leaves no trace. Only Compare and Add need keys.
func NewEdit(tx store.Tx, keys *Keys, actor string) *Edit {
	return &Edit{tx: tx, keys: keys, actor: actor, Replaced: map[string]uint64{}}
}

// Compare returns the current version of name, and whether it holds value.
// For a name that is not set, the version's Number is 0.
func (e *Edit) Compare(name string, value secret.Value) (head Version, equal bool, err error) {
	if err := names.CheckSecret(name); err != nil {
		return head, false, err
	}
	if value.Len() > wire.MaxValue {
		return head, false, api.CodeInvalid.Errorf("%s has %d bytes, and a value is at most 1 MiB", name, value.Len())
	}
	head, err = Head(e.tx, name)
	if errors.Is(err, NotFoundError(name)) {
		return Version{Name: name}, false, nil
	}
	if err != nil || head.Size != value.Len() {
		return head, false, err
	}
	// A value that no longer decrypts differs, so that it can be replaced.
	current, err := e.keys.Read(e.tx, head)
	defer current.Clear()
	return head, err == nil && current.Equal(value), nil
}

// bulk is the size from which an edit fills its pages. bbolt leaves them half
// empty for later inserts, and holds them all in memory until the commit.
const bulk = 1000

// touch notes that name is about to change.
func (e *Edit) touch(name string) (err error) {
	heads := e.tx.In(store.Heads)
	if len(e.Replaced) == 0 {
		_, err = heads.NextSequence()
	}
	if len(e.Replaced) == bulk {
		heads.Fill(0.9)
		e.tx.In(store.Versions).Fill(0.9)
	}
	if _, touched := e.Replaced[name]; !touched {
		before, _ := Head(e.tx, name) // not found is version 0
		e.Replaced[name] = before.Number
	}
	return err
}

// Move makes a stored version of name the current one. Version 0, or a removal, leaves it unset.
func (e *Edit) Move(name string, number uint64) error {
	if err := e.touch(name); err != nil {
		return err
	}
	if number != 0 {
		v, err := Find(e.tx, name, number)
		if err != nil {
			return err
		}
		if !v.Removed {
			return e.tx.In(store.Heads).Put(headKey(name), encodeVersion(v))
		}
	}
	return e.tx.In(store.Heads).Delete(headKey(name))
}

// Remove ends name's history with a removal.
func (e *Edit) Remove(name string) (Version, error) {
	return e.Add(Version{Name: name, Removed: true}, secret.Value{}, secret.Value{})
}

// Add makes a new version current. Of v it takes the name, origin and fate, and the time and author if
// it has them. An Earlier one only joins the history, with its own revision. A derived one has a template.
func (e *Edit) Add(v Version, value, template secret.Value) (Version, error) {
	if err := e.touch(v.Name); err != nil {
		return v, err
	}
	earlier := v.Origin.OrZero().Earlier
	v.Number, v.Size = lastNumber(e.tx, v.Name)+1, value.Len()
	if err := e.charge(v, template); err != nil {
		return v, err
	}
	if !earlier {
		v.Revision = Revision(e.tx)
	}
	if v.Time.IsZero() {
		v.Time, v.Actor = time.Now().UTC().Truncate(time.Millisecond), e.actor
	}
	rand.Read(v.ID[:])

	stored, err := e.tx.In(store.Versions).CreateBucket(versionKey(v.Name, v.Number))
	if err != nil {
		return v, err
	}
	about := encodeVersion(v)
	err = stored.Put(aboutField, about)
	if v.Fate != (api.Fate{}) {
		err = errors.Join(err, AmendFate(e.tx, v.Name, v.Number, func(fate *api.Fate) { *fate = v.Fate }))
	}
	if !v.Removed {
		err = errors.Join(err, e.keys.putValue(stored, v, value, template), noteSources(e.tx, v), noteCertificate(e.tx, v, value))
	}
	switch heads := e.tx.In(store.Heads); {
	case earlier:
	case v.Removed:
		err = errors.Join(err, heads.Delete(headKey(v.Name)))
	default:
		err = errors.Join(err, heads.Put(headKey(v.Name), about))
	}
	return v, err
}

// charge counts a version towards the limits of one change.
func (e *Edit) charge(v Version, template secret.Value) error {
	if v.Number > 1 && v.Origin.OrZero().MovedFrom == "" {
		e.successors++
	}
	e.weight += api.Weight(v.Name, v.Size+template.Len())
	switch {
	case v.Size > wire.MaxValue:
		return api.CodeInvalid.Errorf("it would have %d bytes, and a value is at most 1 MiB", v.Size)
	case e.successors > api.MaxReplaced:
		return api.CodeInvalid.Errorf("one change can replace or remove at most %d secrets, so nothing was stored: split it", api.MaxReplaced)
	case e.weight > api.MaxWeight:
		return api.CodeInvalid.Errorf("these secrets are too much for one change, so nothing was stored: split it")
	}
	return nil
}

// Prune deletes all but the newest keep versions of name, and those that are needed.
func (k *Keys) Prune(tx store.Tx, name string, keep int, needed ...uint64) error {
	last := lastNumber(tx, name)
	if last <= uint64(keep) {
		return nil
	}
	doomed := func(key string) bool {
		number := wire.Number([]byte(key[len(name)+1:]))
		return number <= last-uint64(keep) && !slices.Contains(needed, number)
	}
	var err error
	trace := func(key string) bool {
		if doomed(key) {
			err = errors.Join(err, k.leaveTrace(tx, ValueRef(key)))
		}
		return doomed(key)
	}
	deleted := tx.DeleteWhere(store.Versions, name+"\x00", trace)
	return errors.Join(err, deleted, tx.DeleteWhere(store.Fates, name+"\x00", doomed))
}
