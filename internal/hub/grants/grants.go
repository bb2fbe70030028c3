// Package grants works out what a node may receive: its own grants, and those that
// [[grant]] tables give to its name or its labels. Start at [Rules.Explain].
//
// What the config gives is never written into a node's record. The record's tag covers
// the name and the labels, so whoever has verified it can trust the result.
package grants

import (
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/config"
	"postern/internal/hub/registry"
	"postern/internal/names"
)

// Rules is a config's [[grant]] tables. It is never changed, and nil has none.
type Rules struct {
	byWord map[string][]*config.Grant
	limits Limits
}

// New indexes the tables, so that a node costs the same however many are for others.
func New(tables []config.Grant) *Rules {
	r := &Rules{byWord: map[string][]*config.Grant{}}
	for i := range tables {
		for _, word := range tables[i].To {
			r.byWord[word] = append(r.byWord[word], &tables[i])
		}
	}
	return r
}

// Explain lists each of a node's grants with where it comes from, its own first.
func (r *Rules) Explain(role registry.Role) (all []api.GrantOrigin) {
	for _, prefix := range role.Grants {
		all = append(all, api.GrantOrigin{Prefix: prefix})
	}
	if r == nil {
		return all
	}
	ofRole := func(limit Summary) names.Grants { return limit.of(role) }
	for _, word := range role.Words() {
		for _, table := range r.byWord[word] {
			for _, prefix := range r.limits.allowed(table.Prefixes.For(role.Name), ofRole) {
				all = append(all, api.GrantOrigin{Prefix: prefix, Config: table.Place, To: word})
			}
		}
	}
	return all
}

// Of is the prefixes in Explain, sorted and each once.
func (r *Rules) Of(role registry.Role) (prefixes names.Grants) {
	for _, grant := range r.Explain(role) {
		prefixes = append(prefixes, grant.Prefix)
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}

// Summary is the prefixes that each name or label is given, however they are spread over tables and files.
type Summary map[string][]string

// Summary returns that of the tables, whatever the limits.
func (r *Rules) Summary() Summary {
	s := Summary{}
	for word, tables := range r.byWord {
		var prefixes []string
		for _, table := range tables {
			prefixes = append(prefixes, table.Prefixes...)
		}
		slices.Sort(prefixes)
		s[word] = slices.Compact(prefixes)
	}
	return s
}

// Changed lists the names and labels that s and other give different prefixes.
func (s Summary) Changed(other Summary) []string {
	words := slices.Concat(slices.Collect(maps.Keys(s)), slices.Collect(maps.Keys(other)))
	slices.Sort(words)
	return slices.DeleteFunc(slices.Compact(words), func(word string) bool { return slices.Equal(s[word], other[word]) })
}
