package ledger

import (
	"postern/internal/seal"
	"postern/internal/wire"
)

// reseal converts a stored record to the node's present identity, and returns r itself if nothing
// must change. After a key rotation the values are sealed again, so that no target loses
// them. Values that no key opens are dropped, so that the hub sends them again.
func (l *Ledger) reseal(r *Record) (*Record, error) {
	id := l.Identity
	switch {
	case r.Left != nil:
		return r, nil
	case id == nil || r.Node != id.ID:
		// The files are still Postern's, and their stamp tells a restored hub that they are
		// newer than its values. Everything else belonged to another identity.
		return r.with(func(r *Record) {
			r.Values, r.Content, r.Approvals = nil, wire.Digest{}, Approvals{}
			if r.Observed {
				r.Stamp = wire.Stamp{}
			}
		}), nil
	case r.Values == nil || id.Sealing == nil:
		return r, nil
	}
	opened, err := l.openWith(id.Sealing, r.Values)
	rotated := err != nil && id.FormerSealing != nil
	if rotated {
		opened, err = l.openWith(id.FormerSealing, r.Values)
	}
	defer opened.Clear()
	if err != nil {
		return r.with(func(r *Record) { r.Values = nil }), nil
	}
	values := r.Values
	if rotated {
		values = &Values{Push: new(*values.Push), Selectors: values.Selectors}
		if err := seal.Push(values.Push, id.Sealing.Recipient(), opened); err != nil {
			return r, err
		}
	}
	// On a full disk the envelope stays where it is, and the node still starts.
	if stowed, err := l.Stow(values, false); err == nil {
		values = stowed
	}
	if values == r.Values && (r.Origin.Names != nil || len(opened) == 0) {
		return r, nil
	}
	return r.with(func(r *Record) { r.Values, r.Origin = values, OriginOf(values, opened) }), nil
}

// forgetFormerKey deletes the sealing key from before a rotation, once nothing on disk needs it.
func (l *Ledger) forgetFormerKey() error {
	if l.Identity == nil || l.Identity.FormerSealing == nil {
		return nil
	}
	if err := l.save(); err != nil {
		return err
	}
	return l.Identity.ForgetFormerSealing()
}
