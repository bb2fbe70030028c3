package paging

import (
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/names"
)

// briefTargets is how many of a node's targets a page lists.
const briefTargets = 8

// Nodes pages nodes, the most urgent first. who gives the targets of a secret, or false for a word that names none.
func Nodes(nodes []api.Node, q api.Query, who func(word string) ([]api.Use, bool)) api.Page[api.NodeBrief] {
	var tests []func(*api.Node) bool
	for word := range strings.FieldsSeq(q.Text) {
		tests = append(tests, nodeTest(word, who))
	}
	q.Text = ""
	return listing[api.Node, api.NodeBrief]{
		urgency: func(n *api.Node) int { return n.Urgency() },
		matches: func(n *api.Node) bool {
			return isIn(n, q.State) && !slices.ContainsFunc(tests, func(passes func(*api.Node) bool) bool { return !passes(n) })
		},
		show: brief,
	}.page(nodes, q)
}

func isIn(n *api.Node, state string) bool {
	if state == api.Problems {
		return n.HasProblem() || slices.ContainsFunc(n.Targets, func(t api.Target) bool { return !t.Good() })
	}
	return allows(state, string(n.Standing())) || slices.ContainsFunc(n.Targets, func(t api.Target) bool { return string(t.State) == state })
}

// nodeTest reads one word of a filter: a whole label, a secret's name, or else part of any name.
func nodeTest(word string, who func(string) ([]api.Use, bool)) func(*api.Node) bool {
	if key, value, _ := strings.Cut(word, "="); value != "" {
		return func(n *api.Node) bool { return n.Labels[key] == value }
	}
	uses, isSecret := who(word)
	users := map[string]bool{}
	for _, use := range uses {
		users[use.Node] = true
	}
	if isSecret && strings.Contains(word, "/") { // without one, it may as well be a node's name
		return func(n *api.Node) bool { return users[n.Name] }
	}
	wanted := []string{strings.ToLower(word)}
	takesFolder := func(t api.Target) bool {
		return slices.ContainsFunc(t.Selectors, func(s names.Selector) bool { return s.Matches(word) })
	}
	return func(n *api.Node) bool {
		return users[n.Name] || slices.ContainsFunc(n.Targets, takesFolder) || mentions(wordsOfNode(n), wanted)
	}
}

func wordsOfNode(n *api.Node) []string {
	words := []string{n.Name, n.Host.Name}
	for key, value := range n.Labels {
		words = append(words, key+"="+value)
	}
	for _, t := range n.Targets {
		words = append(words, t.Name)
		for _, selector := range t.Selectors {
			words = append(words, string(selector))
		}
	}
	return words
}

func brief(n *api.Node) api.NodeBrief {
	n.SortTargets()
	more, leftovers := max(0, len(n.Targets)-briefTargets), len(n.Leftovers)
	n.Targets, n.Grants, n.GrantedBy, n.Sources, n.Leftovers = n.Targets[:len(n.Targets)-more], nil, nil, nil, nil
	for i := range n.Targets {
		n.Targets[i].Selectors = nil
	}
	return api.NodeBrief{Node: *n, More: more, LeftoverCount: leftovers}
}
