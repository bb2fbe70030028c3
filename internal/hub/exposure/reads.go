package exposure

import (
	"errors"
	"time"

	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// RefsIn stands for those of a row's secrets that have a version.
func RefsIn(secrets []audit.Secret) (refs []vault.ValueRef) {
	for _, s := range secrets {
		if s.Version != 0 {
			refs = append(refs, vault.RefTo(s.Name, s.Version))
		}
	}
	return refs
}

// RecordRead audits an act that shows the values of its secrets to its actor, and notes that the actor has them.
func RecordRead(tx store.Tx, a audit.Act) error {
	var r Record
	r.giveRead(a.Row, time.Now())
	return errors.Join(a.Record(tx), r.Store(tx))
}

func (r *Record) giveRead(row audit.Row, at time.Time) {
	r.gifts = append(r.gifts, &gift{refs: RefsIn(row.Secrets), holders: []Holder{User(row.Actor)}, readOn: dayOf(at)})
}

// ReadSince returns the names of which a person was shown some version on that day or later.
func ReadSince(tx store.Tx, since time.Time) (map[string]bool, error) {
	read := map[string]bool{}
	return read, eachParcel(tx, func(p parcel) error {
		if p.readOn < dayOf(since) {
			return nil
		}
		return p.eachRef(func(ref vault.ValueRef) { read[ref.Name()] = true })
	})
}
