package audit

import "postern/internal/hub/store"

// Note is Append for an act that changes nothing else. Under load it costs half the syncs.
func Note(db *store.DB, row Row) error {
	note, err := row.encodeNow()
	if err != nil {
		return err
	}
	return db.Note(note)
}

// View is a read that sees the row of every Note so far.
func View(db *store.DB, read func(store.Tx) error) error {
	if err := db.Flush(); err != nil {
		return err
	}
	return db.View(read)
}
