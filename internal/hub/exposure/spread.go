package exposure

import (
	"slices"

	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// value is what equal values have in common.
type value struct {
	fingerprint vault.Fingerprint
	// only keeps it apart from the equal values of other names, or of all others if it has no fingerprint.
	only string
}

// spread works out which values some holders know, as one transaction has them.
type spread struct {
	tx           store.Tx
	fingerprints vault.Fingerprinter
	// before and now have the fingerprints of versions by their ids: from the last spread, and from this one.
	before, now map[[16]byte]vault.Fingerprint
	// mayCompare says whether the caller may learn that a secret is equal to another.
	mayCompare func(name string) bool
	// public has the names whose values are no secret.
	public map[string]bool

	values  map[vault.ValueRef]value
	knownTo map[value]set
}

func (s *spread) fingerprint(v vault.Version) vault.Fingerprint {
	fingerprint, known := s.before[v.ID]
	if !known {
		fingerprint = s.fingerprints.OfVersion(v)
	}
	s.now[v.ID] = fingerprint
	return fingerprint
}

func (s *spread) valueWith(name string, fingerprint vault.Fingerprint) value {
	if s.mayCompare(name) {
		return value{fingerprint: fingerprint}
	}
	return value{fingerprint, name}
}

func (s *spread) valueOf(ref vault.ValueRef) value {
	found, known := s.values[ref]
	if known {
		return found
	}
	v, fingerprint, kept := ref.Resolve(s.tx)
	if kept {
		fingerprint = s.fingerprint(v)
	}
	if found = s.valueWith(ref.Name(), fingerprint); fingerprint == (vault.Fingerprint{}) {
		found.only = string(ref)
	}
	s.values[ref] = found
	return found
}

// find fills knownTo. A holder knows what it was given, and all that went into that. A value that is made from
// one of those is exposed too, but its other sources are not.
func (s *spread) find(holders set) error {
	err := eachParcel(s.tx, func(p parcel) error {
		theirs := p.holders.intersect(holders)
		if theirs == nil {
			return nil
		}
		return p.eachRef(func(ref vault.ValueRef) { s.learn(s.valueOf(ref), theirs) })
	})
	if err != nil || len(s.knownTo) == 0 {
		return err
	}
	sourcesOf, madeFrom := map[value][]value{}, map[value][]value{}
	err = vault.EachMadeFrom(s.tx, func(ref vault.ValueRef, sources []vault.ValueRef) {
		made := s.valueOf(ref)
		for _, sourceRef := range sources {
			if source := s.valueOf(sourceRef); source != made {
				sourcesOf[made] = append(sourcesOf[made], source)
				if !s.public[sourceRef.Name()] {
					madeFrom[source] = append(madeFrom[source], made)
				}
			}
		}
	})
	s.passOn(sourcesOf)
	s.passOn(madeFrom)
	return err
}

// learn reports whether any of the holders is new to the value.
func (s *spread) learn(v value, holders set) bool {
	before := s.knownTo[v]
	after := before.union(holders)
	s.knownTo[v] = after
	return !slices.Equal(before, after)
}

// passOn has those who know a value know all that the links lead to.
func (s *spread) passOn(links map[value][]value) {
	var queue []value
	for v := range links {
		if s.knownTo[v] != nil {
			queue = append(queue, v)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, next := range links[queue[0]] {
			if s.learn(next, s.knownTo[queue[0]]) {
				queue = append(queue, next)
			}
		}
	}
}

// holdersOf returns who knows a current version, or for a removal the name's last value.
func (s *spread) holdersOf(v vault.Version) (holders set) {
	if len(s.knownTo) == 0 || s.public[v.Name] {
		return nil
	}
	if !v.Removed {
		return s.knownTo[s.valueWith(v.Name, s.fingerprint(v))]
	}
	for _, ref := range vault.LastValues(s.tx, v.Name) {
		holders = holders.union(s.knownTo[s.valueOf(ref)])
	}
	return holders
}
