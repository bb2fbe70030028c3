// Package approval is the signed permission to write exact values to one
// target on one node. One signature covers a whole change: it is over the root
// of a hash tree, and each target's envelope carries the path from its own leaf.
// Leaves are salted, so nothing outside that envelope helps to guess a value.
package approval

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/crypto/ssh"

	"postern/internal/secret"
	"postern/internal/wire"
)

// Domain is the signature's domain, and the namespace for `ssh-keygen -Y verify`.
const Domain = wire.ApprovalDomain

// Subject is what one leaf approves.
type Subject struct {
	Node wire.NodeID
	// NodeName is what the approver saw, so a hub cannot pass one node off as another.
	NodeName, Target string
	Values           wire.Digest
}

// DigestValues is unsalted, so its result is as secret as the values.
func DigestValues(values secret.Set) wire.Digest {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := sha256.Sum256(values[name].Expose())
		hash.Write(wire.Frame([]byte(name), value[:]))
	}
	return wire.Digest(hash.Sum(nil))
}

func (s Subject) leaf(salt []byte) wire.Digest {
	return sha256.Sum256(wire.Frame([]byte(Domain), salt,
		[]byte(s.Node), []byte(s.NodeName), []byte(s.Target), s.Values[:]))
}

// join hashes two siblings of the tree. It sorts them first, so a path need not say which is on the left.
func join(a, b []byte) wire.Digest {
	if bytes.Compare(a, b) > 0 {
		a, b = b, a
	}
	return sha256.Sum256(wire.Frame(a, b))
}

func statement(root wire.Digest, expiry wire.Millis) []byte {
	return fmt.Appendf(nil, "%s\nroot %s\nexpires %d\n", Domain, root, expiry)
}

// Batch is one approval of one or more subjects. Its seed is secret.
type Batch struct {
	Seed      []byte        `json:"seed"`
	Expiry    wire.Millis   `json:"expiry"`
	Leaves    []wire.Digest `json:"leaves"`
	Signature []byte        `json:"signature"`

	levels [][]wire.Digest
}

// NewBatch makes a batch that has yet to be signed.
func NewBatch(subjects []Subject, expiry wire.Millis) *Batch {
	b := &Batch{Seed: make([]byte, 32), Expiry: expiry}
	rand.Read(b.Seed)
	for i, subject := range subjects {
		b.Leaves = append(b.Leaves, subject.leaf(b.salt(i)))
	}
	return b
}

func (b *Batch) salt(i int) []byte {
	salt := sha256.Sum256(wire.Frame([]byte("postern-approval-salt-v1"), b.Seed, wire.Integer(uint64(i))))
	return salt[:]
}

// Covers reports whether leaf i is for subject.
func (b *Batch) Covers(i int, subject Subject) bool { return b.Leaves[i] == subject.leaf(b.salt(i)) }

// Statement returns the text that is signed. It also builds the tree for Proof, so call it before sharing b.
func (b *Batch) Statement() []byte {
	level := b.Leaves
	b.levels = [][]wire.Digest{level}
	for len(level) > 1 {
		var above []wire.Digest
		for pair := range slices.Chunk(level, 2) {
			parent := pair[0]
			if len(pair) == 2 {
				parent = join(pair[0][:], pair[1][:])
			}
			above = append(above, parent)
		}
		level = above
		b.levels = append(b.levels, level)
	}
	return statement(level[0], b.Expiry)
}

// Proof is what travels in the envelope of leaf i.
func (b *Batch) Proof(i int) secret.Value {
	fields := [][]byte{b.salt(i), wire.Integer(b.Expiry), b.Signature}
	for _, level := range b.levels {
		if i^1 < len(level) {
			fields = append(fields, level[i^1][:])
		}
		i /= 2
	}
	return secret.New(wire.Frame(fields...))
}

// Ticket is a proof, read for one subject. Until Verify has passed, it proves nothing.
type Ticket struct {
	// Leaf identifies the approval of these values for this target.
	Leaf   wire.Digest
	Expiry wire.Millis

	statement, signature []byte
}

// ReadProof works out what must have been signed for proof to cover subject.
func ReadProof(proof secret.Value, subject Subject) (Ticket, error) {
	f, err := wire.Unframe(proof.Expose())
	if err != nil || len(f) < 3 {
		return Ticket{}, errors.New("it has no approval")
	}
	t := Ticket{Leaf: subject.leaf(f[0]), Expiry: wire.Millis(wire.Number(f[1])), signature: f[2]}
	root := t.Leaf
	for _, sibling := range f[3:] {
		root = join(root[:], sibling)
	}
	t.statement = statement(root, t.Expiry)
	return t, nil
}

// Verify checks the signature. If there are approvers, it does not accept the hub's key.
func (t Ticket) Verify(hub wire.VerifyKey, approvers []ssh.PublicKey) error {
	if len(approvers) == 0 {
		if !wire.VerifyApproval(hub, t.statement, t.signature) {
			return errors.New("the approval is not the hub's, or not for these values, this target and this node")
		}
		return nil
	}
	signer, err := VerifySSH(t.statement, t.signature)
	isSigner := func(key ssh.PublicKey) bool { return bytes.Equal(key.Marshal(), signer.Marshal()) }
	if err != nil || !slices.ContainsFunc(approvers, isSigner) {
		return errors.New("the approval is not by one of approvers, or not for these values, this target and this node")
	}
	return nil
}
