package vault

import (
	"crypto/rand"
	"encoding/base32"
	"errors"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/crypto/argon2"

	"postern/internal/api"
	"postern/internal/secret"
	"postern/internal/wire"
)

// header is the vault's one row in the meta table: the master key, wrapped
// once for each way to unlock.
type header struct {
	// Epoch grows when the vault is restored, since revisions then repeat.
	Epoch uint64 `json:"epoch"`
	// Lineage is the last revision that this vault has of each earlier epoch.
	Lineage      map[uint64]uint64 `json:"lineage,omitempty"`
	Unconfirmed  bool              `json:"unconfirmed,omitempty"`
	Argon2id     stretch           `json:"argon2id"`
	ByPassphrase []byte            `json:"by_passphrase"`
	ByRecovery   []byte            `json:"by_recovery_key"`
	HubKeys      []byte            `json:"hub_keys"`
	Handovers    []wire.Handover   `json:"handovers,omitempty"`
	Successions  []Succession      `json:"successions,omitempty"`
}

const headerRow = "vault"

// stretch is the cost of one guess at the passphrase.
type stretch struct {
	Salt      []byte `json:"salt"`
	Passes    uint32 `json:"passes"`
	MemoryKiB uint32 `json:"memory_kib"`
	Lanes     uint8  `json:"lanes"`
}

func (s stretch) key(passphrase secret.Value) key {
	defer debug.FreeOSMemory() // or an idle hub would keep the 64 MiB
	return key{secret.New(argon2.IDKey(passphrase.Expose(), s.Salt, s.Passes, s.MemoryKiB, s.Lanes, keySize))}
}

func random(size int) []byte {
	b := make([]byte, size)
	rand.Read(b)
	return b
}

// newHeader makes a vault's keys. The Argon2id costs are RFC 9106's second choice.
func newHeader(passphrase secret.Value) (h *header, master key, recovery secret.Value, err error) {
	master = key{secret.New(random(keySize))}
	recovery = newRecoveryKey()
	h = &header{Epoch: 1, Argon2id: stretch{Salt: random(16), Passes: 3, MemoryKiB: 64 << 10, Lanes: 4}}
	canonical := Canonical(passphrase)
	defer canonical.Clear()
	byPassphrase, byRecovery := h.Argon2id.key(canonical), recoveryWrapping(recovery)
	defer byPassphrase.Clear()
	defer byRecovery.Clear()
	h.ByPassphrase = byPassphrase.encrypt(master.Value, nil)
	h.ByRecovery = byRecovery.encrypt(master.Value, nil)
	h.HubKeys, err = newHubKeys(master)
	return h, master, recovery, err
}

// ErrWrongPassphrase is a failed unlock.
var ErrWrongPassphrase = api.CodeForbidden.Errorf("that is neither the passphrase nor the recovery key")

// unwrap returns the master key, given the passphrase or the recovery key.
func (h *header) unwrap(phrase secret.Value) (_ key, isRecoveryKey bool, _ error) {
	canonical := Canonical(phrase)
	defer canonical.Clear()
	byRecovery := recoveryWrapping(canonical)
	defer byRecovery.Clear()
	if master, err := byRecovery.decrypt(h.ByRecovery, nil); err == nil {
		return key{master}, true, nil
	}
	// The costs may come from a file, and Argon2id panics on some.
	if s := h.Argon2id; s.Passes < 1 || s.Passes > 64 || s.Lanes < 1 || s.MemoryKiB > 4<<20 {
		return key{}, false, errors.New("the vault's header is damaged")
	}
	byPassphrase := h.Argon2id.key(canonical)
	defer byPassphrase.Clear()
	master, err := byPassphrase.decrypt(h.ByPassphrase, nil)
	if err != nil {
		return key{}, false, explainWrong(canonical)
	}
	return key{master}, false, nil
}

// newRecoveryKey is 200 random bits in groups that can be copied from paper.
func newRecoveryKey() secret.Value {
	text := []byte("POSTERN")
	for group := range slices.Chunk(base32.StdEncoding.AppendEncode(nil, random(25)), 5) {
		text = append(append(text, '-'), group...)
	}
	return secret.New(text)
}

// recoveryWrapping forgives case, spaces and missing dashes.
func recoveryWrapping(recovery secret.Value) key {
	groups := strings.Fields(strings.ReplaceAll(strings.ToUpper(string(recovery.Expose())), "-", " "))
	plain := key{secret.New([]byte(strings.Join(groups, "")))}
	defer plain.Clear()
	return plain.derive("postern-recovery-v1")
}
