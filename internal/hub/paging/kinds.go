package paging

import (
	"cmp"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/approvals"
	"postern/internal/hub/checks"
	"postern/internal/wire"
)

// briefNames is at least how many of a push's names a page lists.
const briefNames = 8

// Checks pages checks, the worst first. recall adds the history of those that are shown.
func Checks(summaries []checks.Summary, q api.Query, recall func(checks.Summary) checks.Series) api.Page[checks.Series] {
	return listing[checks.Summary, checks.Series]{
		urgency: func(c *checks.Summary) int { return slices.Index(api.Verdicts, c.Verdict) },
		matches: func(c *checks.Summary) bool {
			return allows(q.Name, c.Name) && allows(q.Node, c.Node) &&
				(allows(q.State, string(c.Verdict)) || q.State == api.Problems && c.Verdict != wire.Up)
		},
		words: func(c *checks.Summary) []string {
			return append([]string{c.Name, string(c.Kind), c.Node}, c.Secrets...)
		},
		show: func(c *checks.Summary) checks.Series { return recall(*c) },
	}.page(summaries, q)
}

// Held pages held pushes, the newest change first. It shares room for names among the pushes on the page.
func Held(reviews []approvals.Review, q api.Query, room int, mayDecide func(names []string) bool) api.Page[api.HeldBrief] {
	approvals.Sort(reviews)
	slices.SortStableFunc(reviews, func(a, b approvals.Review) int { return cmp.Compare(b.Change, a.Change) })
	mentioned := map[*approvals.Difference][]string{} // those of the query's words that are part of the secrets' names
	found := listing[approvals.Review, *approvals.Review]{
		urgency: func(r *approvals.Review) int { return slices.Index(heldStates, r.State) },
		matches: func(r *approvals.Review) bool {
			return allows(q.Name, r.Target) && allows(q.Node, r.Node) && allows(q.Change, r.Change) && allows(q.State, string(r.State))
		},
		words: func(r *approvals.Review) []string {
			if _, known := mentioned[r.Difference]; !known {
				var secrets []string
				for _, s := range slices.Concat(r.Secrets, r.Removed) {
					secrets = append(secrets, s.Name)
				}
				mentioned[r.Difference] = slices.DeleteFunc(wordsOf(q), func(word string) bool { return !mentions(secrets, []string{word}) })
			}
			return append([]string{r.Node, r.Target}, mentioned[r.Difference]...)
		},
		show: func(r *approvals.Review) *approvals.Review { return r },
	}.page(reviews, q)

	page := api.Page[api.HeldBrief]{Offset: found.Offset, Matching: found.Matching}
	for _, r := range found.Items {
		shown := min(len(r.Differing), max(briefNames, room/len(found.Items)))
		brief := api.HeldBrief{Held: r.Held, MoreNew: len(r.Differing) - shown, Unchanged: r.Unchanged, MayDecide: mayDecide(r.Covered)}
		brief.Secrets, brief.Removed = r.Differing[:shown], nil
		page.Items = append(page.Items, brief)
	}
	return page
}

// heldStates has the most urgent first.
var heldStates = []wire.TargetState{wire.Held, wire.Denied, api.Approved}
