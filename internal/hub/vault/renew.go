package vault

import (
	"slices"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/secret"
	"postern/internal/wire"
)

// Renewal is a change of the vault's keys, on its way to the database.
type Renewal struct {
	Old, New *Keys
	// RecoveryKey is set if the master key changes. Then the change must go into a fresh file.
	RecoveryKey secret.Value

	header  header
	custody *Custody
}

// Store writes the change, and encrypts every version anew if the master key changes.
func (r *Renewal) Store(tx store.Tx) error {
	_, err := amendHeader(tx, func(h *header) {
		r.header.Epoch, r.header.Lineage, r.header.Unconfirmed = h.Epoch, h.Lineage, h.Unconfirmed
		*h = r.header
	})
	if err != nil || r.RecoveryKey.Len() == 0 {
		return err
	}
	fingerprinting, err := r.Old.fingerprintKey(tx)
	if err == nil {
		err = r.New.putFingerprintKey(tx, fingerprinting)
	}
	if err != nil {
		return err
	}
	if r.custody != nil { // the other hubs take only the new key from the next commit on
		tx.OnCommit(func() { r.custody.Learn(r.header.Successions) })
	}
	return r.reencrypt(tx, nil)
}

// partBytes bounds the memory of a change of master key. A version counts as a page besides its value.
const partBytes, versionBytes = 16 << 20, 4 << 10

// reencrypt takes the versions from the key first on.
func (r *Renewal) reencrypt(tx store.Tx, first []byte) error {
	versions := tx.In(store.Versions)
	cursor, size := versions.Cursor(), 0
	for key, _ := cursor.Seek(first); key != nil; key, _ = cursor.Next() {
		if size > partBytes {
			next := slices.Clone(key)
			tx.Continue(func(tx store.Tx) error { return r.reencrypt(tx, next) })
			break
		}
		stored := versions.Bucket(key)
		v, err := decodeVersion(stored.Get(aboutField))
		if err != nil {
			return err
		}
		if size += versionBytes + v.Size; v.Removed {
			continue
		}
		value, template, err := r.Old.ReadWhole(tx, v)
		if err == nil {
			err = r.New.putValue(stored, v, value, template)
		}
		size += template.Len()
		value.Clear()
		template.Clear()
		if err != nil {
			return err
		}
	}
	return nil
}

// Rekey is a change of master key: the present passphrase or recovery key, and
// the passphrase from now on. With no new one, Phrase must be the passphrase, and stays.
type Rekey struct{ Phrase, NewPassphrase secret.Value }

// Renew makes new approval and sealing keys, and with rekey a new master key.
// commit must call Store in a transaction. No keys are lent out meanwhile.
func (v *Vault) Renew(rekey *Rekey, commit func(*Renewal) error) error {
	v.opening.Lock()
	defer v.opening.Unlock()
	if err := v.With(func(*Keys) error { return nil }); err != nil {
		return err
	}
	before := v.header.Load()
	r := &Renewal{header: *before, custody: v.custody.Load()}
	var master key
	var err error
	if rekey != nil {
		if master, err = r.newMaster(before, rekey); err != nil {
			return err
		}
	}

	v.inUse.Lock()
	defer v.inUse.Unlock()
	if r.Old = v.keys.Load(); r.Old == nil {
		return ErrLocked
	}
	if rekey == nil {
		master = key{secret.New(slices.Clone(r.Old.master.Expose()))}
	}
	if r.header.HubKeys, err = newHubKeys(master); err != nil {
		return err
	}
	if r.New, err = openKeys(master, r.header.HubKeys); err != nil {
		return err
	}
	r.header.Handovers = append(slices.Clone(before.Handovers), wire.HandOver(r.Old.Approval, r.New.Approval.Public()))
	if rekey != nil {
		r.header.Successions = before.succeeded(r.Old.master, master)
		r.custody.announce(master)
	}
	if err := commit(r); err != nil {
		r.New.clear()
		return err
	}
	v.header.Store(&r.header)
	v.keys.Store(r.New)
	r.custody.follow(r.New)
	r.Old.clear()
	return nil
}

func (r *Renewal) newMaster(before *header, rekey *Rekey) (key, error) {
	old, byRecovery, err := before.unwrap(rekey.Phrase)
	if old.Clear(); err != nil {
		return key{}, err
	}
	passphrase := rekey.NewPassphrase
	if passphrase.Len() == 0 {
		if passphrase = rekey.Phrase; byRecovery {
			return key{}, api.CodeInvalid.Errorf("that is the recovery key: give the passphrase, or set a new one with `postern rotate passphrase`")
		}
	}
	fresh, master, recovery, err := newHeader(passphrase)
	if err == nil {
		r.header, r.RecoveryKey = *fresh, recovery
	}
	return master, err
}

// Handovers lead from every earlier approval key to the present one.
func (v *Vault) Handovers() []wire.Handover { return v.header.Load().Handovers }

// Public returns the approval and sealing keys' public halves, which are zero while the vault is locked.
func (v *Vault) Public() (wire.VerifyKey, wire.SealKey) {
	if keys := v.keys.Load(); keys != nil {
		return keys.approvalPublic, keys.Sealing.Recipient()
	}
	return wire.VerifyKey{}, wire.SealKey{}
}
