package exposure

import (
	"maps"
	"slices"

	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// SourcesKnownTo returns, for each group of machines, the names whose values were
// copied or derived into the very versions that those have had. It needs no keys.
func SourcesKnownTo(tx store.Tx, groups [][]wire.NodeID) ([][]string, error) {
	known := make([][]string, len(groups))
	if !vault.HasOrigins(tx) {
		return known, nil
	}
	holders := make([]set, len(groups))
	for i, ids := range groups {
		for _, id := range ids {
			holders[i] = holders[i].union(setOf(numberOf(tx, Node(id))))
		}
	}
	anyOfThem := unionOf(holders)
	err := eachParcel(tx, func(p parcel) error {
		if p.holders.intersect(anyOfThem) == nil {
			return nil
		}
		sources, err := p.sources(tx)
		for i := range groups {
			if len(sources) > 0 && p.holders.intersect(holders[i]) != nil {
				known[i] = append(known[i], sources...)
			}
		}
		return err
	})
	return known, err
}

// sources names all that has gone into the parcel's values. It leaves out a name that a value has only had before a move.
func (p parcel) sources(tx store.Tx) ([]string, error) {
	var queue []vault.ValueRef
	err := p.eachRef(func(ref vault.ValueRef) { queue = append(queue, ref) })
	found, seen := map[string]bool{}, map[vault.ValueRef]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		made := queue[0]
		if seen[made] {
			continue
		}
		seen[made] = true
		for _, source := range vault.MadeFrom(tx, made) {
			if _, wasMoved := vault.FormerNames(tx, made.Name())[source.Name()]; !wasMoved {
				found[source.Name()] = true
			}
			queue = append(queue, source)
		}
	}
	return slices.Collect(maps.Keys(found)), err
}
