package access

import (
	"cmp"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/wire"
)

// Within returns the names that are in both scopes.
func (s Scope) Within(other Scope) (both Scope) {
	if s.All && other.All {
		return Everything
	}
	for _, prefix := range slices.Concat(s.Prefixes, other.Prefixes) {
		if s.Has(prefix) && other.Has(prefix) {
			both.Prefixes = append(both.Prefixes, prefix)
		}
	}
	return both
}

// TrimTarget cuts t down to the scope, and reports whether anything is left.
func (s Scope) TrimTarget(t api.Target) (api.Target, bool) {
	if !slices.ContainsFunc(t.Selectors, s.Lacks) {
		return t, s.All || len(t.Selectors) > 0
	}
	t.Selectors = slices.DeleteFunc(slices.Clone(t.Selectors), s.Lacks)
	if t.Reason != "" {
		t.Reason = audit.Hidden
	}
	return t, len(t.Selectors) > 0
}

// TrimUses sorts the targets that use a secret of the scope, and cuts each down to that.
func (s Scope) TrimUses(uses []api.Use) []api.Use {
	trimmed := make([]api.Use, len(uses))
	for i, use := range uses {
		if use.Why != "" && slices.ContainsFunc(use.Selectors, s.Lacks) {
			use.Why = audit.Hidden
		}
		if use.OverriddenBy != "" && !s.Has(use.OverriddenBy) {
			use.OverriddenBy = api.HiddenSecret
		}
		use.Target, _ = s.TrimTarget(use.Target)
		trimmed[i] = use
	}
	slices.SortFunc(trimmed, func(a, b api.Use) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name)) })
	return trimmed
}

// TrimLeftovers returns the leftover files that have a selector in the scope.
func (s Scope) TrimLeftovers(leftovers []wire.Leftover) (visible []wire.Leftover) {
	for _, l := range leftovers {
		l.Selectors = slices.DeleteFunc(slices.Clone(l.Selectors), s.Lacks)
		if s.All || len(l.Selectors) > 0 {
			visible = append(visible, l)
		}
	}
	return visible
}

// TrimVersions keeps those in the scope, and hides what they come from beyond it.
func (s Scope) TrimVersions(versions []api.Version) []api.Version {
	versions = slices.DeleteFunc(versions, func(v api.Version) bool { return !s.Has(v.Name) })
	for i, v := range versions {
		versions[i].Origin = v.Origin.Redacted(s.Has)
	}
	return versions
}

// TrimHubs leaves the members' faults and the nodes' names to administrators.
func (s Scope) TrimHubs(hubs api.Hubs) api.Hubs {
	if s.All {
		return hubs
	}
	hubs.Members = slices.Clone(hubs.Members)
	for i := range hubs.Members {
		m := &hubs.Members[i]
		m.Fault, m.Upkeep, m.ShutOutBy = "", nil, nil
	}
	return hubs
}
