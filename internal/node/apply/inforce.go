package apply

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"postern/internal/names"
	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/render"
	"postern/internal/seal"
	"postern/internal/secret"
)

var errWithdrawn = errors.New("it has a secret that was purged or is no longer granted")

// inForce is the record of the files as a service would read them now.
func (t *target) inForce() *ledger.Record { return cmp.Or(t.inPlace, t.record) }

// InForce returns the record of a target's files, with its envelope. It waits for
// no pass, since the caller may be the very service that a pass is restarting.
func (e *Engine) InForce(name string) (*ledger.Record, error) {
	e.stowing.Lock()
	defer e.stowing.Unlock()
	r, err := e.usableRecord(name)
	if err != nil {
		return nil, err
	}
	values, err := e.ledger.Inline(r.Values)
	return r.WithValues(values), err
}

func (e *Engine) usableRecord(name string) (*ledger.Record, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	t := e.find(name)
	if t == nil {
		return nil, errors.New("the running node does not know it: reload the node")
	}
	r := t.inForce()
	err := checkUsable(t.config, r)
	replaced := t.inPlace != nil && t.next != nil && t.next != t.record.Values
	switch report := t.report(); {
	case t.takenBack && !replaced:
		return nil, errors.New("the hub has taken its values back")
	case r.WithdrawnBy(e.recentWithdrawals):
		return nil, errWithdrawn
	case errors.Is(err, errNoValues) && report.Reason != "":
		return nil, fmt.Errorf("%w: it is %s: %s", err, report.State, report.Reason)
	}
	return r, err
}

var errNoValues = errors.New("the node has no values of it")

// checkUsable says why a program may not be given the values in a target's record.
func checkUsable(c *config.Target, r *ledger.Record) error {
	switch {
	case r.Observed || c.Observe:
		return errors.New("it only observes, so none of its values is in force")
	case r.Values == nil || r.Layout == nil:
		return errNoValues
	case r.Layout.Format == render.Template && *c.RequireApproval:
		// A value that leaves the text as it is needs no approval, so the cache may have some that got none.
		return errors.New("its approvals cover the template's text, and not each value: use a target with another format")
	}
	return nil
}

// Variables opens a record's values, and returns them by key as its files have them. The caller clears them.
func Variables(l *ledger.Ledger, r *ledger.Record) (secret.Set, error) {
	opened, err := l.OpenValues(r.Values)
	defer opened.Clear()
	if err != nil {
		return nil, err
	}
	byKey, err := render.New(render.Directory, r.Layout.Secrets, "")
	if err != nil {
		return nil, err
	}
	// In other formats a later secret overrides an earlier one with the same key. A template uses both.
	if r.Layout.Format == render.Template {
		origins := byKey.Origins(opened)
		for _, name := range slices.Sorted(maps.Keys(opened)) {
			selected := slices.ContainsFunc(r.Layout.Secrets, func(s names.Selector) bool { return s.Matches(name) })
			if key := names.Key(name); selected && name != seal.ApprovalField && origins[key] != name {
				return nil, fmt.Errorf("%s and %s would both be the variable %s: use a target with another format",
					name, origins[key], key)
			}
		}
	}
	return byKey.Render(opened)
}
