// Package audit is the hash-chained record of what was done with secrets. A row
// is written in the transaction of its act, so a failed write blocks the act.
package audit

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"postern/internal/api"
	"postern/internal/auditfile"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// The log stores what the admin API shows.
type (
	// Row is one act.
	Row = api.AuditRow
	// Secret is a name in a Row.
	Secret = api.AuditSecret
	// Entry is a Row in its place in the chain.
	Entry = api.AuditEntry
	// Head is the end of a whole chain.
	Head = api.AuditHead
)

// A stored row is its hash, then its JSON.
func split(stored []byte) (hash, row []byte) {
	cut := min(len(stored), sha256.Size)
	return stored[:cut], stored[cut:]
}

// Append adds row to the chain, with the present time.
func Append(tx store.Tx, row Row) error {
	row.Time = Now()
	return enter(tx, row)
}

func enter(tx store.Tx, row Row) error {
	chain := tx.In(store.Audit)
	chain.Fill(1) // rows are only ever added at the end
	var previous wire.Digest
	copy(previous[:], chain.Get(wire.Integer(chain.Sequence())))
	seq, err := chain.NextSequence()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(struct {
		Row
		milestone
	}{row, milestoneFor(tx, seq)})
	if err != nil {
		return err
	}
	hash := auditfile.RowHash(previous, seq, encoded)
	return chain.Put(wire.Integer(seq), append(hash[:], encoded...))
}

// Last is the newest row's number. Rows count from 1.
func Last(tx store.Tx) uint64 { return tx.In(store.Audit).Sequence() }

// Verify checks every link after the cut. Whoever can write the database can also
// rewrite the chain, so an earlier head that was kept elsewhere can be required too.
func Verify(tx store.Tx, earlier wire.Digest) (Head, error) {
	cut, err := CutOf(tx)
	if err != nil {
		return Head{}, err
	}
	head := Head{Rows: cut.Seq, Hash: cut.Hash, Archived: cut.Seq}
	found := earlier == wire.Digest{} || earlier == cut.Hash
	cursor := tx.In(store.Audit).Cursor()
	for key, stored := cursor.Seek(wire.Integer(cut.Seq + 1)); key != nil; key, stored = cursor.Next() {
		head.Rows++
		if wire.Number(key) != head.Rows {
			return head, fmt.Errorf("the audit chain is broken: row %d is missing", head.Rows)
		}
		hash, row := split(stored)
		head.Hash = auditfile.RowHash(head.Hash, head.Rows, row)
		if string(hash) != string(head.Hash[:]) {
			return head, fmt.Errorf("the audit chain is broken: row %d was changed", head.Rows)
		}
		found = found || head.Hash == earlier
	}
	switch {
	case head.Rows != Last(tx):
		return head, fmt.Errorf("the audit chain is broken: the rows after %d are missing", head.Rows)
	case found:
		return head, nil
	case cut.Seq > 0:
		return head, api.CodeNotFound.Errorf("the audit chain does not hold that earlier head after row %d: "+
			"name the archives of the rows up to there too; if they lack it, the chain was rewritten or cut", cut.Seq)
	}
	return head, api.CodeNotFound.Errorf("the audit chain does not hold that earlier head: it was rewritten or cut")
}
