package seal

import (
	"crypto/sha256"
	"fmt"

	"postern/internal/secret"
	"postern/internal/wire"
)

// Logins is what every step of a rotation carries.
type Logins struct {
	// Admin changes the passwords. It has no password for peer authentication, and may be empty for commands.
	Admin Credential
	// Old is the check's credential from before the rotation, and New is that with the candidate.
	// Their users differ where a rotation has two.
	Old, New Credential
}

// Clear overwrites all the parts.
func (l Logins) Clear() {
	l.Admin.Clear()
	l.Old.Clear()
	l.New.Clear()
}

// stepDigest hashes what a step does, and where.
func stepDigest(a *wire.Attempt) []byte {
	s := a.Step
	fields := [][]byte{
		destinationDigest(a.Probe), []byte(s.Action), []byte(s.Turn),
		wire.Integer(uint64(s.TimeoutMS)), wire.Integer(s.StartBy), []byte(s.Commands), s.AnswerKey[:],
	}
	for _, address := range s.Addresses {
		fields = append(fields, []byte(address))
	}
	digest := sha256.Sum256(wire.Frame(fields...))
	return digest[:]
}

// Step fills in the envelope of an attempt that has a Step, bound to the attempt's other fields.
func Step(a *wire.Attempt, to wire.SealKey, l Logins) (err error) {
	var parts [][]byte
	for _, c := range []Credential{l.Admin, l.Old, l.New} {
		part := c.encode(stepDigest(a))
		defer part.Clear()
		parts = append(parts, part.Expose())
	}
	plaintext := secret.New(wire.Frame(parts...))
	defer plaintext.Clear()
	a.Envelope, err = Seal(to, attemptUse(ForStep, a), plaintext)
	return err
}

// OpenStep undoes Step. The caller clears the logins.
func (id *Identity) OpenStep(a *wire.Attempt) (Logins, error) {
	plaintext, err := id.Open(attemptUse(ForStep, a), a.Envelope)
	if err != nil {
		return Logins{}, err
	}
	var l Logins
	credentials := []*Credential{&l.Admin, &l.Old, &l.New}
	parts, err := wire.Unframe(plaintext.Expose())
	whole := err == nil && len(parts) == len(credentials)
	for i := 0; whole && i < len(parts); i++ {
		*credentials[i], whole = decodeCredential(parts[i], stepDigest(a))
	}
	if !whole {
		plaintext.Clear()
		return Logins{}, fmt.Errorf("%w for this step", ErrUnopenable)
	}
	return l, nil
}

// Made seals the value that a node's command has made, in answer to the step a.
func Made(a *wire.Attempt, value secret.Value) ([]byte, error) {
	return Seal(a.Step.AnswerKey, attemptUse(ForMadeValue, a), value)
}

// OpenMade undoes Made, with the identity whose key is the step's AnswerKey.
func (id *Identity) OpenMade(a *wire.Attempt, envelope []byte) (secret.Value, error) {
	const overhead = keySize + nonceSize + tagSize
	if size := len(envelope) - overhead; size < 1 || size > wire.MaxMadeValue {
		return secret.Value{}, fmt.Errorf("a value that a command makes must have from 1 to %d bytes", wire.MaxMadeValue)
	}
	return id.Open(attemptUse(ForMadeValue, a), envelope)
}
