package store

import (
	"bytes"
	"fmt"
)

// Op is what a Write does.
type Op byte

// The ops.
const (
	Put Op = iota + 1
	Delete
	CreateInner
	DeleteInner
	SetSequence
)

// Write is one step of a commit. Replaying every commit's gives another database the same rows.
type Write struct {
	Bucket Bucket
	// Inner is the key of the inner table that it goes to, or nil.
	Inner      []byte
	Op         Op
	Key, Value []byte
	Count      uint64
}

// Replay makes writes that were recorded.
func (tx Tx) Replay(writes []Write) error {
	for _, w := range writes {
		table := tx.In(w.Bucket)
		if table != nil && w.Inner != nil {
			table = table.Bucket(w.Inner)
		}
		if table == nil {
			return fmt.Errorf("a write goes to a table of %s that this database lacks", w.Bucket)
		}
		if err := table.write(w); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) write(w Write) (err error) {
	switch w.Op {
	case Put:
		err = t.rows.Put(w.Key, w.Value)
	case Delete:
		err = t.rows.Delete(w.Key)
	case CreateInner:
		_, err = t.rows.CreateBucket(w.Key)
	case DeleteInner:
		err = t.rows.DeleteBucket(w.Key)
	case SetSequence:
		err = t.rows.SetSequence(w.Count)
	default:
		err = fmt.Errorf("unknown kind of write %d", w.Op)
	}
	if err == nil && t.writes != nil {
		// The list outlives the transaction, and the slices may point into its pages.
		w.Bucket, w.Inner, w.Key, w.Value = t.bucket, bytes.Clone(t.inner), bytes.Clone(w.Key), bytes.Clone(w.Value)
		*t.writes = append(*t.writes, w)
	}
	return err
}
