package grants

import (
	"slices"

	"postern/internal/hub/config"
	"postern/internal/names"
)

// accessWord stands in a Summary for one verb of an [[access]] rule. Its spaces set it apart from a node's name or label.
func accessWord(rule config.Access, verb config.Verb) string {
	if rule.User != "" {
		return string(verb) + " user " + rule.User
	}
	return string(verb) + " group " + rule.Group
}

// WithAccess adds what [[access]] rules give to people, so that the same Limits hold for those.
func (s Summary) WithAccess(rules []config.Access) Summary {
	people := Summary{}
	for _, rule := range rules {
		for _, verb := range rule.Verbs {
			word := accessWord(rule, verb)
			people[word] = append(people[word], rule.Prefixes...)
		}
	}
	for word, prefixes := range people {
		people[word] = slices.Compact(slices.Sorted(slices.Values(prefixes)))
	}
	return s.With(people)
}

// OnAccess returns cfg, less what one of the limits does not give to the user or group of an [[access]] rule.
func (l Limits) OnAccess(cfg *config.Hub) *config.Hub {
	if len(l) == 0 {
		return cfg
	}
	limited := *cfg
	limited.Access = nil
	for _, rule := range cfg.Access {
		for _, verb := range rule.Verbs {
			part := rule
			part.Verbs = []config.Verb{verb}
			part.Prefixes = l.allowed(rule.Prefixes, func(limit Summary) names.Grants { return limit[accessWord(rule, verb)] })
			if len(part.Prefixes) > 0 {
				limited.Access = append(limited.Access, part)
			}
		}
	}
	return &limited
}
