package vault

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Details belong to a name, whatever its value. They are not encrypted.
type Details struct{ Owner, Note string }

// DetailsOf returns those of a name.
func DetailsOf(tx store.Tx, name string) Details {
	row := tx.In(store.Details).Get([]byte(name))
	if row == nil {
		return Details{}
	}
	f, err := wire.UnframeExactly(row, 2)
	if err != nil {
		return Details{}
	}
	return Details{string(f[0]), string(f[1])}
}

// PutDetails replaces those of a name.
func PutDetails(tx store.Tx, name string, d Details) error {
	switch d {
	case DetailsOf(tx, name):
		return nil
	case Details{}:
		return tx.In(store.Details).Delete([]byte(name))
	}
	return tx.In(store.Details).Put([]byte(name), wire.Frame([]byte(d.Owner), []byte(d.Note)))
}

// Describe applies details, which have been checked, to a name and its current version.
func Describe(tx store.Tx, name string, change api.Details) (head Version, err error) {
	if head, err = Head(tx, name); err != nil {
		return head, err
	}
	d := DetailsOf(tx, name)
	d.Owner, d.Note = *cmp.Or(change.Owner, &d.Owner), *cmp.Or(change.Note, &d.Note)
	if change.Expires != nil {
		given, _ := time.Parse(time.RFC3339, *change.Expires) // the other two words give no time
		err = AmendDates(tx, name, head.Number, func(d *Dates) { d.Given, d.Never = given, *change.Expires == api.Never })
	}
	return head, errors.Join(err, PutDetails(tx, name, d))
}

// Listed adds to a version its dates and its name's details.
func Listed(tx store.Tx, v Version) api.Listed {
	dates, details := DatesOf(tx, v.Name, v.Number), DetailsOf(tx, v.Name)
	_, expiry := dates.Expiry()
	return api.Listed{
		Version: v, Since: cmp.Or(dates.Since, v.Time), Expires: expiry, ByCertificate: !expiry.IsZero() && dates.Given.IsZero(),
		Owner: details.Owner, Note: details.Note,
	}
}

// ListRemoved returns the last version of each name at and below prefix that is no longer set, by name.
func ListRemoved(tx store.Tx, prefix string) (removed []Version, err error) {
	for _, name := range NamesUnder(tx, prefix) {
		if tx.In(store.Heads).Get(headKey(name)) != nil {
			continue
		}
		last, err := Newest(tx, name)
		if err != nil {
			return nil, err
		}
		last.Removed = true // also if its only change was taken back
		removed = append(removed, last)
	}
	return removed, nil
}

// LastValues returns the values that a name which is not set had last: the one that was in force, and those that were taken back.
func LastValues(tx store.Tx, name string) (refs []ValueRef) {
	history, _ := History(tx, name) // a damaged one has been reported by ListRemoved
	for _, v := range slices.Backward(history) {
		if !v.Removed {
			if refs = append(refs, RefTo(name, v.Number)); v.State == "" {
				return refs
			}
		}
	}
	// It is no longer kept, so it is the last that has left a trace.
	prefix, cursor := []byte(name+"\x00"), tx.In(store.Traces).Cursor()
	var last []byte
	for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
		if ValueRef(key).number() != 0 {
			last = key
		}
	}
	if last != nil {
		refs = append(refs, ValueRef(last))
	}
	return refs
}
