package render

import (
	"strings"

	"postern/internal/names"
	"postern/internal/secret"
)

// folder is what a template gets from secrets: values by key.
type folder = map[string]string

// source hands a template its values. They have to be strings, which cannot be
// cleared, so each is made once and only when it is asked for.
//
// Its errors name no secret. A literal name was checked before the template ran, and any other name may have been
// computed from a value.
type source struct {
	values  secret.Set
	members map[names.Selector][]string // the names in each folder that may be read
	texts   map[string]string
	folders map[string]folder
}

func newSource(values secret.Set, selectors []names.Selector) source {
	members := map[names.Selector][]string{}
	for _, s := range selectors {
		if _, wildcard := s.Split(); wildcard {
			members[s] = nil
		}
	}
	for name := range values {
		s := names.SelectorsOf(name)[1]
		members[s] = append(members[s], name)
	}
	return source{values, members, map[string]string{}, map[string]folder{}}
}

func (s *source) secret(name string) (string, error) {
	value, ok := s.values[name]
	if !ok {
		return "", safeError("the computed name is not among the target's secrets")
	}
	if _, ok := s.texts[name]; !ok {
		s.texts[strings.Clone(name)] = string(value.Expose())
	}
	return s.texts[name], nil
}

func (s *source) secrets(selector string) (folder, error) {
	if !strings.HasSuffix(selector, "/*") {
		return nil, safeError(`secrets takes a folder, such as "app/*"`)
	}
	if found, ok := s.folders[selector]; ok {
		return found, nil
	}
	members, ok := s.members[names.Selector(selector)]
	if !ok {
		return nil, safeError("the computed folder is not among the target's secrets")
	}
	found := make(folder, len(members))
	for _, name := range members {
		found[names.Key(name)], _ = s.secret(name) // every member is among the values
	}
	s.folders[strings.Clone(selector)] = found
	return found, nil
}
