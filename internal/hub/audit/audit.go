// Package audit is the hash-chained record of what was done with secrets. A row
// is written in the transaction of its act, so a failed write blocks the act.
package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Row is one act. It has no field for a value.
type Row struct {
	Time    time.Time `json:"time"`
	Actor   string    `json:"actor"`
	Action  string    `json:"action"`
	Node    string    `json:"node,omitempty"`
	Target  string    `json:"target,omitempty"`
	Secrets []Secret  `json:"secrets,omitempty"`
	Detail  string    `json:"detail,omitempty"`
	// Refused is why the act did not happen.
	Refused string `json:"refused,omitempty"`
}

// Secret is a name, and the version that the act concerned, if one.
type Secret struct {
	Name    string `json:"name"`
	Version uint64 `json:"version,omitempty"`
}

// Entry is a Row in its place in the chain.
type Entry struct {
	Seq uint64 `json:"seq"`
	Row
	Hash wire.Digest `json:"hash"`
}

// A stored row is its hash, then its JSON.
func link(previous []byte, seq uint64, row []byte) wire.Digest {
	return sha256.Sum256(wire.Frame([]byte("postern-audit-v1"), previous, wire.Integer(seq), row))
}

func split(stored []byte) (hash, row []byte) {
	cut := min(len(stored), sha256.Size)
	return stored[:cut], stored[cut:]
}

// Append adds row to the chain, with the present time.
func Append(tx store.Tx, row Row) error {
	row.Time = time.Now().UTC().Truncate(time.Millisecond)
	encoded, err := json.Marshal(row)
	if err != nil {
		return err
	}
	chain := tx.In(store.Audit)
	chain.FillPercent = 1 // rows are only ever added at the end
	previous, _ := split(chain.Get(wire.Integer(chain.Sequence())))
	seq, err := chain.NextSequence()
	if err != nil {
		return err
	}
	hash := link(previous, seq, encoded)
	return chain.Put(wire.Integer(seq), append(hash[:], encoded...))
}

// Last is the newest row's number. Rows count from 1.
func Last(tx store.Tx) uint64 { return tx.In(store.Audit).Sequence() }

// Sieve passes over rows undecoded, which is most of the cost of a search. It
// lets through every row that can match, and some that do not.
type Sieve struct {
	// Words must all stand in a row.
	Words []string
	Since time.Time
}

// Read returns the rows from first to last that pass the sieve.
func Read(tx store.Tx, first, last uint64, sieve Sieve) (entries []Entry, err error) {
	// A row starts with its time in UTC, so its seconds sort as text.
	earliest := []byte(`{"time":"` + sieve.Since.UTC().Format("2006-01-02T15:04:05"))
	cursor := tx.In(store.Audit).Cursor()
	key, stored := cursor.Seek(wire.Integer(first))
	for seq := first; seq <= last; seq++ {
		hash, row := split(stored)
		wanted := bytes.Compare(row, earliest) >= 0 && !slices.ContainsFunc(sieve.Words, func(word string) bool { return !bytes.Contains(row, []byte(word)) })
		entry := Entry{Seq: seq}
		if wire.Number(key) != seq || wanted && json.Unmarshal(row, &entry.Row) != nil {
			return nil, fmt.Errorf("audit row %d is missing or damaged: run `postern audit verify`", seq)
		}
		if copy(entry.Hash[:], hash); wanted {
			entries = append(entries, entry)
		}
		key, stored = cursor.Next()
	}
	return entries, nil
}

// Head is the end of a whole chain.
type Head struct {
	Rows uint64      `json:"rows"`
	Hash wire.Digest `json:"hash"`
}

// Verify checks every link. Whoever can write the database can also rewrite
// the chain, so an earlier head that was kept elsewhere can be required too.
func Verify(tx store.Tx, earlier wire.Digest) (Head, error) {
	var head Head
	var previous []byte
	found := earlier == wire.Digest{}
	err := tx.In(store.Audit).ForEach(func(key, stored []byte) error {
		head.Rows++
		if wire.Number(key) != head.Rows {
			return fmt.Errorf("the audit chain is broken: row %d is missing", head.Rows)
		}
		hash, row := split(stored)
		if head.Hash = link(previous, head.Rows, row); string(hash) != string(head.Hash[:]) {
			return fmt.Errorf("the audit chain is broken: row %d was changed", head.Rows)
		}
		previous, found = hash, found || head.Hash == earlier
		return nil
	})
	switch {
	case err != nil:
		return head, err
	case head.Rows != Last(tx):
		return head, fmt.Errorf("the audit chain is broken: the rows after %d are missing", head.Rows)
	case !found:
		return head, errors.New("the audit chain does not hold that earlier head: it was rewritten or cut")
	}
	return head, nil
}
