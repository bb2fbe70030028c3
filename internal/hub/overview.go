package hub

import (
	"bytes"
	"cmp"
	"slices"

	"postern/internal/hub/api"
	"postern/internal/hub/checks"
	"postern/internal/hub/config"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// How much an api.Overview lists of a node's targets, of the secrets that it
// was sent, and of those in a push or a rollout.
const (
	briefTargets  = 8
	briefReceived = 200
	briefNames    = 8
	rolloutNames  = 50
)

// Overview is Status cut down to counts and pages, with the held pushes. Queries
// run on what the caller's scope has left, so none can probe beyond it.
func (h *Hub) Overview(caller Caller, request api.OverviewRequest) (api.Overview, error) {
	sees, err := h.authorise(caller, "status", config.See)
	if err != nil {
		return api.Overview{}, err
	}
	status := h.statusOfFleet(sees)
	o := api.Overview{
		Vault: status.Vault, Revision: status.Revision, Unconfirmed: status.Unconfirmed, Backup: status.Backup,
		NodeCounts: map[api.Link]int{}, TargetCounts: map[wire.TargetState]int{}, CheckCounts: map[wire.Verdict]int{},
	}
	for _, r := range h.briefRollouts(sees, rolloutNames) {
		if r.Open() {
			o.Rollouts = append(o.Rollouts, r)
		} else {
			o.Finished = append(o.Finished, r)
		}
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
		o.Held = h.pageOfHeld(h.scopeOf(caller, config.See, config.Approve), request.Held, request.HeldNames)
	}
	if request.Node != nil {
		if o.Node.Node, err = h.viewNamed(*request.Node, sees); err == nil {
			o.Node.Received, o.MoreReceived, err = h.firstReceived(o.Node.Name, sees)
		}
	}
	return o, err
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
			n.Targets, n.Grants, n.Sources = n.Targets[:len(n.Targets)-more], nil, nil
			for i := range n.Targets {
				n.Targets[i].Selectors = nil
			}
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

// firstReceived is the start of what received lists, and costs no more.
func (h *Hub) firstReceived(node string, sees scope) (secrets []string, more bool, err error) {
	holders := h.registry.Holders(node)
	err = h.db.View(func(tx store.Tx) error {
		for _, holder := range holders {
			prefix, cursor, enough := receivedKey(holder, ""), tx.In(store.Received).Cursor(), len(secrets)+briefReceived+1
			for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix) && len(secrets) < enough; key, _ = cursor.Next() {
				if name := string(key[len(prefix):]); sees.has(name) {
					secrets = append(secrets, name)
				}
			}
		}
		return nil
	})
	slices.Sort(secrets)
	secrets = slices.Compact(secrets)
	return secrets[:min(len(secrets), briefReceived)], len(secrets) > briefReceived, err
}

// heldTarget is a held push whose versions are yet to be listed.
type heldTarget struct {
	api.Held
	offer   offer
	written wire.Stamp
	// mentioned is those of a query's words that are part of its secrets' names.
	mentioned []string
}

func (h *Hub) pageOfHeld(sees scope, q api.Query, room int) api.Page[api.HeldBrief] {
	pushes := h.heldTargets(sees, wordsOf(q))
	slices.SortStableFunc(pushes, func(a, b heldTarget) int { return cmp.Compare(b.Change, a.Change) })
	found := listing[heldTarget, *heldTarget]{
		urgency: func(p *heldTarget) int { return slices.Index(api.TargetStates, p.State) },
		matches: func(p *heldTarget) bool {
			return allows(q.Name, p.Target) && allows(q.Node, p.Node) && allows(q.Change, p.Change) && allows(q.State, string(p.State))
		},
		words: func(p *heldTarget) []string { return append([]string{p.Node, p.Target}, p.mentioned...) },
		show:  func(p *heldTarget) *heldTarget { return p },
	}.page(pushes, q)

	page := api.Page[api.HeldBrief]{Offset: found.Offset, Matching: found.Matching}
	for _, p := range found.Items {
		brief, versions := api.HeldBrief{Held: p.Held}, p.offer.versions()
		most, ahead := max(briefNames, room/len(found.Items)), h.vault.Lacks(p.written)
		for i := range versions {
			switch v := &versions[i]; {
			case v.Revision <= p.written.Revision && !ahead:
				brief.Unchanged++
			case len(brief.Secrets) == most:
				brief.MoreNew++
			default:
				brief.Secrets = append(brief.Secrets, api.HeldSecret{Ref: api.Ref{Name: v.Name, Version: v.Number}, New: true})
			}
		}
		page.Items = append(page.Items, brief)
	}
	return page
}

// heldTargets finds the pushes that lie wholly in the scope. It looks at the
// versions outside the lock, and once for all the targets that share them.
func (h *Hub) heldTargets(sees scope, words []string) (visible []heldTarget) {
	var pushes []heldTarget
	h.eachSession(func(node *registry.Node, s *session) {
		for _, t := range s.targets {
			if view := h.viewTarget(node, s, t); view.State == wire.Held || view.State == wire.Denied {
				p := heldTarget{offer: h.offerFor(node, t, nil), written: t.Written}
				p.Held = api.Held{HeldRef: api.HeldRef{NodeID: s.id, Target: t.Name, Stamp: p.offer.hash}, Node: node.Name, State: view.State, Reason: view.Reason}
				if t.RequireApproval {
					p.Approvers = s.approvers
				}
				pushes = append(pushes, p)
			}
		}
	})
	contents := map[wire.Digest]heldContent{}
	for _, p := range pushes {
		content, known := contents[p.Stamp]
		if !known {
			content = contentOf(p.offer.versions(), sees, words)
			contents[p.Stamp] = content
		}
		if p.Change, p.mentioned = content.change, content.mentioned; !content.hidden {
			visible = append(visible, p)
		}
	}
	return visible
}

type heldContent struct {
	change    uint64
	hidden    bool
	mentioned []string
}

func contentOf(versions []vault.Version, sees scope, words []string) (c heldContent) {
	var secrets []string
	for i := range versions {
		v := &versions[i]
		if c.change, c.hidden = max(c.change, v.Revision), c.hidden || !sees.has(v.Name); len(words) > 0 {
			secrets = append(secrets, v.Name)
		}
	}
	c.mentioned = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !mentions(secrets, []string{word}) })
	return c
}
