package grants

import (
	"maps"
	"slices"

	"postern/internal/hub/config"
	"postern/internal/names"
)

// Keys are the keys of hub.toml that give something to a node or a person.
var Keys = []string{"grant", "access", "admin_group", "upload", "check", "rotation"}

// In a Summary, a word with spaces stands for what a key other than [[grant]] gives. No node's name or label has a space.

func accessWord(rule config.Access, verb config.Verb) string {
	if rule.User != "" {
		return string(verb) + " user " + rule.User
	}
	return string(verb) + " group " + rule.Group
}

func adminWord(group string) string         { return "admin group " + group }
func uploadWord(from string) string         { return "upload from " + from }
func followWord(from string) string         { return "follow from " + from }
func checkWord(name, from string) string    { return "check " + name + " from " + from }
func rotationWord(name, from string) string { return "rotation " + name + " from " + from }

// whole stands in place of a prefix for a right that names no secret.
const whole = "whole"

// lentBy is what a node gets by being in a check's `from`.
func lentBy(c config.Check) names.Grants {
	lent := names.Grants{whole, c.Secret, c.UserSecret, c.ClientCertSecret, c.ClientKeySecret}
	return sorted(slices.AppendSeq(lent, maps.Values(c.SecretHeaders)))
}

// lentByRotation is what a node gets, beyond the check's secrets, by taking a rotation's steps.
func lentByRotation(r config.Rotation) names.Grants {
	return sorted(names.Grants{whole, r.AdminSecret})
}

// sorted has each prefix once, but not the empty one.
func sorted(prefixes []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(prefixes))), func(prefix string) bool { return prefix == "" })
}

func checksByName(checks []config.Check) map[string]*config.Check {
	byName := make(map[string]*config.Check, len(checks))
	for i := range checks {
		byName[checks[i].Name] = &checks[i]
	}
	return byName
}

func fromOf(r config.Rotation, check *config.Check) []string {
	if r.From != nil {
		return r.From
	}
	return check.From
}

// WithConfig adds what the other Keys give, so that the same Limits hold for all.
func (s Summary) WithConfig(cfg *config.Hub) Summary {
	more := Summary{}
	give := func(word string, prefixes []string) { more[word] = append(more[word], prefixes...) }
	if cfg.AdminGroup != "" {
		give(adminWord(cfg.AdminGroup), []string{whole})
	}
	for _, rule := range cfg.Access {
		for _, verb := range rule.Verbs {
			give(accessWord(rule, verb), rule.Prefixes)
		}
	}
	for _, upload := range cfg.Uploads {
		for _, from := range upload.From {
			give(uploadWord(from), upload.Prefixes)
			if upload.Follow {
				give(followWord(from), upload.Prefixes)
			}
		}
	}
	for _, check := range cfg.Checks {
		for _, from := range check.From {
			give(checkWord(check.Name, from), lentBy(check))
		}
	}
	checks := checksByName(cfg.Checks)
	for _, rotation := range cfg.Rotations {
		for _, from := range fromOf(rotation, checks[rotation.Check]) {
			give(rotationWord(rotation.Name, from), lentByRotation(rotation))
		}
	}
	for word, prefixes := range more {
		more[word] = sorted(prefixes)
	}
	return s.With(more)
}

// OnConfig returns cfg, less what one of the limits does not give. [Rules.Within] does that for [[grant]].
func (l Limits) OnConfig(cfg *config.Hub) *config.Hub {
	if len(l) == 0 {
		return cfg
	}
	limited := *cfg
	if !l.giveAll(adminWord(cfg.AdminGroup), names.Grants{whole}) {
		limited.AdminGroup = ""
	}
	limited.Access, limited.Uploads, limited.Checks = l.onAccess(cfg.Access), l.onUploads(cfg.Uploads), l.onChecks(cfg.Checks)
	limited.Rotations = l.onRotations(cfg, limited.Checks)
	return &limited
}

// give is the parts of some prefixes that every limit gives to a word.
func (l Limits) give(word string, prefixes []string) []string {
	return l.allowed(prefixes, func(limit Summary) names.Grants { return limit[word] })
}

func (l Limits) giveAll(word string, prefixes names.Grants) bool {
	given := names.Grants(l.give(word, prefixes))
	return !slices.ContainsFunc(prefixes, func(prefix string) bool { return !given.Cover(names.Selector(prefix)) })
}

func (l Limits) onAccess(rules []config.Access) (limited []config.Access) {
	for _, rule := range rules {
		for _, verb := range rule.Verbs {
			part := rule
			part.Verbs, part.Prefixes = []config.Verb{verb}, l.give(accessWord(rule, verb), rule.Prefixes)
			if len(part.Prefixes) > 0 {
				limited = append(limited, part)
			}
		}
	}
	return limited
}

func (l Limits) onUploads(uploads []config.Upload) (limited []config.Upload) {
	for _, upload := range uploads {
		for _, from := range upload.From {
			if upload.Follow {
				limited = append(limited, config.Upload{From: []string{from}, Prefixes: l.give(followWord(from), upload.Prefixes), Follow: true})
			}
			limited = append(limited, config.Upload{From: []string{from}, Prefixes: l.give(uploadWord(from), upload.Prefixes)})
		}
	}
	return limited
}

// onChecks keeps a check that is left with no node, so that it shows as unmeasured.
func (l Limits) onChecks(checks []config.Check) []config.Check {
	limited := slices.Clone(checks)
	for i, check := range checks {
		isWithdrawn := func(from string) bool { return !l.giveAll(checkWord(check.Name, from), lentBy(check)) }
		limited[i].From = slices.DeleteFunc(slices.Clone(check.From), isWithdrawn)
	}
	return limited
}

func (l Limits) onRotations(cfg *config.Hub, limitedChecks []config.Check) []config.Rotation {
	configured, inForce := checksByName(cfg.Checks), checksByName(limitedChecks)
	limited := slices.Clone(cfg.Rotations)
	for i, rotation := range cfg.Rotations {
		check := configured[rotation.Check]
		isWithdrawn := func(from string) bool { return !l.giveAll(rotationWord(rotation.Name, from), lentByRotation(rotation)) }
		from := slices.DeleteFunc(slices.Clone(fromOf(rotation, inForce[rotation.Check])), isWithdrawn)
		switch {
		case slices.Equal(from, fromOf(rotation, check)):
		case rotation.From == nil && check.Each: // each node may have a server of its own, and none may miss a turn
			limited[i].From = []string{}
		default:
			limited[i].From = from
		}
	}
	return limited
}
