package vault

import (
	"bytes"
	"cmp"
	"errors"
	"time"

	"postern/internal/hub/store"
	"postern/internal/secret"
	"postern/internal/wire"
)

// Dates belong to a value, and go wherever it is copied. Most versions have none.
type Dates struct {
	// Since is when the value was first stored, if that was in another version.
	Since time.Time
	// Given is the expiry that someone has set, and Never says that there is none. Either overrules a certificate.
	Given time.Time
	Never bool
	// NotBefore and NotAfter are those of the certificate in the value that expires first.
	NotBefore, NotAfter time.Time
}

// Expiry is zero for none. start is zero unless a certificate gives the date.
func (d Dates) Expiry() (start, expiry time.Time) {
	if d.Never || !d.Given.IsZero() {
		return time.Time{}, d.Given
	}
	return d.NotBefore, d.NotAfter
}

func encodeTime(t time.Time) []byte {
	if t.IsZero() {
		return nil
	}
	return wire.Integer(t.UnixMilli())
}

func decodeTime(field []byte) time.Time {
	if len(field) == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(wire.Number(field))).UTC()
}

func decodeDates(row []byte) Dates {
	if row == nil {
		return Dates{}
	}
	f, err := wire.UnframeExactly(row, 5)
	if err != nil {
		return Dates{}
	}
	return Dates{decodeTime(f[0]), decodeTime(f[1]), len(f[2]) > 0, decodeTime(f[3]), decodeTime(f[4])}
}

// DatesOf returns those of a version.
func DatesOf(tx store.Tx, name string, number uint64) Dates {
	return decodeDates(tx.In(store.Dates).Get(versionKey(name, number)))
}

// AmendDates changes those of a version.
func AmendDates(tx store.Tx, name string, number uint64, change func(*Dates)) error {
	before := DatesOf(tx, name, number)
	d := before
	if change(&d); d == before {
		return nil
	}
	var never []byte
	if d.Never {
		never = []byte{1}
	}
	table := tx.In(store.Dates)
	_, err := table.NextSequence()
	row := wire.Frame(encodeTime(d.Since), encodeTime(d.Given), never, encodeTime(d.NotBefore), encodeTime(d.NotAfter))
	return errors.Join(err, table.Put(versionKey(name, number), row))
}

// DatesRevision counts the changes to any dates.
func DatesRevision(tx store.Tx) uint64 { return tx.In(store.Dates).Sequence() }

// CopyDates gives a version the age and the expiry of another that has the same value.
func CopyDates(tx store.Tx, from, to Version) error {
	original := DatesOf(tx, from.Name, from.Number)
	return AmendDates(tx, to.Name, to.Number, func(d *Dates) {
		d.Given, d.Never = original.Given, original.Never
		if since := cmp.Or(original.Since, from.Time); !since.Equal(to.Time) {
			d.Since = since
		}
	})
}

func noteCertificate(tx store.Tx, v Version, value secret.Value) error {
	found := earliestCertificate(value.Expose())
	if found.NotAfter.IsZero() {
		return nil
	}
	return AmendDates(tx, v.Name, v.Number, func(d *Dates) { d.NotBefore, d.NotAfter = found.NotBefore, found.NotAfter })
}

// certificatesReadRow, in the meta table, says that noteEarlierCertificates has done its work.
const certificatesReadRow = "certificates-read"

// HasReadCertificates is false for a vault of the first release, until it is first unlocked.
func HasReadCertificates(tx store.Tx) bool {
	return tx.In(store.Meta).Get([]byte(certificatesReadRow)) != nil
}

// noteEarlierCertificates reads every version once, in a vault from before the hub looked for certificates.
func (k *Keys) noteEarlierCertificates(tx store.Tx) error {
	const smallestCertificate = 200
	if HasReadCertificates(tx) {
		return nil
	}
	versions := tx.In(store.Versions)
	err := versions.ForEach(func(key, _ []byte) error {
		v, err := Find(tx, splitName(key), wire.Number(key[max(0, len(key)-8):]))
		if err != nil || v.Size < smallestCertificate {
			return nil // a damaged row is reported when it is used, and must not keep the hub locked
		}
		value, _ := k.Read(tx, v)
		defer value.Clear()
		return noteCertificate(tx, v, value)
	})
	return errors.Join(err, tx.PutJSON(store.Meta, certificatesReadRow, true))
}

// splitName returns the name in a version's key.
func splitName(key []byte) string {
	name, _, _ := bytes.Cut(key, []byte{0})
	return string(name)
}

// EachExpiry visits the current versions that have an expiry, by name.
func EachExpiry(tx store.Tx, visit func(name string, d Dates)) error {
	var head Version
	return tx.In(store.Dates).ForEach(func(key, row []byte) error {
		d := decodeDates(row)
		if _, expiry := d.Expiry(); expiry.IsZero() {
			return nil
		}
		if name := splitName(key); name != head.Name {
			head, _ = Head(tx, name) // not found is version 0
			head.Name = name
		}
		if bytes.Equal(key, versionKey(head.Name, head.Number)) {
			visit(head.Name, d)
		}
		return nil
	})
}
