package ledger

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"postern/internal/names"
	"postern/internal/secret"
	"postern/internal/wire"
)

// Origin says which secrets something may hold, so that it can be found when one is withdrawn.
type Origin struct {
	Selectors []names.Selector `json:"selectors"`
	Sent      wire.Moment      `json:"sent"`
	// Names is a short hash of each name, since a node can have a million. If
	// two collide, a target only forgets values that it is then sent again.
	Names []byte `json:"names,omitempty"`
}

const nameHashSize = 5

func hashName(name string) uint64 {
	hash := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(hash[:]) >> (64 - 8*nameHashSize)
}

// OriginOf describes values that have been opened.
func OriginOf(v *Values, opened secret.Set) Origin {
	return Origin{v.Selectors, v.Push.Stamp.Moment(), hashNames(opened)}
}

// Narrow returns the origin of one file of a directory target, which has only the named secret.
// For an empty name it returns o.
func (o Origin) Narrow(name string) Origin {
	if name == "" {
		return o
	}
	return Origin{[]names.Selector{names.Selector(name)}, o.Sent, hashNames(secret.Set{name: {}})}
}

// union returns the origin of something that may contain the values of either.
func (o Origin) union(other Origin) Origin {
	selectors := slices.Concat(o.Selectors, other.Selectors)
	slices.Sort(selectors)
	sent := slices.MinFunc([]wire.Moment{o.Sent, other.Sent}, wire.Moment.Compare)
	return Origin{slices.Compact(selectors), sent, slices.Concat(o.Names, other.Names)}
}

func hashNames(values secret.Set) []byte {
	hashes := make([]uint64, 0, len(values))
	for name := range values {
		hashes = append(hashes, hashName(name))
	}
	slices.Sort(hashes)
	packed := make([]byte, 0, len(hashes)*nameHashSize)
	for _, hash := range hashes {
		packed = append(packed, wire.Integer(hash)[8-nameHashSize:]...)
	}
	return packed
}

// withdrawn is a list of withdrawals, indexed for lookups.
type withdrawn struct {
	bySelector map[names.Selector][]wire.Withdrawal
	byHash     map[uint64][]wire.Withdrawal
	// byFolder has, for each wildcard, its own withdrawals and those of the names that it matches.
	byFolder map[names.Selector][]wire.Withdrawal
}

func indexWithdrawals(list []wire.Withdrawal) withdrawn {
	w := withdrawn{
		bySelector: map[names.Selector][]wire.Withdrawal{},
		byHash:     map[uint64][]wire.Withdrawal{},
		byFolder:   map[names.Selector][]wire.Withdrawal{},
	}
	for _, item := range list {
		w.bySelector[item.Selector] = append(w.bySelector[item.Selector], item)
		folder := item.Selector
		if name, wildcard := item.Selector.Split(); !wildcard {
			w.byHash[hashName(name)] = append(w.byHash[hashName(name)], item)
			folder = names.SelectorsOf(name)[1]
		}
		w.byFolder[folder] = append(w.byFolder[folder], item)
	}
	return w
}

func anyReaches(list []wire.Withdrawal, sent wire.Moment) bool {
	return slices.ContainsFunc(list, func(w wire.Withdrawal) bool { return w.Reaches(sent) })
}

// reaches reports whether any of o's values is withdrawn.
func (w withdrawn) reaches(o Origin) bool {
	for _, selector := range o.Selectors {
		if anyReaches(w.bySelector[selector], o.Sent) {
			return true
		}
	}
	for packed := range slices.Chunk(o.Names, nameHashSize) {
		var hash [8]byte
		copy(hash[8-nameHashSize:], packed)
		if anyReaches(w.byHash[binary.BigEndian.Uint64(hash[:])], o.Sent) {
			return true
		}
	}
	return false
}

// reachesSecret reports whether one secret among o's is withdrawn. An empty name stands for any.
func (w withdrawn) reachesSecret(o Origin, name string) bool {
	both := names.SelectorsOf(name)
	return name == "" || anyReaches(w.bySelector[both[0]], o.Sent) || anyReaches(w.bySelector[both[1]], o.Sent)
}
