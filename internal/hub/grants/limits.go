package grants

import (
	"maps"
	"slices"

	"postern/internal/hub/registry"
	"postern/internal/names"
)

// Limits has what each hub's config gave when that hub was last active, by the hub's name.
//
// Each hub has a config of its own, and a hub cannot tell whether its file is older than another's or newer.
// So a node gets only what all of them give, and a failover never undoes a withdrawal.
// Limits can only take away from a config, so they need no tag.
type Limits map[string]Summary

// Within returns r, less what one of the limits does not give.
func (r *Rules) Within(limits Limits) *Rules { return &Rules{byWord: r.byWord, limits: limits} }

// LimitedBy names the hubs whose configs keep part of r from being in force.
func (r *Rules) LimitedBy() []string {
	if r == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(r.limits))
}

// allowed is the parts of prefix that every limit gives to role.
func (l Limits) allowed(role registry.Role, prefix string) []string {
	parts := []string{prefix}
	for _, limit := range l {
		var given, common names.Grants
		for _, word := range role.Words() {
			given = append(given, names.NodeGrants(limit[word]).For(role.Name)...)
		}
		for _, part := range parts {
			if given.Cover(names.Selector(part)) {
				common = append(common, part)
				continue
			}
			for _, narrower := range given {
				if names.Under(narrower, part) {
					common = append(common, narrower)
				}
			}
		}
		slices.Sort(common)
		parts = slices.Compact(common)
	}
	return parts
}

// Beyond is what s gives to a name or label, and other does not.
func (s Summary) Beyond(other Summary) Summary {
	more := Summary{}
	for word, prefixes := range s {
		for _, prefix := range prefixes {
			if !names.Grants(other[word]).Cover(names.Selector(prefix)) {
				more[word] = append(more[word], prefix)
			}
		}
	}
	return more
}

// With is all that either gives.
func (s Summary) With(other Summary) Summary {
	both := Summary{}
	maps.Copy(both, s)
	for word, prefixes := range other.Beyond(s) {
		both[word] = slices.Concat(s[word], prefixes)
	}
	return both
}
