package members

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/registry"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// IgnoredError is a message that the hub does not believe or will not take.
type IgnoredError struct{ Cause error }

func (e IgnoredError) Error() string { return e.Cause.Error() }
func (e IgnoredError) Unwrap() error { return e.Cause }

// DeclinedError is why an enrolment failed, in words for whoever sent it.
type DeclinedError string

func (e DeclinedError) Error() string { return string(e) }

const (
	errNoInvite = DeclinedError("the token was already used, cancelled, or replaced by a newer one: make a new one with `postern invite`")
	errLocked   = DeclinedError("the hub is locked: run `postern unlock` there, and enrol again with the same token")
	errExpired  = DeclinedError("the token has expired: make a new one with `postern invite`")
)

// Enroll spends an invite on a node's keys, and returns the signed answer.
// The same keys may ask again, since an answer can be lost.
func (m *Members) Enroll(request []byte) (answer []byte, err error) {
	enrollment, err := wire.OpenEnrollment(request)
	if err != nil {
		return nil, IgnoredError{err}
	}
	inviteID := wire.InviteID(enrollment.Invite)
	// A stranger learns nothing, not even whether the hub is locked, and writes no row.
	again := m.Registry.Node(wire.IDOf(enrollment.Keys.Signing))
	if m.Registry.Invite(inviteID) == nil && (again == nil || again.Invite != inviteID) {
		return nil, errNoInvite
	}
	m.lastEnrollment.Store(new(time.Now()))
	m.rotating.Lock()
	defer m.rotating.Unlock()
	err = m.Vault.With(func(keys *vault.Keys) error {
		var node *registry.Node
		_, err := m.Registry.Apply(func() (change registry.Change, err error) {
			node, change, err = m.decideEnrollment(keys, inviteID, enrollment)
			return change, err
		})
		if err != nil {
			return err
		}
		if node == nil {
			return errExpired
		}
		m.Log.Info("enrolled", "node", node.Name)
		answer, err = wire.Enrolled{Name: node.Name, Sealing: keys.Sealing.Recipient()}.Sign(keys.Approval, request)
		return err
	})
	if errors.Is(err, vault.ErrLocked) {
		return nil, api.CodeLocked.Wrap(errLocked)
	}
	return answer, err
}

// decideEnrollment returns no node for an invite that has expired, which it drops.
func (m *Members) decideEnrollment(keys *vault.Keys, inviteID wire.Digest, e wire.Enrollment) (*registry.Node, registry.Change, error) {
	node := &registry.Node{ID: wire.IDOf(e.Keys.Signing), Keys: e.Keys, Invite: inviteID, Enrolled: audit.Now(), Endpoint: e.Endpoint}
	if known := m.Registry.Node(node.ID); known != nil {
		if known.Invite != inviteID || known.Keys != e.Keys || !known.Active() {
			return nil, registry.Change{}, errNoInvite
		}
		// Once the node has been heard, this can only be a replay of its old request.
		if link, _ := m.Fleet.Last(known.ID); known.Endpoint == e.Endpoint || !link.LastSeen.IsZero() {
			return known, registry.Change{}, nil
		}
		moved, a := *known, audit.NewAct(audit.NodeActor(known.Name), "endpoint")
		moved.Endpoint, a.Node, a.Detail = e.Endpoint, known.Name, e.Endpoint
		return &moved, registry.Change{Nodes: []*registry.Node{&moved}, Record: a.Record}, nil
	}
	invite := m.Registry.Invite(inviteID)
	if invite == nil || !invite.Authentic(keys) {
		return nil, registry.Change{}, errNoInvite
	}
	if node.Role, node.Hub = invite.Role, m.PublicKeys(); invite.Uses > 0 {
		if node.Name = strings.TrimSuffix(invite.Name, "-") + "-" + e.Host; e.Host == "" || names.CheckShort(node.Name) != nil {
			return nil, registry.Change{}, DeclinedError("this host's name cannot be part of a node's: give another with --hostname")
		}
		// The host picks this name, and a name can stand in a `from` list.
		if old := m.Registry.Named(node.Name); old != nil && !old.Active() {
			return nil, registry.Change{}, DeclinedError(fmt.Sprintf("the name %q was a revoked node's: only `postern invite %[1]s` can give it again", node.Name))
		}
		if m.isInvited(node.Name) {
			return nil, registry.Change{}, DeclinedError(fmt.Sprintf("the name %q has an invite of its own: use that invite's token", node.Name))
		}
		if err := m.checkChosenName(node.Role); err != nil {
			return nil, registry.Change{}, err
		}
	}
	node.Authenticate(keys)
	a := audit.NewAct(audit.NodeActor(node.Name), "enroll")
	a.Node, a.Detail = node.Name, fmt.Sprintf("id %s, %s", node.ID, describeRole(node.Role))
	change := registry.Change{Spent: []*registry.Invite{invite}}
	if time.Now().After(invite.Expires) {
		a.Refused = "the token has expired"
		change.Record = a.Record
		return nil, change, nil
	}
	if rest := *invite; rest.Uses > 1 {
		rest.Uses--
		rest.Authenticate(keys)
		change.Invite = &rest
	}
	if old := m.Registry.Named(node.Name); old != nil && old.Active() {
		if old.ID != invite.Replaces {
			return nil, registry.Change{}, DeclinedError(fmt.Sprintf("the name %q is taken", node.Name))
		}
		revoked := *old
		revoked.Revoked = audit.Now()
		change.Nodes, a.Detail = []*registry.Node{&revoked}, a.Detail+", revokes "+string(old.ID)
	}
	change.Nodes, change.Record = slices.Concat(change.Nodes, []*registry.Node{node}), a.Record
	return node, change, nil
}
