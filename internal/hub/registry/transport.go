package registry

import (
	"slices"

	"postern/internal/wire"
)

// Transport is the key that signs polls. It makes no node act, so a locked hub has it too.
func (r *Registry) Transport() wire.SigningKey { return r.TransportFor(wire.VerifyKey{}, 0) }

// TransportFor is the key with this public half if it is still kept, and else
// the current one. After refusals it goes round the newer keys too: a restored
// hub may not know that the node has moved on.
func (r *Registry) TransportFor(pinned wire.VerifyKey, refusals int) wire.SigningKey {
	r.mu.RLock()
	defer r.mu.RUnlock()
	age := max(0, slices.IndexFunc(r.transport, func(key wire.SigningKey) bool { return key.Public() == pinned }))
	return r.transport[age-refusals%(age+1)]
}

// RetiringTransports is how many earlier transport keys are kept.
func (r *Registry) RetiringTransports() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.transport) - 1
}

// RotateTransport makes a new transport key, and keeps the old until RetireTransports.
func (r *Registry) RotateTransport() error {
	return r.replaceTransport(func(keys []wire.SigningKey) []wire.SigningKey { return slices.Insert(keys, 0, wire.NewSigningKey()) })
}

// RetireTransports deletes the earlier keys that no node pins.
func (r *Registry) RetireTransports(pinned []wire.VerifyKey) error {
	return r.replaceTransport(func(keys []wire.SigningKey) []wire.SigningKey {
		return append(keys[:1], slices.DeleteFunc(keys[1:], func(key wire.SigningKey) bool { return !slices.Contains(pinned, key.Public()) })...)
	})
}

// replaceTransport writes the keys before any node can be told of them.
func (r *Registry) replaceTransport(change func([]wire.SigningKey) []wire.SigningKey) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	keys := change(slices.Clone(r.transport))
	if len(keys) == len(r.transport) {
		return nil
	}
	if err := r.dir.WriteJSON(File, r.snapshot(keys)); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.transport, r.written = keys, r.generation
	return nil
}
