package store

import bolt "go.etcd.io/bbolt"

// Table is rows in the order of their keys. A row is a value, or an inner table.
// Its methods are the only way to write to the database, so a list of writes misses none.
type Table struct {
	rows *bolt.Bucket
	// bucket and inner are those of each Write to it.
	bucket Bucket
	inner  []byte
	writes *[]Write
}

// Cursor walks a table. The key is nil past either end, and the value is nil for an inner table.
type Cursor interface {
	First() (key, value []byte)
	Last() (key, value []byte)
	Next() (key, value []byte)
	Prev() (key, value []byte)
	Seek(from []byte) (key, value []byte)
}

// Get returns nil if there is no such row.
func (t *Table) Get(key []byte) []byte { return t.rows.Get(key) }

// Cursor must not be used across a write to the table.
func (t *Table) Cursor() Cursor { return t.rows.Cursor() }

// ForEach visits every row. visit must not write to the table.
func (t *Table) ForEach(visit func(key, value []byte) error) error { return t.rows.ForEach(visit) }

// Sequence is a counter that is stored with the table.
func (t *Table) Sequence() uint64 { return t.rows.Sequence() }

// Stats counts its rows and pages.
func (t *Table) Stats() bolt.BucketStats { return t.rows.Stats() }

// Fill says how full the pages that this transaction splits are left. The default is a half.
func (t *Table) Fill(share float64) { t.rows.FillPercent = share }

// Bucket returns an inner table, or nil. That can have none of its own.
func (t *Table) Bucket(key []byte) *Table {
	if rows := t.rows.Bucket(key); rows != nil {
		return &Table{rows, t.bucket, key, t.writes}
	}
	return nil
}

// Put stores a row. Neither slice may change until the transaction ends.
func (t *Table) Put(key, value []byte) error { return t.write(Write{Op: Put, Key: key, Value: value}) }

// Delete removes a row, if there is one.
func (t *Table) Delete(key []byte) error { return t.write(Write{Op: Delete, Key: key}) }

// CreateBucket makes an inner table.
func (t *Table) CreateBucket(key []byte) (*Table, error) {
	err := t.write(Write{Op: CreateInner, Key: key})
	return t.Bucket(key), err
}

// DeleteBucket removes an inner table.
func (t *Table) DeleteBucket(key []byte) error { return t.write(Write{Op: DeleteInner, Key: key}) }

// SetSequence sets the counter.
func (t *Table) SetSequence(count uint64) error { return t.write(Write{Op: SetSequence, Count: count}) }

// NextSequence raises the counter by one, and returns it.
func (t *Table) NextSequence() (uint64, error) {
	next := t.Sequence() + 1
	return next, t.SetSequence(next)
}
