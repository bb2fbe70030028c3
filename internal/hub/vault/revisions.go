package vault

import (
	"bytes"
	"maps"
	"math"
	"slices"

	"postern/internal/hub/store"
	"postern/internal/wire"
)

// LatestChanges returns the versions that each of the last count revisions has made, the newest revision first.
// It looks only at names that are visible, and below the revision before, unless that is 0.
func LatestChanges(tx store.Tx, before uint64, count int, visible func(name string) bool) ([][]Version, error) {
	if before == 0 {
		before = math.MaxUint64
	}
	made := map[uint64][]Version{}
	var tooOld uint64
	cursor := tx.In(store.Versions).Cursor()
	for key, _ := cursor.Last(); key != nil; key, _ = cursor.Prev() {
		name, number, _ := bytes.Cut(key, []byte{0})
		v, err := Find(tx, string(name), wire.Number(number))
		if err != nil {
			return nil, err
		}
		switch {
		case v.Origin.OrZero().Earlier: // a move has brought it, and it is listed under its old name
		case v.Revision <= tooOld || !visible(v.Name):
			cursor.Seek(key[:len(name)+1]) // the name's other versions are older still
		case v.Revision < before:
			v.Fate = FateOf(tx, v.Name, v.Number)
			made[v.Revision] = append(made[v.Revision], v)
		}
		if len(made) > count {
			tooOld = slices.Min(slices.Collect(maps.Keys(made)))
			delete(made, tooOld)
		}
	}
	var changes [][]Version
	for _, revision := range slices.Backward(slices.Sorted(maps.Keys(made))) {
		slices.Reverse(made[revision])
		changes = append(changes, made[revision])
	}
	return changes, nil
}
