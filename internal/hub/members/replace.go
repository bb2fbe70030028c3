package members

import (
	"errors"

	"postern/internal/hub/audit"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// A token that replaces a node has a copy of its role. It must not bring back what the node has lost since.

// replacementOf returns the open invite that replaces the node of this name, or nil.
func (m *Members) replacementOf(name string) *registry.Invite {
	if invite := m.Registry.InviteFor(name); invite != nil && invite.Replaces != "" && invite.Open() {
		return invite
	}
	return nil
}

// amendReplacement returns an amended copy of the invite that replaces a node, or nil if there is none.
func (m *Members) amendReplacement(keys *vault.Keys, name string, amend func(*registry.Role) error) (*registry.Invite, error) {
	invite := m.replacementOf(name)
	if invite == nil || !invite.Authentic(keys) { // one that was tampered with must not get a good tag
		return nil, nil
	}
	amended := *invite
	err := amend(&amended.Role)
	amended.Authenticate(keys)
	return &amended, err
}

// cuttingOff is the change that revokes nodes for an operator, and cancels the invites that replace them.
func (m *Members) cuttingOff(a audit.Act, nodes []*registry.Node) registry.Change {
	change := revoking(a, nodes, "")
	for _, node := range nodes {
		if invite := m.replacementOf(node.Name); invite != nil {
			change.Spent = append(change.Spent, invite)
		}
	}
	revocations := change.Record
	cancellations := cancelling(a.Entailing("cancel-invite"), change.Spent, "the node that it replaces is cut off").Record
	switch {
	case revocations == nil:
		change.Record = cancellations
	case cancellations != nil:
		change.Record = func(tx store.Tx) error { return errors.Join(revocations(tx), cancellations(tx)) }
	}
	return change
}
