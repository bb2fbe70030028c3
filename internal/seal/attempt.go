package seal

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"postern/internal/secret"
	"postern/internal/wire"
)

// Credential is what a check logs in with. Any part may be empty.
type Credential struct {
	User, Password secret.Value
	// Certificate and Key are a TLS client's, in PEM.
	Certificate, Key secret.Value
	// Headers are an HTTP request's, by name.
	Headers secret.Set
}

// Len is the number of bytes in all the parts.
func (c Credential) Len() int {
	size := c.User.Len() + c.Password.Len() + c.Certificate.Len() + c.Key.Len()
	for _, value := range c.Headers {
		size += value.Len()
	}
	return size
}

// Clear overwrites all the parts.
func (c Credential) Clear() {
	for _, part := range []secret.Value{c.User, c.Password, c.Certificate, c.Key} {
		part.Clear()
	}
	c.Headers.Clear()
}

// An attempt's plaintext is a login, which may be followed by a certificate, its key, and headers.
const (
	loginFields       = 3
	certificateFields = loginFields + 2
)

func attemptUse(purpose Purpose, a *wire.Attempt) Use {
	return Use{purpose, a.ID, a.Rule, a.Revision, a.Expiry}
}

// destinationDigest hashes every field that decides where a credential goes, and how safely.
func destinationDigest(p wire.Probe) []byte {
	fields := [][]byte{
		[]byte(p.Kind), []byte(p.Address), []byte(p.URL), []byte(p.TLS), []byte(p.CA),
		[]byte(p.ServerName), []byte(p.Database), []byte(p.Auth), []byte(p.Header),
	}
	for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
		fields = append(fields, []byte(name), []byte(p.Headers[name]))
	}
	digest := sha256.Sum256(wire.Frame(fields...))
	return digest[:]
}

// encode makes a plaintext that holds c, and the digest of what c may be used for.
func (c Credential) encode(boundTo []byte) secret.Value {
	fields := [][]byte{c.User.Expose(), c.Password.Expose(), boundTo}
	if c.Certificate.Len()+c.Key.Len()+len(c.Headers) > 0 {
		fields = append(fields, c.Certificate.Expose(), c.Key.Expose())
	}
	for name, value := range c.Headers {
		fields = append(fields, []byte(name), value.Expose())
	}
	return secret.New(wire.Frame(fields...))
}

// decodeCredential undoes encode. The credential shares plaintext's memory.
func decodeCredential(plaintext, boundTo []byte) (c Credential, ok bool) {
	fields, err := wire.Unframe(plaintext)
	whole := err == nil && len(fields) >= loginFields && (len(fields)-loginFields)%2 == 0
	if !whole || string(fields[2]) != string(boundTo) {
		return Credential{}, false
	}
	c = Credential{User: secret.New(fields[0]), Password: secret.New(fields[1])}
	if len(fields) == loginFields {
		return c, true
	}
	c.Certificate, c.Key, c.Headers = secret.New(fields[3]), secret.New(fields[4]), secret.Set{}
	for pair := range slices.Chunk(fields[certificateFields:], 2) {
		c.Headers[string(pair[0])] = secret.New(pair[1])
	}
	return c, true
}

// Attempt fills in a's envelope with a credential, bound to a's other fields.
func Attempt(a *wire.Attempt, to wire.SealKey, c Credential) (err error) {
	plaintext := c.encode(destinationDigest(a.Probe))
	defer plaintext.Clear()
	a.Envelope, err = Seal(to, attemptUse(ForCheck, a), plaintext)
	return err
}

// OpenAttempt undoes Attempt. The caller clears the credential.
func (id *Identity) OpenAttempt(a *wire.Attempt) (Credential, error) {
	plaintext, err := id.Open(attemptUse(ForCheck, a), a.Envelope)
	if err != nil {
		return Credential{}, err
	}
	c, ok := decodeCredential(plaintext.Expose(), destinationDigest(a.Probe))
	if !ok {
		plaintext.Clear()
		return Credential{}, fmt.Errorf("%w for this address", ErrUnopenable)
	}
	return c, nil
}
