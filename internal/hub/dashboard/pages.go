package dashboard

import (
	"context"
	"slices"
	"strings"
	"time"

	"postern/internal/api"
	"postern/internal/names"
)

// How many rows a page has. A check's row carries its history, so they are few.
const (
	nodeRows    = 60
	checkRows   = 25
	fleetChecks = 5
	heldRows    = 100
	secretRows  = 100
	auditRows   = 100
)

// overview gives every page its header, and most their content.
func (s *site) overview(ctx context.Context, v *view, request api.OverviewRequest) (err error) {
	v.Overview, err = ask(ctx, s.hub, api.GetOverview, request)
	return err
}

func (s *site) fleet(ctx context.Context, v *view) error {
	v.Tab, v.Title = "fleet", "Fleet"
	request := api.OverviewRequest{Nodes: v.query(nodeRows)}
	if !v.Filtered() {
		request.Checks.Limit = fleetChecks
	}
	err := s.overview(ctx, v, request)
	v.Body = pagerOf(v, v.Nodes, nodeRows)
	return err
}

func (s *site) node(ctx context.Context, v *view) error {
	name := v.Params.Get("name")
	v.Tab, v.Title = "fleet", name
	err := s.overview(ctx, v, api.OverviewRequest{Node: &name, Checks: api.Query{Node: name, Limit: checkRows}})
	v.Node.SortTargets()
	return err
}

func (s *site) checks(ctx context.Context, v *view) error {
	v.Tab, v.Title = "checks", "Checks"
	err := s.overview(ctx, v, api.OverviewRequest{Checks: v.query(checkRows)})
	v.Body = pagerOf(v, v.Checks, checkRows)
	return err
}

func (s *site) check(ctx context.Context, v *view) error {
	v.Tab, v.Title = "checks", v.Params.Get("name")
	err := s.overview(ctx, v, api.OverviewRequest{Checks: v.query(1)})
	v.Body = (*api.CheckSeries)(nil)
	if len(v.Checks.Items) > 0 {
		c := &v.Checks.Items[0]
		c.Changes = changesWithGaps(*c, time.Now())
		slices.Reverse(c.Changes)
		v.Body = c
	}
	return err
}

func (s *site) rollouts(ctx context.Context, v *view) error {
	v.Tab, v.Title = "rollouts", "Rollouts"
	return s.overview(ctx, v, api.OverviewRequest{})
}

func (s *site) secrets(ctx context.Context, v *view) error {
	v.Tab, v.Title = "secrets", "Secrets"
	err := s.overview(ctx, v, api.OverviewRequest{Secrets: v.query(secretRows)})
	v.Body = pagerOf(v, v.Secrets, secretRows)
	return err
}

func (s *site) changes(ctx context.Context, v *view) error {
	v.Tab, v.Title = "changes", "Changes"
	return s.overview(ctx, v, api.OverviewRequest{ChangesBefore: new(uint64(v.number("before")))})
}

func (s *site) hubs(ctx context.Context, v *view) error {
	v.Tab, v.Title = "hubs", "Hubs"
	return s.overview(ctx, v, api.OverviewRequest{})
}

// audit refreshes only the newest rows with no filter, for which the hub need not search.
func (s *site) audit(ctx context.Context, v *view) error {
	request := api.AuditRequest{
		Limit: auditRows, Before: uint64(v.number("before")),
		Prefix: strings.TrimSpace(v.Params.Get("name")), Node: strings.TrimSpace(v.Params.Get("node")),
		Actor: strings.TrimSpace(v.Params.Get("actor")),
	}
	v.Tab, v.Title, v.Still = "audit", "Audit trail", v.Filtered() || request.Actor != "" || request.Before > 0
	if _, err := names.ParsePrefix(request.Prefix); err != nil && request.Prefix != "" {
		v.Body = err.Error()
		return s.overview(ctx, v, api.OverviewRequest{})
	}
	return s.overview(ctx, v, api.OverviewRequest{Audit: &request})
}
