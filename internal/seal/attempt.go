package seal

import (
	"crypto/sha256"
	"fmt"

	"postern/internal/secret"
	"postern/internal/wire"
)

func attemptUse(a *wire.Attempt) Use {
	return Use{ForCheck, a.ID, a.Rule, a.Revision, a.Expiry}
}

// destination covers all that decides where a credential goes, and how safely.
func destination(p wire.Probe) []byte {
	digest := sha256.Sum256(wire.Frame([]byte(p.Kind), []byte(p.Address), []byte(p.URL), []byte(p.TLS), []byte(p.CA),
		[]byte(p.ServerName), []byte(p.Database), []byte(p.Auth), []byte(p.Header)))
	return digest[:]
}

// Attempt fills in a's envelope with a credential, bound to a's other fields.
func Attempt(a *wire.Attempt, to wire.SealKey, user, password secret.Value) (err error) {
	plaintext := secret.New(wire.Frame(user.Expose(), password.Expose(), destination(a.Probe)))
	defer plaintext.Clear()
	a.Envelope, err = Seal(to, attemptUse(a), plaintext)
	return err
}

// OpenAttempt undoes Attempt. The caller clears both values.
func (id *Identity) OpenAttempt(a *wire.Attempt) (user, password secret.Value, err error) {
	plaintext, err := id.Open(attemptUse(a), a.Envelope)
	if err != nil {
		return user, password, err
	}
	fields, err := wire.UnframeExactly(plaintext.Expose(), 3)
	if err != nil || string(fields[2]) != string(destination(a.Probe)) {
		plaintext.Clear()
		return user, password, fmt.Errorf("%w for this address", ErrUnopenable)
	}
	return secret.New(fields[0]), secret.New(fields[1]), nil
}
