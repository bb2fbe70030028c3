// Package exposure knows which values each node and each person has had. A [Record] notes
// that in the transaction which lets a value out, and a [Ledger] answers from those notes.
//
// Nothing here is ever forgotten, since a rollback or a copy can make any value present again.
// To keep that small, a list of values is cut into parcels, and each parcel is stored once with the set of all who have had it.
package exposure

import (
	"crypto/sha256"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"postern/internal/hub/lists"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Record gathers who gets which values in one transaction. The zero Record is empty.
type Record struct {
	selections map[wire.Digest]*gift
	gifts      []*gift
}

// gift is values that go to some holders.
type gift struct {
	refs    []vault.ValueRef
	holders []Holder
	// numbered are more holders, who have their numbers already.
	numbered set
	// readOn is the day on which a person is shown them, or 0.
	readOn uint64
}

// Give notes that the holders have the values.
func (r *Record) Give(refs []vault.ValueRef, holders ...Holder) {
	if len(refs) > 0 {
		r.gifts = append(r.gifts, &gift{refs: refs, holders: holders})
	}
}

// GiveSelection costs next to nothing for a selection that another node has been given.
func (r *Record) GiveSelection(s *lists.Selection, holder Holder) {
	g := r.selections[s.Digest]
	if g == nil {
		if r.selections == nil {
			r.selections = map[wire.Digest]*gift{}
		}
		g = &gift{refs: RefsTo(s.Versions)}
		r.selections[s.Digest], r.gifts = g, append(r.gifts, g)
	}
	g.holders = append(g.holders, holder)
}

// RefsTo stands for the versions.
func RefsTo(versions []vault.Version) []vault.ValueRef {
	refs := make([]vault.ValueRef, len(versions))
	for i, v := range versions {
		refs[i] = vault.RefTo(v.Name, v.Number)
	}
	return refs
}

// Store writes only what is news, so a read that is repeated adds nothing to its commit.
func (r *Record) Store(tx store.Tx) error {
	var everyone []Holder
	for _, g := range r.gifts {
		everyone = append(everyone, g.holders...)
	}
	numbers, err := number(tx, everyone)
	if err != nil {
		return err
	}
	news := map[string]*parcelNews{}
	for _, g := range r.gifts {
		theirs := make([]uint64, len(g.holders))
		for i, holder := range g.holders {
			theirs[i] = numbers[holder]
		}
		holders := setOf(theirs...).union(g.numbered)
		for _, refs := range cut(g.refs) {
			key, content := pack(refs)
			if news[key] == nil {
				news[key] = &parcelNews{content: content}
			}
			news[key].holders = append(news[key].holders, holders)
			news[key].readOn = max(news[key].readOn, g.readOn)
		}
	}
	// bbolt splits a page only as it commits, so in any other order this takes quadratic time.
	for _, key := range slices.Sorted(maps.Keys(news)) {
		if err := news[key].store(tx.In(store.Exposures), []byte(key)); err != nil {
			return err
		}
	}
	return nil
}

// The usual and the largest number of values in a parcel.
const usualParcel, largestParcel = 32, 256

// cut ends a parcel where the name says so. Then two lists that differ in one name differ in one parcel.
func cut(refs []vault.ValueRef) (parcels [][]vault.ValueRef) {
	refs = slices.Compact(slices.Sorted(slices.Values(refs)))
	start := 0
	for i, ref := range refs {
		if crc32.ChecksumIEEE([]byte(ref.Name()))%usualParcel == 0 || i+1-start == largestParcel || i+1 == len(refs) {
			parcels, start = append(parcels, refs[start:i+1]), i+1
		}
	}
	return parcels
}

// pack begins the key with a name, so that the parcels of one folder share their pages.
func pack(refs []vault.ValueRef) (key string, content []byte) {
	fields := make([][]byte, len(refs))
	for i, ref := range refs {
		fields[i] = []byte(ref)
	}
	content = wire.Frame(fields...)
	hash := sha256.Sum256(content)
	return refs[0].Name() + "\x00" + string(hash[:16]), content
}

// parcel is a row of the table Exposures.
type parcel struct {
	holders set
	// readOn is the last day on which a person was shown it, or 0.
	readOn  uint64
	content []byte
}

func dayOf(t time.Time) uint64 { return uint64(max(0, t.Unix()) / (24 * 60 * 60)) }

func decodeParcel(row []byte) (p parcel, err error) {
	f, err := wire.UnframeExactly(row, 3)
	if err == nil {
		p.readOn, p.content = wire.Number(f[1]), f[2]
		p.holders, err = decodeSet(f[0])
	}
	if err != nil {
		return p, store.Damaged(store.Exposures, err)
	}
	return p, nil
}

// eachRef visits the values in p.
func (p parcel) eachRef(visit func(vault.ValueRef)) error {
	fields, err := wire.Unframe(p.content)
	if err != nil {
		return store.Damaged(store.Exposures, err)
	}
	for _, field := range fields {
		visit(vault.ValueRef(field))
	}
	return nil
}

func eachParcel(tx store.Tx, visit func(parcel) error) error {
	return tx.In(store.Exposures).ForEach(func(_, row []byte) error {
		p, err := decodeParcel(row)
		if err != nil {
			return err
		}
		return visit(p)
	})
}

// parcelNews is what one transaction adds to a parcel.
type parcelNews struct {
	holders []set
	readOn  uint64
	content []byte
}

func (n *parcelNews) store(table *store.Table, key []byte) (err error) {
	var before parcel
	if row := table.Get(key); row != nil {
		if before, err = decodeParcel(row); err != nil {
			return err
		}
	}
	holders, readOn := before.holders.union(unionOf(n.holders)), max(before.readOn, n.readOn)
	if slices.Equal(holders, before.holders) && readOn == before.readOn {
		return nil
	}
	_, err = table.NextSequence()
	return errors.Join(err, table.Put(key, wire.Frame(holders.encode(), wire.Integer(readOn), n.content)))
}

// unionOf joins by halves, so that many small sets do not take quadratic time.
func unionOf(sets []set) set {
	switch len(sets) {
	case 0:
		return nil
	case 1:
		return sets[0]
	}
	return unionOf(sets[:len(sets)/2]).union(unionOf(sets[len(sets)/2:]))
}
