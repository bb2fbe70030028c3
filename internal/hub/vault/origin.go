package vault

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"postern/internal/hub/store"
	"postern/internal/secret"
	"postern/internal/wire"
)

// The table Origins says which names have ever come from which. It only points to
// where to look: each version's own Origin decides. Its keys are a kind and two names.
const (
	derivedKind = "derived\x00" // a source, and what was derived from it
	movedKind   = "moved\x00"   // a new name, and the old one
	renamedKind = "renamed\x00" // the same, the other way round
	stoppedKind = "stopped\x00" // no name, and one that has not followed its sources
)

var templateField = []byte("template")

// Template decrypts that of a derived version. A link's is empty. The caller clears it.
func (k *Keys) Template(tx store.Tx, v Version) (secret.Value, error) {
	stored := tx.In(store.Versions).Bucket(versionKey(v.Name, v.Number))
	if stored == nil || !v.Origin.IsDerived() {
		return secret.Value{}, nil
	}
	template, err := k.values.decrypt(stored.Get(templateField), recipeBinding(v))
	if err != nil {
		return template, store.Damaged(store.Versions, fmt.Errorf("the template of version %d of %s does not decrypt", v.Number, v.Name))
	}
	return template, nil
}

// recipeBinding covers the sources and the author too, so that nobody without the master key can change either.
func recipeBinding(v Version) []byte {
	fields := [][]byte{[]byte("template"), binding(v)}
	for _, source := range v.Origin.Sources {
		fields = append(fields, []byte(source))
	}
	if v.Origin.Author != "" {
		fields = append(fields, []byte("by "+v.Origin.Author)) // no source has a space
	}
	return wire.Frame(fields...)
}

// putValue encrypts a version's value, and the template of a derived one.
func (k *Keys) putValue(stored *store.Table, v Version, value, template secret.Value) error {
	err := stored.Put(valueField, k.values.encrypt(value, binding(v)))
	if v.Origin.IsDerived() {
		err = errors.Join(err, stored.Put(templateField, k.values.encrypt(template, recipeBinding(v))))
	}
	return err
}

func noteSources(tx store.Tx, v Version) (err error) {
	for _, source := range v.Origin.OrZero().Sources {
		err = errors.Join(err, tx.In(store.Origins).Put([]byte(derivedKind+source+"\x00"+v.Name), nil))
	}
	if v.Origin.OrZero().Stopped != "" {
		err = errors.Join(err, tx.In(store.Origins).Put([]byte(stoppedKind+"\x00"+v.Name), nil))
	}
	return err
}

// Stopped returns the current versions that have not followed their sources, by name.
func Stopped(tx store.Tx) (stopped []Version) {
	eachOrigin(tx, stoppedKind, "", func(name string, _ []byte) {
		head, _ := Head(tx, name) // not found has no origin
		if head.Origin.OrZero().Stopped != "" {
			stopped = append(stopped, head)
		}
	})
	return stopped
}

// NoteMove records that the versions of from, up to its removal with this number, are those of to now.
func NoteMove(tx store.Tx, from, to string, removal uint64) error {
	origins := tx.In(store.Origins)
	return errors.Join(origins.Put([]byte(movedKind+to+"\x00"+from), wire.Integer(removal)), origins.Put([]byte(renamedKind+from+"\x00"+to), nil))
}

func eachOrigin(tx store.Tx, kind, name string, visit func(other string, row []byte)) {
	prefix, cursor := []byte(kind+name+"\x00"), tx.In(store.Origins).Cursor()
	for key, row := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, row = cursor.Next() {
		visit(string(key[len(prefix):]), row)
	}
}

// EverDerived lists the names of which some version may be derived from source.
func EverDerived(tx store.Tx, source string) (derived []string) {
	eachOrigin(tx, derivedKind, source, func(name string, _ []byte) { derived = append(derived, name) })
	return derived
}

// Dependents returns the current versions that are derived directly from source.
func Dependents(tx store.Tx, source string) (dependents []Version, err error) {
	for _, name := range EverDerived(tx, source) {
		head, err := Head(tx, name)
		if err != nil && !errors.Is(err, NotFoundError(name)) {
			return nil, err
		}
		if slices.Contains(head.Origin.OrZero().Sources, source) {
			dependents = append(dependents, head)
		}
	}
	return dependents, nil
}

// AllDependents returns the current versions that are derived from any of the sources, directly or not.
func AllDependents(tx store.Tx, sources []string) (map[string]Version, error) {
	found := map[string]Version{}
	for queue := slices.Clone(sources); len(queue) > 0; queue = queue[1:] {
		dependents, err := Dependents(tx, queue[0])
		if err != nil {
			return nil, err
		}
		for _, head := range dependents {
			if _, known := found[head.Name]; !known {
				found[head.Name], queue = head, append(queue, head.Name)
			}
		}
	}
	return found, nil
}

// FormerNames returns the names that were moved to name, each with the number of its removal.
func FormerNames(tx store.Tx, name string) map[string]uint64 {
	former := map[string]uint64{}
	eachOrigin(tx, movedKind, name, func(from string, removal []byte) { former[from] = wire.Number(removal) })
	return former
}

// LaterNames lists those that name was ever moved to.
func LaterNames(tx store.Tx, name string) (later []string) {
	eachOrigin(tx, renamedKind, name, func(to string, _ []byte) { later = append(later, to) })
	return later
}

// HasOrigins reports whether any value has ever been derived, copied or moved.
func HasOrigins(tx store.Tx) bool {
	key, _ := tx.In(store.Origins).Cursor().First()
	return key != nil
}

// WithLaterNames adds to the names, sorted, those that they were moved to.
func WithLaterNames(tx store.Tx, secrets []string) []string {
	if !HasOrigins(tx) || len(secrets) == 0 {
		return secrets
	}
	found := map[string]bool{}
	for queue := slices.Clone(secrets); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !found[name] {
			found[name] = true
			queue = append(queue, LaterNames(tx, name)...)
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// Erase deletes some versions of name, but never the current one. It reports whether there were any.
func (k *Keys) Erase(tx store.Tx, name string, doomed func(Version) bool) (erased bool, err error) {
	history, err := History(tx, name)
	if err != nil {
		return false, err
	}
	head, _ := Head(tx, name) // not found is version 0
	for i, v := range history {
		if v.Number == head.Number || v.Removed || !doomed(v) {
			continue
		}
		key := versionKey(name, v.Number)
		err = errors.Join(err, k.leaveTrace(tx, ValueRef(key)))
		if erased = true; i == len(history)-1 {
			// It was taken back. Its row stays, so that no later version gets its number.
			stored := tx.In(store.Versions).Bucket(key)
			v.Removed, v.Size, v.Origin = true, 0, nil
			err = errors.Join(err, stored.Delete(valueField), stored.Delete(templateField), stored.Put(aboutField, encodeVersion(v)))
			continue
		}
		err = errors.Join(err, tx.In(store.Versions).DeleteBucket(key), tx.In(store.Fates).Delete(key))
	}
	return erased, err
}

// NamesUnder lists the names at and below prefix that have a history, be they set or not.
func NamesUnder(tx store.Tx, prefix string) (found []string) {
	cursor := tx.In(store.Versions).Cursor()
	starts := [][]byte{[]byte(prefix + "\x00"), []byte(prefix + "/")}
	if prefix == "" {
		starts = [][]byte{{}}
	}
	for _, start := range starts {
		for key, _ := cursor.Seek(start); key != nil && bytes.HasPrefix(key, start); {
			name, _, _ := bytes.Cut(key, []byte{0})
			found = append(found, string(name))
			key, _ = cursor.Seek(slices.Concat(name, []byte{1}))
		}
	}
	return found
}
