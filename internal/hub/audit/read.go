package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"postern/internal/hub/store"
	"postern/internal/names"
	"postern/internal/wire"
)

// Hidden stands for a reason that might name a secret outside a reader's scope.
const Hidden = "the reason concerns secrets that you may not see"

// Filter picks the rows that match all of its fields that are set.
type Filter struct {
	Node, Prefix string
	Since        time.Time
	// Sees cuts a row down to some secrets, and drops it if none is left.
	Sees func(name string) bool
	// Brief keeps only as many of a row's secrets as Describe names.
	Brief bool
}

// Read returns the rows from first to last that f picks. Decoding is most of the
// cost, so whatever can be is decided on a row's text.
func Read(tx store.Tx, first, last uint64, f Filter) (entries []Entry, err error) {
	earliest, node, prefix := second(f.Since), []byte(`"node":"`+f.Node+`"`), []byte(nameKey+f.Prefix)
	cursor := tx.In(store.Audit).Cursor()
	key, stored := cursor.Seek(wire.Integer(first))
	for seq := first; seq <= last; seq++ {
		hash, row := split(stored)
		entry := Entry{Seq: seq}
		picked := string(secondOf(row)) >= earliest && (f.Node == "" || bytes.Contains(row, node)) && (f.Prefix == "" || bytes.Contains(row, prefix))
		if picked {
			picked, err = f.decode(row, &entry)
		}
		if wire.Number(key) != seq || err != nil {
			return nil, fmt.Errorf("audit row %d is missing or damaged: run `postern audit verify`", seq)
		}
		if copy(entry.Hash[:], hash); picked {
			entries = append(entries, entry)
		}
		key, stored = cursor.Next()
	}
	return entries, nil
}

// JSON escapes the quotes in a string, so these stand in a row only as keys.
const (
	secretsKey = `,"secrets":[`
	nameKey    = `{"name":"`
)

// decode cuts the list of secrets down first, since one import's may hold the
// whole vault. A name has no bracket, brace or quote.
func (f Filter) decode(row []byte, e *Entry) (picked bool, err error) {
	before, rest, listed := bytes.Cut(row, []byte(secretsKey))
	list, after, _ := bytes.Cut(rest, []byte("]"))
	var kept [][]byte
	picked, partial := f.Prefix == "" && f.Sees == nil, false
	for len(list) > 0 {
		full := f.Brief && len(kept) == described
		if full && picked && f.Sees == nil {
			e.More += bytes.Count(list, []byte("{"))
			break
		}
		item := list[:bytes.IndexByte(list, '}')+1]
		if len(item) == 0 {
			return false, io.ErrUnexpectedEOF
		}
		list = bytes.TrimPrefix(list[len(item):], []byte(","))
		name, _, _ := bytes.Cut(bytes.TrimPrefix(item, []byte(nameKey)), []byte(`"`))
		if f.Sees != nil && !f.Sees(string(name)) {
			partial = true
			continue
		}
		if picked = picked || names.Under(string(name), f.Prefix); full {
			e.More++
		} else {
			kept = append(kept, item)
		}
	}
	if !picked {
		return false, nil
	}
	if listed {
		row = slices.Concat(before, []byte(secretsKey), bytes.Join(kept, []byte(",")), []byte("]"), after)
	}
	if err = json.Unmarshal(row, &e.Row); partial && e.Refused != "" {
		e.Refused = Hidden
	}
	return (f.Node == "" || e.Node == f.Node) && !e.Time.Before(f.Since), err
}
