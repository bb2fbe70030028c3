package approval

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"testing"

	"golang.org/x/crypto/ssh"

	"postern/internal/secret"
)

// The workers of a fuzz run are processes of their own, so the key and the seed are fixed.
func fixedSigner(f *testing.F) ssh.Signer {
	signer, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		f.Fatal(err)
	}
	return signer
}

func FuzzReadProof(f *testing.F) {
	signer := fixedSigner(f)
	approvers := []ssh.PublicKey{signer.PublicKey()}
	batch := &Batch{Seed: []byte("seed"), Expiry: 7}
	subjects := []Subject{{Target: "a"}, {Target: "b"}, {Target: "c"}}
	for i, subject := range subjects {
		batch.Leaves = append(batch.Leaves, subject.leaf(batch.salt(i)))
	}
	var err error
	if batch.Signature, err = SignSSH(signer, batch.Statement()); err != nil {
		f.Fatal(err)
	}
	for i := range subjects {
		f.Add(batch.Proof(i).Expose())
	}
	f.Fuzz(func(t *testing.T, proof []byte) {
		for i, subject := range append(subjects, Subject{Target: "never approved"}) {
			ticket, err := ReadProof(secret.New(proof), subject)
			approved := err == nil && ticket.Verify([32]byte{}, approvers) == nil
			if approved && (i == len(subjects) || ticket.Leaf != batch.Leaves[i] || ticket.Expiry != batch.Expiry) {
				t.Errorf("%q is approved until %d", subject.Target, ticket.Expiry)
			}
			if !approved && i < len(subjects) && bytes.Equal(proof, batch.Proof(i).Expose()) {
				t.Errorf("refused the true proof for %q", subject.Target)
			}
		}
	})
}

// The input is inside the armour, where a mutation is more than bad base64.
func FuzzVerifySSH(f *testing.F) {
	signer := fixedSigner(f)
	armored, err := SignSSH(signer, []byte("signed"))
	if err != nil {
		f.Fatal(err)
	}
	block, _ := pem.Decode(armored)
	f.Add(block.Bytes)
	f.Fuzz(func(t *testing.T, blob []byte) {
		armored := pem.EncodeToMemory(&pem.Block{Type: sshArmor, Bytes: blob})
		if key, err := VerifySSH([]byte("never signed"), armored); err == nil && bytes.Equal(key.Marshal(), signer.PublicKey().Marshal()) {
			t.Error("took a signature of another statement")
		}
		if _, err := VerifySSH([]byte("signed"), armored); err != nil && bytes.Equal(blob, block.Bytes) {
			t.Errorf("refused the true signature: %v", err)
		}
	})
}
