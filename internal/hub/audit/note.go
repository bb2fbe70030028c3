package audit

import (
	"encoding/json"

	"postern/internal/hub/store"
)

// Note is Append for an act that changes nothing else. Under load it costs half the syncs.
func Note(db *store.DB, row Row) error {
	note, err := json.Marshal(row.now())
	if err != nil {
		return err
	}
	return db.Note(note)
}

// Enter adds the row of a Note to the chain.
func Enter(tx store.Tx, note []byte) error {
	var row Row
	if err := json.Unmarshal(note, &row); err != nil {
		return err
	}
	return extend(tx, row)
}

// View is a read that sees the row of every Note so far.
func View(db *store.DB, read func(store.Tx) error) error {
	if err := db.Flush(); err != nil {
		return err
	}
	return db.View(read)
}
