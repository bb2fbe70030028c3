package vault

import (
	"errors"
	"maps"
	"time"

	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Lacks reports whether a stamp is of a revision that this vault does not
// have: one that was made after the backup from which it was restored.
func (v *Vault) Lacks(stamp wire.Stamp) bool {
	h := v.header.Load()
	return h != nil && stamp.Epoch != 0 && stamp.Epoch != h.Epoch && stamp.Revision > h.Lineage[stamp.Epoch]
}

// WasRestored reports whether the vault has ever come from a backup.
func (v *Vault) WasRestored() bool {
	h := v.header.Load()
	return h != nil && len(h.Lineage) > 0
}

// Unconfirmed reports whether the vault was restored, and its fleet is yet to be confirmed.
func (v *Vault) Unconfirmed() bool {
	h := v.header.Load()
	return h != nil && h.Unconfirmed
}

// RestoredAt is when the vault was last restored from a backup, or zero.
func (v *Vault) RestoredAt() time.Time {
	if h := v.header.Load(); h != nil && h.Lineage != nil {
		return time.UnixMilli(int64(h.Epoch)).UTC()
	}
	return time.Time{}
}

// BeginEpoch marks the vault in tx as restored. The epoch is the time, so that
// two restores of one backup differ.
func BeginEpoch(tx store.Tx) error {
	_, err := amendHeader(tx, func(h *header) {
		lineage := map[uint64]uint64{h.Epoch: Revision(tx)}
		maps.Copy(lineage, h.Lineage)
		h.Lineage, h.Epoch, h.Unconfirmed = lineage, max(h.Epoch+1, uint64(time.Now().UnixMilli())), true
	})
	return err
}

// Confirm ends Unconfirmed, once tx commits.
func (v *Vault) Confirm(tx store.Tx) error {
	h, err := amendHeader(tx, func(h *header) { h.Unconfirmed = false })
	tx.OnCommit(func() { v.header.Store(h) })
	return err
}

func amendHeader(tx store.Tx, change func(*header)) (*header, error) {
	h := new(header)
	if found, err := tx.GetJSON(store.Meta, headerRow, h); !found {
		return nil, errors.Join(err, ErrUninitialised)
	}
	change(h)
	return h, tx.PutJSON(store.Meta, headerRow, h)
}
