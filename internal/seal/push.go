package seal

import (
	"errors"
	"maps"
	"slices"

	"postern/internal/names"
	"postern/internal/secret"
	"postern/internal/wire"
)

// ApprovalField is the name under which a push's approval is stored among its values. No secret can have it.
const ApprovalField = ":approval"

func pushUse(p *wire.Push) Use {
	return Use{ForPush, p.ID, p.Target, p.Stamp.Revision, p.Expiry}
}

// Push fills in p's envelope with values, bound to p's other fields.
func Push(p *wire.Push, to wire.SealKey, values secret.Set) (err error) {
	fields := make([][]byte, 0, 2*len(values))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fields = append(fields, []byte(name), values[name].Expose())
	}
	plaintext := secret.New(wire.Frame(fields...))
	defer plaintext.Clear()
	p.Envelope, err = Seal(to, pushUse(p), plaintext)
	return err
}

// OpenPush undoes Push. The caller clears the values.
func (id *Identity) OpenPush(p *wire.Push) (secret.Set, error) {
	plaintext, err := id.Open(pushUse(p), p.Envelope)
	if err != nil {
		return nil, err
	}
	fields, err := wire.Unframe(plaintext.Expose())
	values := make(secret.Set, len(fields)/2)
	for pair := range slices.Chunk(fields, 2) {
		// A name becomes a file name, so even the hub's are checked.
		if len(pair) == 2 && (names.CheckSecret(string(pair[0])) == nil || string(pair[0]) == ApprovalField) {
			values[string(pair[0])] = secret.New(pair[1])
		}
	}
	if err != nil || 2*len(values) != len(fields) {
		plaintext.Clear()
		return nil, errors.New("the envelope does not hold a list of names and values")
	}
	return values, nil
}
