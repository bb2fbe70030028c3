// Package members decides who is in the fleet: invitations, enrolment, grants,
// revocation, and the keys of the hub and its nodes. It alone changes the registry.
package members

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/config"
	"postern/internal/hub/fleet"
	"postern/internal/hub/grants"
	"postern/internal/hub/portkeys"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// Members is safe for concurrent use.
type Members struct {
	DB       *store.DB
	Vault    *vault.Vault
	Registry *registry.Registry
	Fleet    *fleet.Fleet
	// Keyring has the certificate and the transport key.
	Keyring *portkeys.Ring
	Config  func() *config.Hub
	Log     *slog.Logger
	// Tenure is nil for a hub that no daemon runs.
	Tenure Tenure
	// OnRenew stores what others have encrypted under the vault's old keys, under its new ones.
	OnRenew func(store.Tx, *vault.Renewal) error
	// OnRemove deletes what others keep of nodes that are removed.
	OnRemove func(store.Tx, []*registry.Node) error
	// PinsMoved is to be raised when a node may have stopped pinning an old key.
	PinsMoved backoff.Signal

	// rotating keeps a rotation apart from all that must see one set of the hub's keys.
	rotating sync.Mutex
	// rules is the [[grant]] tables in force. It changes only as a transaction commits, as records do.
	rules    atomic.Pointer[grants.Rules]
	followed followed
	// lastEnrollment is when a machine with a good token last reached the hub.
	lastEnrollment atomic.Pointer[time.Time]
}

// MemberOf is what the fleet must know of a record.
func (m *Members) MemberOf(n *registry.Node) fleet.Member {
	return fleet.Member{
		ID: n.ID, Name: n.Name, Labels: n.Labels, Grants: m.Grants(n.Role), RequireApproval: n.RequireApproval,
		Active: n.Active(), Listens: n.Endpoint != "", Tag: n.Tag, Ephemeral: n.Ephemeral > 0,
	}
}

// Named finds a node for an operator. It may be a revoked one.
func (m *Members) Named(name string) (*registry.Node, error) {
	if node := m.Registry.Named(name); node != nil {
		return node, nil
	}
	if m.isInvited(name) {
		return nil, api.CodeNotFound.Errorf("%s is invited, and has yet to enrol: run `postern invite %[1]s` again to change its token, or `postern invite cancel %[1]s`", name)
	}
	var known []string
	for _, node := range m.Registry.Nodes() {
		known = append(known, node.Name)
	}
	return nil, names.Suggest(api.CodeNotFound.Errorf("there is no node %q", name), name, known)
}

// Active is Named for a node that has not been revoked.
func (m *Members) Active(name string) (*registry.Node, error) {
	node, err := m.Named(name)
	if err == nil && !node.Active() {
		err = api.CodeConflict.Errorf("node %q is revoked", name)
	}
	return node, err
}

// ErrRemoved is a node that was removed in the middle of a command.
var ErrRemoved = api.CodeNotFound.Errorf("the node has just been removed")

// Amend commits a changed copy of a node's record. It is for the fields that grant nothing.
func (m *Members) Amend(a audit.Act, id wire.NodeID, change func(*registry.Node) (detail string, err error)) (*registry.Node, error) {
	var node registry.Node
	_, err := m.Registry.Apply(func() (_ registry.Change, err error) {
		present := m.Registry.Node(id)
		if present == nil {
			return registry.Change{}, ErrRemoved
		}
		node = *present
		a.Node = node.Name
		a.Detail, err = change(&node)
		return registry.Change{Nodes: []*registry.Node{&node}, Record: a.Record}, err
	})
	return &node, err
}

// AmendRole changes a node's grants, labels or need of approval, and those of a token that replaces it.
// It is safe to repeat: an amendment that changes nothing is neither stored nor audited.
func (m *Members) AmendRole(
	a audit.Act, id wire.NodeID, amend func(*registry.Role) error,
) (_ *registry.Node, changed bool, err error) {
	var node registry.Node
	var change registry.Change
	err = m.Vault.With(func(keys *vault.Keys) (err error) {
		change, err = m.Registry.Apply(func() (registry.Change, error) {
			present := m.Registry.Node(id)
			if present == nil {
				return registry.Change{}, ErrRemoved
			}
			node = *present
			if err := errors.Join(node.Verify(keys), amend(&node.Role)); err != nil {
				return registry.Change{}, err
			}
			node.Authenticate(keys)
			if node.Tag == present.Tag {
				return registry.Change{}, nil
			}
			invite, err := m.amendReplacement(keys, node.Name, amend)
			a.Node, a.Detail = node.Name, describeRole(node.Role)
			return registry.Change{Nodes: []*registry.Node{&node}, Invite: invite, Record: a.Record}, err
		})
		return err
	})
	return &node, err == nil && change.Record != nil, err
}

// Move says where a node listens, or with "" that it dials.
func (m *Members) Move(actor string, id wire.NodeID, endpoint string) (*registry.Node, error) {
	return m.Amend(audit.NewAct(actor, "endpoint"), id, func(node *registry.Node) (string, error) {
		if node.Endpoint != endpoint && (node.Endpoint != "" || node.FormerEndpoint == endpoint) {
			node.FormerEndpoint = node.Endpoint
		}
		node.Endpoint = endpoint
		if endpoint == "" {
			return "dials", nil
		}
		return "listens at " + endpoint, nil
	})
}
