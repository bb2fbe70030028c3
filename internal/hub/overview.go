package hub

import (
	"cmp"
	"slices"
	"strings"

	"postern/internal/hub/api"
	"postern/internal/hub/checks"
	"postern/internal/hub/config"
	"postern/internal/hub/registry"
	"postern/internal/wire"
)

// briefTargets is how many targets an api.NodeBrief has at most.
const briefTargets = 8

// Overview is Status cut down to counts and pages, with the held pushes. Queries
// run on what the caller's scope has left, so none can probe beyond it.
func (h *Hub) Overview(caller Caller, request api.OverviewRequest) (api.Overview, error) {
	status, err := h.Status(caller, none{})
	if err != nil {
		return api.Overview{}, err
	}
	o := api.Overview{
		Vault: status.Vault, Revision: status.Revision, Unconfirmed: status.Unconfirmed, Backup: status.Backup, Rollouts: status.Rollouts,
		NodeCounts: map[api.Link]int{}, TargetCounts: map[wire.TargetState]int{}, CheckCounts: map[wire.Verdict]int{},
	}
	for _, node := range status.Nodes {
		o.NodeCounts[node.State]++
		for _, t := range node.Targets {
			o.TargetCounts[t.State]++
		}
	}
	for _, c := range status.Checks {
		o.CheckCounts[c.Verdict]++
	}
	o.Nodes, o.Checks = pageOfNodes(status.Nodes, request.Nodes), h.pageOfChecks(status.Checks, request.Checks)
	if request.Held.Limit > 0 {
		o.Held = pageOfHeld(h.heldWithin(h.scopeOf(caller, config.See, config.Approve)), request.Held)
	}
	return o, nil
}

func pageOfNodes(nodes []api.Node, q api.Query) api.Page[api.NodeBrief] {
	return listing[api.Node, api.NodeBrief]{
		urgency: func(n *api.Node) int { return n.Urgency() },
		matches: func(n *api.Node) bool {
			if q.State == api.Problems {
				return n.State != api.Online || slices.ContainsFunc(n.Targets, func(t api.Target) bool { return !t.Good() })
			}
			return allows(q.State, string(n.State)) || slices.ContainsFunc(n.Targets, func(t api.Target) bool { return string(t.State) == q.State })
		},
		words: func(n *api.Node) []string {
			words := append(registry.Role{Name: n.Name, Labels: n.Labels}.Words(), n.Host.Name)
			for _, t := range n.Targets {
				words = append(words, t.Name)
				for _, selector := range t.Selectors {
					words = append(words, string(selector))
				}
			}
			return words
		},
		show: func(n *api.Node) api.NodeBrief {
			n.SortTargets()
			more := max(0, len(n.Targets)-briefTargets)
			n.Targets, n.Sources = n.Targets[:len(n.Targets)-more], nil
			return api.NodeBrief{Node: *n, More: more}
		},
	}.page(nodes, q)
}

func (h *Hub) pageOfChecks(summaries []checks.Summary, q api.Query) api.Page[checks.Series] {
	return listing[checks.Summary, checks.Series]{
		urgency: func(c *checks.Summary) int { return slices.Index(api.Verdicts, c.Verdict) },
		matches: func(c *checks.Summary) bool {
			return allows(q.Name, c.Name) && allows(q.Node, c.Node) &&
				(allows(q.State, string(c.Verdict)) || q.State == api.Problems && c.Verdict != wire.Up)
		},
		words: func(c *checks.Summary) []string {
			return append([]string{c.Name, string(c.Kind), c.Node}, c.Secrets...)
		},
		show: func(c *checks.Summary) checks.Series { return h.checks.Recall(*c) },
	}.page(summaries, q)
}

func pageOfHeld(pushes []api.Held, q api.Query) api.Page[api.Held] {
	slices.SortStableFunc(pushes, func(a, b api.Held) int { return cmp.Compare(b.Change, a.Change) })
	return listing[api.Held, api.Held]{
		urgency: func(p *api.Held) int { return slices.Index(api.TargetStates, p.State) },
		matches: func(p *api.Held) bool {
			return allows(q.Name, p.Target) && allows(q.Node, p.Node) && allows(q.Change, p.Change) && allows(q.State, string(p.State))
		},
		words: func(p *api.Held) []string {
			words := []string{p.Node, p.Target}
			for _, s := range p.Secrets {
				words = append(words, s.Name)
			}
			return words
		},
		show: func(p *api.Held) api.Held { return *p },
	}.page(pushes, q)
}

// heldWithin takes the lock for one node at a time, like viewNodes.
func (h *Hub) heldWithin(sees scope) (pushes []api.Held) {
	for _, node := range h.registry.Nodes() {
		h.mu.Lock()
		s := h.session(node.ID)
		for _, t := range s.targets {
			if held, ok := h.viewHeld(s, t); ok && !slices.ContainsFunc(held.Secrets, func(secret api.HeldSecret) bool { return !sees.has(secret.Name) }) {
				pushes = append(pushes, held.Held)
			}
		}
		h.mu.Unlock()
	}
	return pushes
}

// allows reports whether a field of a query is unset, or else equal.
func allows[T comparable](wanted, got T) bool {
	var unset T
	return wanted == unset || wanted == got
}

// listing is how one kind of item is ranked, searched and shown.
type listing[Item, Shown any] struct {
	urgency func(*Item) int
	matches func(*Item) bool
	words   func(*Item) []string
	show    func(*Item) Shown
}

// page keeps the order of items that are equally urgent.
func (l listing[Item, Shown]) page(items []Item, q api.Query) api.Page[Shown] {
	limit := min(q.Limit, api.MaxPage)
	if limit <= 0 {
		return api.Page[Shown]{}
	}
	type ranked struct{ urgency, index int }
	var found []ranked
	wanted := strings.Fields(strings.ToLower(q.Text))
	for i := range items {
		if item := &items[i]; l.matches(item) && (len(wanted) == 0 || mentions(l.words(item), wanted)) {
			found = append(found, ranked{l.urgency(item), i})
		}
	}
	slices.SortFunc(found, func(a, b ranked) int { return cmp.Or(a.urgency-b.urgency, a.index-b.index) })
	page := api.Page[Shown]{Offset: max(q.Offset, 0), Matching: len(found)}
	if page.Offset >= len(found) { // the list has shrunk under its reader
		page.Offset = max(0, len(found)-1) / limit * limit
	}
	for _, r := range found[page.Offset:min(page.Offset+limit, len(found))] {
		page.Items = append(page.Items, l.show(&items[r.index]))
	}
	return page
}

func mentions(words, wanted []string) bool {
	text := strings.ToLower(strings.Join(words, " "))
	return !slices.ContainsFunc(wanted, func(word string) bool { return !strings.Contains(text, word) })
}
