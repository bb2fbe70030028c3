package audit

import "postern/internal/hub/store"

// Note is Append for an act that changes nothing else. Under load it costs half
// the syncs. Whoever reads the log must use db.ViewNotes.
func Note(db *store.DB, row Row) error {
	note, err := row.encodeNow()
	if err != nil {
		return err
	}
	return db.Note(note)
}
