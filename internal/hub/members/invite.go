package members

import (
	"cmp"
	"errors"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/registry"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// Invite makes a token for one new node. It voids an earlier one for that name.
func (m *Members) Invite(a audit.Act, request api.InviteRequest) (invited api.Invited, err error) {
	url := m.Config().URL
	var others []string
	switch hubs := m.Hubs(); {
	case request.Adopt:
		url = ""
	case request.HubURL != "":
		if url, err = wire.ParseURL(request.HubURL); err != nil {
			return invited, api.CodeInvalid.Errorf("--hub-url: %w", err)
		}
	case hubs.Several():
		url = cmp.Or(url, hubs.Addresses[0])
		others = slices.DeleteFunc(hubs.Addresses, func(address string) bool { return address == url })
	}
	if request.IfNeeded {
		node, err := m.enrolledAs(request)
		if err != nil {
			return invited, err
		}
		if node != nil {
			return api.Invited{URL: url, Grants: append([]string{}, m.Grants(node.Role)...)}, nil
		}
	}
	if url == "" && !request.Adopt {
		return invited, api.CodeConflict.Errorf("nodes need the hub's address: put url = \"https://HOST:PORT\" in %s and run `postern reload`, or pass --adopt", m.Config().Path)
	}
	m.rotating.Lock()
	defer m.rotating.Unlock()
	err = m.Vault.With(func(keys *vault.Keys) error {
		token := wire.Token{
			Hub: wire.HubPins{URL: url, Certificate: m.Keyring.Pin(), Transport: m.Keyring.Transport().Public(), Approval: keys.Approval.Public()},
			Key: wire.NewSigningKey(), Others: others,
		}
		_, err := m.Registry.Apply(func() (registry.Change, error) {
			invite, err := m.newInvite(keys, request)
			if err != nil {
				return registry.Change{}, err
			}
			invite.ID = wire.InviteID(token.Key.Public())
			invite.Authenticate(keys)
			invited = api.Invited{
				Token: token.Encode(), URL: url, OtherURLs: others, Grants: m.promised(invite), Expires: invite.Expires, Changed: true,
			}
			a.Node, a.Detail = invite.Name, describeRole(invite.Role)
			change := registry.Change{Invite: invite, Record: a.Record}
			if earlier := m.Registry.InviteFor(invite.Name); earlier != nil {
				change.Spent = append(change.Spent, earlier)
			}
			if invite.Uses == 0 {
				invited.Places = m.places()[invite.Name]
			}
			return change, nil
		})
		return err
	})
	return invited, err
}

// enrolledAs returns the node that makes an invite needless, or nil.
func (m *Members) enrolledAs(request api.InviteRequest) (*registry.Node, error) {
	if request.Replace || request.Count != 0 {
		return nil, api.CodeInvalid.Errorf("--if-needed is for one new node, so it goes with neither --replace nor --count")
	}
	node := m.Registry.Named(request.Name)
	// Otherwise the next run of a playbook would undo every revocation.
	if node != nil && !node.Active() {
		return nil, api.CodeConflict.Errorf("node %q was revoked: to let it in again, invite it without --if-needed", node.Name)
	}
	return node, nil
}

func (m *Members) newInvite(keys *vault.Keys, request api.InviteRequest) (*registry.Invite, error) {
	if err := names.CheckShort(request.Name); err != nil {
		return nil, api.CodeInvalid.Errorf("node name %w", err)
	}
	if request.Life <= 0 {
		return nil, api.CodeInvalid.Errorf("an invite must last longer than zero: give --ttl, such as 15m")
	}
	if request.Ephemeral != 0 && request.Ephemeral < leastSilence {
		return nil, api.CodeInvalid.Errorf("--ephemeral must be at least 1m, since a running node reports only every 30s")
	}
	invite := &registry.Invite{Role: registry.Role{Name: request.Name}, Uses: request.Count, Expires: audit.Now().Add(request.Life)}
	switch old := m.Registry.Named(request.Name); {
	case request.Count < 0 || request.Count > 0 && request.Replace:
		return nil, api.CodeInvalid.Errorf("--count must be above zero, and does not go with --replace")
	case request.Count > 0:
	case request.Replace && old == nil:
		return nil, api.CodeNotFound.Errorf("there is no node %q to replace", request.Name)
	case request.Replace:
		// A record that was tampered with passes nothing on.
		if invite.Replaces = old.ID; old.Verify(keys) == nil {
			invite.Role = old.Role
		}
	case old != nil && old.Active():
		return nil, api.CodeConflict.Errorf("the name %q is taken: pass --replace to give it to a new machine", request.Name)
	}
	invite.Ephemeral = cmp.Or(request.Ephemeral, invite.Ephemeral)
	invite.RequireApproval = invite.RequireApproval || request.RequireApproval
	return invite, errors.Join(AmendGrants(&invite.Role, request.Grants, false), AmendLabels(&invite.Role, request.Labels, false))
}
