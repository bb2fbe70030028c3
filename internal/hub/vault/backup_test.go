package vault

import (
	"bytes"
	"encoding/json"
	"testing"

	"postern/internal/secret"
	"postern/internal/wire"
)

func FuzzUnwrapBackup(f *testing.F) {
	const phrase, fileKey = "POSTERN-TEST", "the file's key"
	master := key{secret.New(make([]byte, 32))}
	h := header{ByRecovery: recoveryWrapping(secret.New([]byte(phrase))).encrypt(master.Value, nil)}
	h.Argon2id.Passes, h.Argon2id.Lanes = 1, 1
	wrappings, err := json.Marshal(h)
	if err != nil {
		f.Fatal(err)
	}
	sealed := (&Keys{master: master}).Encrypt(backupLabel, secret.New([]byte(fileKey)), wrappings)
	f.Add(wrappings, sealed)
	f.Add([]byte(`{}`), []byte{})
	f.Fuzz(func(t *testing.T, mutated, ciphertext []byte) {
		var costs header
		if json.Unmarshal(mutated, &costs) == nil && costs.Argon2id.MemoryKiB > 1024 {
			t.Skip("it would only be slow")
		}
		opened, err := UnwrapBackup(wire.Frame(mutated, ciphertext), secret.New([]byte(phrase)))
		if whole := bytes.Equal(mutated, wrappings) && bytes.Equal(ciphertext, sealed); whole && err != nil || err == nil && string(opened) != fileKey {
			t.Errorf("got %q, %v", opened, err)
		}
	})
}
