package dashboard

import (
	"context"
	"slices"

	"postern/internal/hub/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/checks"
	"postern/internal/hub/rollout"
	"postern/internal/localapi"
)

// How many rows a page has. A check's row carries its history, so they are few.
const (
	nodeRows      = 60
	checkRows     = 25
	fleetChecks   = 5
	heldRows      = 100
	auditRows     = 100
	mostAuditRows = 1000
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
	if err := s.overview(ctx, v, api.OverviewRequest{Checks: api.Query{Node: name, Limit: checkRows}}); err != nil {
		return err
	}
	detail, err := ask(ctx, s.hub, api.ShowNode, name)
	detail.SortTargets()
	v.Body = detail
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
	v.Body = (*checks.Series)(nil)
	if len(v.Checks.Items) > 0 {
		slices.Reverse(v.Checks.Items[0].Changes)
		v.Body = &v.Checks.Items[0]
	}
	return err
}

func (s *site) rollouts(ctx context.Context, v *view) error {
	v.Tab, v.Title = "rollouts", "Rollouts"
	if err := s.overview(ctx, v, api.OverviewRequest{}); err != nil {
		return err
	}
	latest, err := ask(ctx, s.hub, api.ListRollouts, localapi.None{})
	v.Body = slices.DeleteFunc(latest, func(r api.Rollout) bool { return r.State != rollout.Done && r.State != rollout.Aborted })
	return err
}

// audit does not refresh under a filter, for which the hub may read its whole log.
func (s *site) audit(ctx context.Context, v *view) error {
	request := api.AuditRequest{Limit: min(max(v.number("rows"), auditRows), mostAuditRows), Prefix: v.Params.Get("name"), Node: v.Params.Get("node")}
	v.Tab, v.Title, v.Still = "audit", "Audit trail", v.Filtered() || request.Limit > auditRows
	if err := s.overview(ctx, v, api.OverviewRequest{}); err != nil {
		return err
	}
	rows, err := ask(ctx, s.hub, localapi.Call[api.AuditRequest, []audit.Entry](api.Audit), request)
	slices.Reverse(rows)
	v.Body = struct {
		Rows       []audit.Entry
		Full, Most bool
		MostRows   int
	}{rows, len(rows) == request.Limit, request.Limit == mostAuditRows, mostAuditRows}
	return err
}
