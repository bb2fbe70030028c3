package vault

import (
	"errors"

	"postern/internal/hub/store"
	"postern/internal/wire"
)

// trace is what says where else a value is. It outlasts the version, since a copy of the value may.
type trace struct {
	// fingerprint is zero while the version is kept.
	fingerprint Fingerprint
	// sources are what it was derived or copied from.
	sources []ValueRef
}

func decodeTrace(row []byte) (t trace) {
	if row == nil {
		return t
	}
	fields, _ := wire.Unframe(row) // a damaged row says nothing
	for i, field := range fields {
		if i == 0 {
			copy(t.fingerprint[:], field)
		} else {
			t.sources = append(t.sources, ValueRef(field))
		}
	}
	return t
}

func amendTrace(tx store.Tx, ref ValueRef, change func(*trace)) error {
	table := tx.In(store.Traces)
	t := decodeTrace(table.Get([]byte(ref)))
	change(&t)
	fields := [][]byte{nil}
	if t.fingerprint != (Fingerprint{}) {
		fields[0] = t.fingerprint[:]
	}
	for _, source := range t.sources {
		fields = append(fields, []byte(source))
	}
	return table.Put([]byte(ref), wire.Frame(fields...))
}

// NoteMadeFrom records the very values that one was derived or copied from.
func NoteMadeFrom(tx store.Tx, made ValueRef, sources ...ValueRef) error {
	return amendTrace(tx, made, func(t *trace) { t.sources = sources })
}

// MadeFrom undoes NoteMadeFrom.
func MadeFrom(tx store.Tx, made ValueRef) []ValueRef {
	return decodeTrace(tx.In(store.Traces).Get([]byte(made))).sources
}

// EachMadeFrom visits all that NoteMadeFrom has recorded.
func EachMadeFrom(tx store.Tx, visit func(made ValueRef, sources []ValueRef)) error {
	return tx.In(store.Traces).ForEach(func(key, row []byte) error {
		if t := decodeTrace(row); t.sources != nil {
			visit(ValueRef(key), t.sources)
		}
		return nil
	})
}

// leaveTrace comes before a version's value is deleted.
func (k *Keys) leaveTrace(tx store.Tx, ref ValueRef) error {
	v, _, kept := ref.Resolve(tx)
	if !kept {
		return nil
	}
	f, err := k.Fingerprinter(tx)
	defer f.Clear()
	if err != nil {
		return err
	}
	return errors.Join(amendTrace(tx, ref, func(t *trace) { t.fingerprint = f.OfVersion(v) }), tx.In(store.Dates).Delete([]byte(ref)))
}
