package members

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/exposure"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// Rename gives a node another name. The machines that it has replaced go with it, and so does the list of what they were sent.
func (m *Members) Rename(a audit.Act, request api.RenameRequest) (renamed *registry.Node, err error) {
	err = m.Vault.With(func(keys *vault.Keys) error {
		_, err := m.Registry.Apply(func() (change registry.Change, _ error) {
			node, err := m.Active(request.Node)
			if err == nil {
				err = cmp.Or(node.Verify(keys), m.checkNewName(node, request.Name), m.checkApprovalsSurvive(node, request.Name))
			}
			if err == nil {
				err = m.checkEffects(node, request)
			}
			if err != nil {
				return change, err
			}
			records := m.recordsOf(node.Name)
			for _, record := range records {
				moved := *record
				moved.Name = request.Name
				if record.Verify(keys) == nil {
					moved.Authenticate(keys)
				}
				if record == node {
					renamed = &moved
				}
				change.Nodes = append(change.Nodes, &moved)
			}
			a.Node, a.Detail = request.Name, "id "+string(node.ID)+", was "+node.Name
			change.Record = func(tx store.Tx) error { return errors.Join(a.Record(tx), exposure.KeepNames(tx, records)) }
			return change, nil
		})
		return err
	})
	return renamed, err
}

// checkEffects refuses a name that changes what a node gets, unless it is forced. Not even force does that
// to a node in a rollout's waves, which could lose the change unseen and hand its turn to another.
func (m *Members) checkEffects(node *registry.Node, request api.RenameRequest) error {
	effects := m.checkPlacesStay(node.Role, request.Name)
	if stage := m.Fleet.Reached(node.ID); stage != nil && (effects != nil || m.selectsByName(node)) {
		return api.CodeConflict.Errorf("the rollout of %s, change %d, has reached %s, and a new name could take its files out of it: "+
			"rename it once that is done, or run `postern rollout abort %[2]d`", stage.Prefix, stage.Revision, node.Name)
	}
	if request.Force && api.CodeOf(effects) == api.CodeConflict {
		return nil
	}
	return effects
}

// selectsByName reports whether a target of the node may select with {node}. The hub sees only the name in its place.
func (m *Members) selectsByName(node *registry.Node) bool {
	_, report := m.Fleet.Last(node.ID)
	hasName := func(selector names.Selector) bool {
		return strings.Contains(string(selector), cmp.Or(report.Name, node.Name))
	}
	return slices.ContainsFunc(report.Targets, func(t wire.TargetReport) bool { return slices.ContainsFunc(t.Selectors, hasName) })
}

func (m *Members) checkNewName(node *registry.Node, name string) error {
	if err := names.CheckShort(name); err != nil {
		return api.CodeInvalid.Errorf("node name %w", err)
	}
	switch other := m.Registry.Named(name); {
	case other.Active():
		return api.CodeConflict.Errorf("the name %q is taken", name)
	case other != nil:
		return api.CodeConflict.Errorf("the name %q is a revoked node's: free it with `postern node rm %[1]s`", name)
	}
	for _, name := range []string{node.Name, name} {
		if m.isInvited(name) {
			return api.CodeConflict.Errorf("a token for the name %q is open: run `postern invite cancel %[1]s` first", name)
		}
	}
	return nil
}

// checkApprovalsSurvive refuses a name that the node would not take up. An approval is
// for a node of one name, so the node could then be given none.
func (m *Members) checkApprovalsSurvive(node *registry.Node, name string) error {
	_, report := m.Fleet.Last(node.ID)
	checksApprovals := slices.ContainsFunc(report.Targets, func(t wire.TargetReport) bool { return t.RequireApproval })
	switch {
	case report.Name == name:
	case len(report.Approvers) > 0:
		return api.CodeConflict.Errorf("%s has approvers, who sign its name, so the hub cannot rename it: "+
			"enrol it again as %s", node.Name, name)
	case report.Name == "" && checksApprovals:
		return api.CodeConflict.Errorf("%s needs approvals under its own name, and is too old to learn a new one: "+
			"upgrade it first", node.Name)
	}
	return nil
}
