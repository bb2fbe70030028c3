package vault

import (
	"bytes"
	"errors"

	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Purge deletes every version of name but the removal that it ends with. It
// records when, since nodes that were sent one must still be told to forget it.
func (v *Vault) Purge(tx store.Tx, keys *Keys, name string) (wire.Moment, error) {
	at := wire.Moment{Epoch: v.Epoch(), Revision: Revision(tx)}
	return at, errors.Join(keys.Prune(tx, name, 1), PutDetails(tx, name, Details{}), tx.PutJSON(store.Purges, name, at))
}

// Purges returns when each name was last purged.
func Purges(tx store.Tx) (map[string]wire.Moment, error) {
	purges := map[string]wire.Moment{}
	return purges, store.EachJSON(tx, store.Purges, func(name string, at *wire.Moment) { purges[name] = *at })
}

// RecordEarlierPurges fills the table of purges once, in a vault from before it
// had one. A purged name is one whose history begins with a removal.
func (v *Vault) RecordEarlierPurges(db *store.DB) error {
	recorded := false
	err := db.View(func(tx store.Tx) error {
		recorded = tx.In(store.Purges).Sequence() > 0
		return nil
	})
	if recorded || err != nil {
		return err
	}
	return db.Update(func(tx store.Tx) error {
		versions := tx.In(store.Versions)
		cursor := versions.Cursor()
		for key, _ := cursor.First(); key != nil; {
			name, _, _ := bytes.Cut(key, []byte{0})
			oldest, err := Find(tx, string(name), wire.Number(key[min(len(name)+1, len(key)):]))
			// A damaged row is reported when it is used, and must not keep the hub from starting.
			if err == nil && oldest.Removed {
				if err := tx.PutJSON(store.Purges, oldest.Name, wire.Moment{Epoch: v.Epoch(), Revision: oldest.Revision}); err != nil {
					return err
				}
			}
			key, _ = cursor.Seek([]byte(string(name) + "\x01"))
		}
		return tx.In(store.Purges).SetSequence(1)
	})
}
