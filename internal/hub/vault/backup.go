package vault

import (
	"encoding/json"
	"errors"

	"postern/internal/secret"
	"postern/internal/wire"
)

const backupLabel = "postern-backup-v1"

// WrapForBackup encrypts a backup's key so that the passphrase or the recovery
// key alone opens it, on any machine. The hub needs neither to do so.
func (v *Vault) WrapForBackup(keys *Keys, fileKey []byte) ([]byte, error) {
	h := v.header.Load()
	wrappings, err := json.Marshal(header{Argon2id: h.Argon2id, ByPassphrase: h.ByPassphrase, ByRecovery: h.ByRecovery})
	return wire.Frame(wrappings, keys.Encrypt(backupLabel, secret.New(fileKey), wrappings)), err
}

// UnwrapBackup undoes WrapForBackup.
func UnwrapBackup(wrapped []byte, phrase secret.Value) (fileKey []byte, err error) {
	var h header
	f, err := wire.UnframeExactly(wrapped, 2)
	if err != nil || json.Unmarshal(f[0], &h) != nil {
		return nil, errors.New("the backup's header is damaged")
	}
	master, _, err := h.unwrap(phrase)
	if err != nil {
		return nil, err
	}
	defer master.Clear()
	opened, err := (&Keys{master: master}).Decrypt(backupLabel, f[1], f[0])
	return opened.Expose(), err
}
