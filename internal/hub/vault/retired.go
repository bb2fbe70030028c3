package vault

import (
	"errors"
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/store"
)

// RetireOthers marks the versions of name that differ from the current one as passwords which no longer work.
func (k *Keys) RetireOthers(tx store.Tx, name string) error {
	head, err := Head(tx, name)
	if err != nil {
		return err
	}
	history, err := History(tx, name)
	for _, v := range history {
		if !v.Removed && !v.Retired && !k.HaveSameValue(tx, v, head) {
			err = errors.Join(err, AmendFate(tx, name, v.Number, func(fate *api.Fate) { fate.Retired = true }))
		}
	}
	return err
}

// RetiredTwin returns the number of a retired version that has the name and the value of v, or 0.
func (k *Keys) RetiredTwin(tx store.Tx, v Version) uint64 {
	for number, fate := range fatesOf(tx, v.Name) {
		if !fate.Retired {
			continue
		}
		if earlier, err := Find(tx, v.Name, number); err == nil && k.HaveSameValue(tx, earlier, v) {
			return number
		}
	}
	return 0
}

// HaveSameValue is false if either version is absent, or no longer kept.
func (k *Keys) HaveSameValue(tx store.Tx, a, b Version) bool {
	first, firstErr := k.Read(tx, a)
	defer first.Clear()
	second, secondErr := k.Read(tx, b)
	defer second.Clear()
	return firstErr == nil && secondErr == nil && first.Equal(second)
}

// copiedKind pairs, both ways round, two names that a copy once gave the same value.
const copiedKind = "copied\x00"

// NoteCopy records that a value of one name was copied to another.
func NoteCopy(tx store.Tx, from, to string) error {
	origins := tx.In(store.Origins)
	return errors.Join(origins.Put([]byte(copiedKind+from+"\x00"+to), nil), origins.Put([]byte(copiedKind+to+"\x00"+from), nil))
}

// Family lists the names that a value of the secrets may have reached, by being derived, copied or moved.
func Family(tx store.Tx, secrets []string) []string {
	found := map[string]bool{}
	for queue := slices.Clone(secrets); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !found[name] {
			found[name] = true
			for _, kind := range []string{derivedKind, copiedKind, movedKind, renamedKind} {
				eachOrigin(tx, kind, name, func(other string, _ []byte) { queue = append(queue, other) })
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}
