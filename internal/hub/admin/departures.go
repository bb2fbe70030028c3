package admin

import (
	"context"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/audit"
	"postern/internal/hub/members"
	"postern/internal/names"
)

// Revoke cuts one node off at once, locked or not, and lists what it was ever sent.
func (ad *Admin) Revoke(caller Caller, name string) (api.Departed, error) {
	if err := names.CheckShort(name); err != nil { // so that it is no label
		return api.Departed{}, api.CodeInvalid.Errorf("node name %w", err)
	}
	revoked, err := ad.RevokeNodes(caller, api.NodesRequest{Nodes: []string{name}})
	if err != nil {
		return api.Departed{}, err
	}
	return revoked[0], nil
}

// RevokeNodes is Revoke for several names, or for labels.
func (ad *Admin) RevokeNodes(caller Caller, request api.NodesRequest) ([]api.Departed, error) {
	return ad.dismiss(caller, "revoke", func(a audit.Act) ([]members.Departure, error) {
		return ad.Members.Revoke(a, request)
	})
}

// RemoveNodes revokes nodes, and keeps nothing of them but their audit rows, and which values they have had.
func (ad *Admin) RemoveNodes(ctx context.Context, caller Caller, request api.NodesRequest) ([]api.Departed, error) {
	return ad.dismiss(caller, "rm-node", func(a audit.Act) ([]members.Departure, error) {
		return ad.Members.Remove(ctx, a, request)
	})
}

func (ad *Admin) dismiss(caller Caller, action string, command func(audit.Act) ([]members.Departure, error)) ([]api.Departed, error) {
	views := []api.Departed{}
	err := ad.Perform(caller, action, nil, func(a audit.Act) error {
		departures, err := command(a)
		if err != nil {
			return err
		}
		for _, d := range departures {
			detail := api.NodeDetail{Node: ad.viewNode(d.Node, access.Everything), Received: d.Received}
			views = append(views, api.Departed{NodeDetail: detail, Untold: d.Untold, InviteCancelled: d.InviteCancelled})
		}
		return nil
	})
	return views, err
}

// RenameNode gives a node another name.
func (ad *Admin) RenameNode(caller Caller, request api.RenameRequest) (view api.Node, err error) {
	err = ad.Perform(caller, "rename-node", nil, func(a audit.Act) error {
		node, err := ad.Members.Rename(a, request)
		if err == nil {
			view = ad.viewNode(node, access.Everything)
		}
		return err
	})
	return view, err
}

// ListInvites lists the tokens that can still be spent.
func (ad *Admin) ListInvites(caller Caller, _ none) (invites []api.OpenInvite, err error) {
	err = ad.Perform(caller, "invites", nil, func(audit.Act) error {
		invites = ad.Members.OpenInvites()
		return nil
	})
	return invites, err
}

// CancelInvites voids tokens by their names.
func (ad *Admin) CancelInvites(caller Caller, inviteNames []string) (cancelled []api.OpenInvite, err error) {
	err = ad.Perform(caller, "cancel-invite", nil, func(a audit.Act) error {
		cancelled, err = ad.Members.CancelInvites(a, inviteNames)
		return err
	})
	return cancelled, err
}
