package vault

import (
	"bytes"
	"slices"

	"postern/internal/hub/store"
)

// Remains lists the names that still have a value of the purged ones in some version, whole or in a derived value.
// It looks at their Family, and at that of what they were links to.
// Values count as equal only between names that mayCompare allows, or along copies:
// more would let a caller test guesses.
func (k *Keys) Remains(tx store.Tx, purged []string, mayCompare func(name string) bool) (holders []string, err error) {
	if !HasOrigins(tx) {
		return nil, nil
	}
	fingerprints, err := k.Fingerprinter(tx)
	defer fingerprints.Clear()
	if err != nil {
		return nil, err
	}
	r := remains{tx: tx, fingerprints: fingerprints, mayCompare: mayCompare, values: map[Fingerprint]bool{}, has: map[ValueRef]bool{}}
	for _, name := range purged {
		prefix, cursor := []byte(name+"\x00"), tx.In(store.Traces).Cursor()
		for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
			r.add(ValueRef(key))
		}
	}
	// The source of a link is not in the link's family.
	related := slices.Clone(purged)
	for ref := range r.has {
		related = append(related, ref.Name())
	}
	for _, name := range Family(tx, related) {
		history, err := History(tx, name)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(history, func(v Version) bool { return !v.Removed && r.isIn(RefTo(name, v.Number)) }) {
			holders = append(holders, name)
		}
	}
	return holders, nil
}

// remains knows the values that a purge has deleted.
type remains struct {
	tx           store.Tx
	fingerprints Fingerprinter
	mayCompare   func(name string) bool

	values map[Fingerprint]bool
	// has says of the versions that were looked at whether they have one of them.
	has map[ValueRef]bool
}

func (r *remains) fingerprint(ref ValueRef) Fingerprint {
	v, left, kept := ref.Resolve(r.tx)
	if kept {
		return r.fingerprints.OfVersion(v)
	}
	return left
}

// add notes a purged value, and the versions that it is a copy of.
func (r *remains) add(ref ValueRef) {
	fingerprint := r.fingerprint(ref)
	if r.has[ref] || fingerprint == (Fingerprint{}) {
		return
	}
	r.has[ref] = true
	if r.mayCompare(ref.Name()) {
		r.values[fingerprint] = true
	}
	for _, source := range MadeFrom(r.tx, ref) {
		if r.fingerprint(source) == fingerprint {
			r.add(source)
		}
	}
}

func (r *remains) isIn(ref ValueRef) bool {
	has, known := r.has[ref]
	if !known {
		r.has[ref] = false // a damaged trace may lead in a circle
		has = r.mayCompare(ref.Name()) && r.values[r.fingerprint(ref)] || slices.ContainsFunc(MadeFrom(r.tx, ref), r.isIn)
		r.has[ref] = has
	}
	return has
}
