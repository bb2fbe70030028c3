package vault

import (
	"bytes"
	"iter"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// FateOf returns what has been decided against a version. Fates have a table of
// their own, so that taking a large change back rewrites none of its values.
func FateOf(tx store.Tx, name string, number uint64) api.Fate {
	f, err := wire.Unframe(tx.In(store.Fates).Get(versionKey(name, number)))
	if err != nil || len(f) < 3 { // most versions have no row
		return api.Fate{}
	}
	retired := len(f) > 3 && len(f[3]) > 0 // a row from before rotations lacks the field
	return api.Fate{State: api.RolloutPhase(f[0]), TakenBackAt: wire.Number(f[1]), DeniedBy: string(f[2]), Retired: retired}
}

// AmendFate changes a version's fate. Version 0 has none.
func AmendFate(tx store.Tx, name string, number uint64, change func(*api.Fate)) error {
	before := FateOf(tx, name, number)
	fate := before
	change(&fate)
	if number == 0 || fate == before {
		return nil
	}
	var retired []byte
	if fate.Retired {
		retired = []byte{1}
	}
	row := wire.Frame([]byte(fate.State), wire.Integer(fate.TakenBackAt), []byte(fate.DeniedBy), retired)
	return tx.In(store.Fates).Put(versionKey(name, number), row)
}

// fatesOf yields the versions of name that have one, by number.
func fatesOf(tx store.Tx, name string) iter.Seq2[uint64, api.Fate] {
	return func(yield func(uint64, api.Fate) bool) {
		prefix, cursor := []byte(name+"\x00"), tx.In(store.Fates).Cursor()
		for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
			if number := wire.Number(key[len(prefix):]); !yield(number, FateOf(tx, name, number)) {
				return
			}
		}
	}
}

// HasFates reports whether anything has been decided against any version of name.
func HasFates(tx store.Tx, name string) bool {
	for range fatesOf(tx, name) {
		return true
	}
	return false
}
