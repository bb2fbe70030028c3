package hub

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"postern/internal/hub/api"
	"postern/internal/hub/checks"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// ListChecks reports every check.
func (h *Hub) ListChecks(Caller, none) ([]checks.Summary, error) { return h.checks.List(), nil }

// ShowCheck reports one check, with its history.
func (h *Hub) ShowCheck(_ Caller, name string) (checks.Detail, error) { return h.checks.Show(name) }

// RunCheck runs a check now, and emits its results.
func (h *Hub) RunCheck(ctx context.Context, caller Caller, name string, emit func([]checks.Result) error) error {
	return h.perform(caller, "run-check", nil, func(act) error {
		results, err := h.checks.Run(ctx, name)
		if err != nil {
			return err
		}
		return emit(results)
	})
}

// Mute keeps checks from raising alerts for a time.
func (h *Hub) Mute(caller Caller, request api.MuteRequest) (none, error) {
	return none{}, h.perform(caller, "mute", nil, func(a act) error {
		for _, name := range request.Checks {
			if _, err := h.checks.Rule(name); err != nil && name != checks.All {
				return err
			}
		}
		a.Detail = wire.Printable(fmt.Sprintf("%s for %s", strings.Join(request.Checks, " "), request.For))
		until := now().Add(request.For)
		return h.db.Update(func(tx store.Tx) error { return errors.Join(a.record(tx), h.checks.Mute(tx, request.Checks, until)) })
	})
}

// checksUsing names the checks that log in with any of the secrets.
func (h *Hub) checksUsing(secrets []string) []string {
	using := []string{}
	for _, rule := range h.checks.Using(secrets) {
		using = append(using, rule.Name)
	}
	return using
}
