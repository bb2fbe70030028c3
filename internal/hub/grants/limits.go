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
// So a node or a person gets only what all of them give, and a failover never undoes a withdrawal.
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

// of is the prefixes that s gives to a node.
func (s Summary) of(role registry.Role) (given names.Grants) {
	for _, word := range role.Words() {
		given = append(given, names.NodeGrants(s[word]).For(role.Name)...)
	}
	return given
}

// allowed is the parts of some prefixes that every limit gives too. pick reads a limit for the same node or person.
func (l Limits) allowed(parts names.Grants, pick func(Summary) names.Grants) names.Grants {
	for _, limit := range l {
		parts = Common(parts, pick(limit))
	}
	return parts
}

// Common is the parts of some prefixes that given covers too.
func Common(prefixes, given names.Grants) (common names.Grants) {
	for _, prefix := range prefixes {
		if given.Cover(names.Selector(prefix)) {
			common = append(common, prefix)
			continue
		}
		for _, narrower := range given {
			if names.Under(narrower, prefix) {
				common = append(common, narrower)
			}
		}
	}
	slices.Sort(common)
	return slices.Compact(common)
}

// Beyond is what s gives to a name or label, and other does not.
func (s Summary) Beyond(other Summary) Summary {
	more := Summary{}
	for word, prefixes := range s {
		if slices.Equal(prefixes, other[word]) { // as nearly always, and the list may be long
			continue
		}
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
