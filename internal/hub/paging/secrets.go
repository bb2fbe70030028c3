package paging

import (
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/names"
)

// Secrets pages secrets: those with a rotation in trouble first, then those that expire before soon.
// status gives their users, and rotations is all that the caller may see.
// adminOf counts the rotations of each admin's secret.
func Secrets(
	secrets []api.Listed, q api.Query, status api.Status, rotations []api.Rotation, adminOf map[string]int, soon time.Time,
) api.Page[api.SecretBrief] {
	derived := map[string]int{}
	for i := range secrets {
		for _, source := range secrets[i].Origin.OrZero().Sources {
			derived[source]++
		}
	}
	rotationOf := map[string]*api.Rotation{}
	for i, r := range rotations {
		rotationOf[r.Secret], rotationOf[r.UserSecret] = &rotations[i], &rotations[i]
	}
	expires := func(s *api.Listed) bool { return !s.Expires.IsZero() && s.Expires.Before(soon) }
	troubled := func(s *api.Listed) bool { return rotationOf[s.Name] != nil && rotationOf[s.Name].IsTroubled() }
	targets, checks := countUsers(status)
	return listing[api.Listed, api.SecretBrief]{
		urgency: func(s *api.Listed) int { return slices.Index([]bool{troubled(s), expires(s), true}, true) },
		matches: func(s *api.Listed) bool {
			return q.State == "" || q.State == api.Problems && (troubled(s) || expires(s)) || q.State == api.HasRotation && rotationOf[s.Name] != nil
		},
		words: func(s *api.Listed) []string { return []string{s.Name, s.Owner, s.Note} },
		show: func(s *api.Listed) api.SecretBrief {
			both := names.SelectorsOf(s.Name)
			return api.SecretBrief{
				Listed: *s, Expiring: expires(s), Targets: targets[both[0]] + targets[both[1]], Checks: len(checks[s.Name]), Rotation: rotationOf[s.Name],
				Derived: derived[s.Name], AdminOf: adminOf[s.Name],
			}
		},
	}.page(secrets, q)
}

// countUsers counts the targets of each selector, and gives the checks of each secret.
// A target that takes a name both ways counts only for the folder.
func countUsers(status api.Status) (targets map[names.Selector]int, checks map[string]map[string]bool) {
	targets, checks = map[names.Selector]int{}, map[string]map[string]bool{}
	for _, node := range status.Nodes {
		for _, t := range node.Targets {
			for _, selector := range t.Selectors {
				name, isFolder := selector.Split()
				if isFolder || !slices.Contains(t.Selectors, names.SelectorsOf(name)[1]) {
					targets[selector]++
				}
			}
		}
	}
	for _, c := range status.Checks {
		for _, name := range c.Secrets {
			if checks[name] == nil {
				checks[name] = map[string]bool{}
			}
			checks[name][c.Name] = true
		}
	}
	return targets, checks
}
