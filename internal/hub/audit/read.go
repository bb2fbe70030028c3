package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/fastjson"
	"postern/internal/hub/store"
	"postern/internal/names"
	"postern/internal/wire"
)

// Hidden stands for a reason that might name a secret outside a reader's scope.
const Hidden = "the reason concerns secrets that you may not see"

// Filter picks the rows that match all of its fields that are set.
type Filter struct {
	Actor, Node, Prefix string
	Since               time.Time
	// Sees cuts a row down to some secrets, and drops it if none is left.
	Sees func(name string) bool
	// Brief keeps only as many of a row's secrets as Describe names, with those that Prefix picks first.
	Brief bool
}

// Read returns the rows from first to last that f picks.
func Read(tx store.Tx, first, last uint64, f Filter) ([]Entry, error) {
	return appendRows(nil, tx, first, last, f)
}

func appendRows(entries []Entry, tx store.Tx, first, last uint64, f Filter) (_ []Entry, err error) {
	if err := checkKept(tx, max(first, 1)); err != nil {
		return nil, err
	}
	node, prefix := []byte(f.Node), []byte(f.Prefix)
	actor, _ := json.Marshal(f.Actor) // a directory's user may have a backslash
	actor = actor[1 : len(actor)-1]
	cursor := tx.In(store.Audit).Cursor()
	key, stored := cursor.Seek(wire.Integer(first))
	var entry Entry
	for seq := first; seq <= last; seq++ {
		hash, row := split(stored)
		// Decoding is most of the cost, and JSON writes a name as it is.
		mayMatch := bytes.Contains(row, node) && bytes.Contains(row, prefix) && bytes.Contains(row, actor)
		if mayMatch {
			entry = Entry{Seq: seq}
			err = fastjson.Unmarshal(row, &entry.AuditRow)
		}
		if wire.Number(key) != seq || err != nil {
			return nil, damagedRow(seq)
		}
		if mayMatch && f.pick(&entry) {
			copy(entry.Hash[:], hash)
			entries = append(entries, entry)
		}
		key, stored = cursor.Next()
	}
	return entries, nil
}

func damagedRow(seq uint64) error {
	return fmt.Errorf("audit row %d is missing or damaged: run `postern audit verify`", seq)
}

// pick reports whether e matches, and cuts it down to what the reader gets.
func (f Filter) pick(e *Entry) bool {
	if f.Actor != "" && e.Actor != f.Actor || f.Node != "" && e.Node != f.Node || e.Time.Before(f.Since) {
		return false
	}
	if f.Sees != nil {
		all := len(e.Secrets)
		e.Secrets = slices.DeleteFunc(e.Secrets, func(s Secret) bool { return !f.Sees(s.Name) })
		if len(e.Secrets) < all && e.Refused != "" {
			e.Refused = Hidden
		}
	}
	underPrefix := func(s Secret) bool { return names.Under(s.Name, f.Prefix) }
	if (f.Prefix != "" || f.Sees != nil) && !slices.ContainsFunc(e.Secrets, underPrefix) {
		return false
	}
	if f.Brief && f.Prefix != "" {
		e.Secrets = pickedFirst(e.Secrets, f.Prefix)
	}
	if f.Brief && len(e.Secrets) > api.DescribedSecrets {
		e.More = len(e.Secrets) - api.DescribedSecrets
		e.Secrets = slices.Clone(e.Secrets[:api.DescribedSecrets]) // so that the rest can be freed
	}
	return true
}

// pickedFirst orders secrets: the one named prefix, those below it, and then the others.
func pickedFirst(secrets []Secret, prefix string) []Secret {
	var named, below, others []Secret
	for _, s := range secrets {
		switch {
		case s.Name == prefix:
			named = append(named, s)
		case names.Under(s.Name, prefix):
			below = append(below, s)
		default:
			others = append(others, s)
		}
	}
	return slices.Concat(named, below, others)
}
