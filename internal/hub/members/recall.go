package members

import (
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/grants"
	"postern/internal/hub/registry"
	"postern/internal/wire"
)

// Recall repeats, on a restored or recovered hub, what the hub before it took from its nodes: revocations,
// removals, grants, labels and freedom from approval. It reads the nodes.json that the restore found, and given, if set.
// Those files can only take away, so they need no proof.
func (m *Members) Recall(a audit.Act, given []byte) (recalled api.Recalled, err error) {
	repeat := func(later registry.Later) error { return m.repeatWithdrawals(a, later, &recalled) }
	if given != nil {
		later, err := m.Registry.ReadLater("that nodes.json", given)
		if err != nil {
			return recalled, api.CodeInvalid.Wrap(err)
		}
		isKnown := func(node *registry.Node) bool { return m.Registry.Node(node.ID) != nil }
		if !later.Continues && !slices.ContainsFunc(later.Nodes, isKnown) {
			return recalled, api.CodeInvalid.Errorf("that nodes.json has none of this hub's nodes: is it of another fleet?")
		}
		if err := repeat(later); err != nil {
			return recalled, err
		}
	}
	recalled.Damaged, err = m.Registry.TakeSetAside(repeat)
	return recalled, err
}

func (m *Members) repeatWithdrawals(a audit.Act, later registry.Later, recalled *api.Recalled) error {
	records := map[wire.NodeID]*registry.Node{}
	for _, node := range later.Nodes {
		records[node.ID] = node
	}
	restoredAt := m.Vault.RestoredAt()
	isGone := func(node *registry.Node) bool {
		if record := records[node.ID]; record != nil {
			return !record.Active()
		}
		return later.Continues && node.Enrolled.Before(restoredAt)
	}
	change, err := m.Registry.Apply(func() (registry.Change, error) {
		gone := slices.DeleteFunc(m.Registry.Nodes(), func(node *registry.Node) bool { return !isGone(node) })
		return revoking(a, gone, ", as the hub before the restore or recovery did"), nil
	})
	for _, node := range change.Nodes {
		recalled.Revoked = append(recalled.Revoked, node.Name)
	}
	if err != nil || !later.IsAhead {
		return err
	}
	for _, node := range m.Registry.Nodes() {
		record := records[node.ID]
		if !node.Active() || record == nil || describeRole(within(node.Role, record.Role)) == describeRole(node.Role) {
			continue
		}
		_, _, err := m.AmendRole(a.Entailing("grant"), node.ID, func(role *registry.Role) error {
			*role = within(*role, record.Role)
			return nil
		})
		if err != nil {
			return err
		}
		recalled.Narrowed = append(recalled.Narrowed, node.Name)
	}
	return nil
}

// within returns role, less what limit does not give.
func within(role, limit registry.Role) registry.Role {
	role.Grants = grants.Common(role.Grants, limit.Grants)
	role.Labels = maps.Clone(role.Labels)
	maps.DeleteFunc(role.Labels, func(key, value string) bool { return limit.Labels[key] != value })
	role.RequireApproval = role.RequireApproval || limit.RequireApproval
	return role
}
