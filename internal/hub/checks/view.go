package checks

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Summary is a check's present state, or with each = true its state on one node.
type Summary struct {
	Name string         `json:"name"`
	Kind wire.ProbeKind `json:"kind"`
	Each bool           `json:"each,omitempty"`
	Result
	// Since is when the result last changed.
	Since      time.Time `json:"since,omitzero"`
	Uptime24h  *float64  `json:"uptime_24h"`
	Uptime30d  *float64  `json:"uptime_30d"`
	MutedUntil time.Time `json:"muted_until,omitzero"`
	// Secrets are the names that it logs in with.
	Secrets []string `json:"secrets"`
}

// Detail is a check's rule and history.
type Detail struct {
	Rule   *Rule    `json:"rule"`
	Series []Series `json:"series"`
}

// Series is a Summary with its history.
type Series struct {
	Summary
	History
}

// eachSeries visits c's series by node, or a blank one if it has yet to run. It needs b.mu.
func (b *Board) eachSeries(c *check, visit func(Summary, *series)) {
	all := c.series
	if len(all) == 0 {
		all = map[string]*series{"": {}}
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		s := all[key]
		summary := Summary{
			Name: c.Name, Kind: c.Probe.Kind, Each: c.Each, Result: s.Last, MutedUntil: b.mutedUntil(c.Name), Secrets: c.Secrets(),
			Uptime24h: uptime(s.Hours, keptHours*time.Hour), Uptime30d: uptime(s.Days, keptDays*24*time.Hour),
		}
		if summary.Node, summary.CertExpiry = cmp.Or(key, s.Last.Node), s.CertExpiry; len(s.Changes) > 0 {
			summary.Since = s.Changes[len(s.Changes)-1].Time
		} else {
			summary.Verdict, summary.Reason = wire.Unmeasured, "not yet run"
		}
		visit(summary, s)
	}
}

// List returns every check, by name.
func (b *Board) List() []Summary {
	b.mu.Lock()
	defer b.mu.Unlock()
	list := make([]Summary, 0, len(b.checks))
	for _, name := range slices.Sorted(maps.Keys(b.checks)) {
		b.eachSeries(b.checks[name], func(summary Summary, _ *series) { list = append(list, summary) })
	}
	return list
}

// Show returns one check.
func (b *Board) Show(name string) (Detail, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c, err := b.find(name)
	if err != nil {
		return Detail{}, err
	}
	detail := Detail{Rule: c.Rule}
	b.eachSeries(c, func(summary Summary, s *series) {
		detail.Series = append(detail.Series, Series{summary, s.clone()})
	})
	return detail, nil
}

// Trouble is what a series gives alerts to go by.
type Trouble struct {
	Check string
	// Node is set only with each = true.
	Node                string
	Muted               bool
	AlertAfter          int
	Failures, Blind     int
	Failure, LastResult Result
	CertExpiry          time.Time
}

// EachTrouble visits every series that is not plainly up, or whose certificate expires before soon.
func (b *Board) EachTrouble(soon time.Time, visit func(Trouble)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.checks {
		for key, s := range c.series {
			if s.Last.Verdict != wire.Up || !s.CertExpiry.IsZero() && s.CertExpiry.Before(soon) {
				visit(Trouble{c.Name, key, !b.mutedUntil(c.Name).IsZero(), c.AlertAfter, s.Failures, s.Blind, s.Failure, s.Last, s.CertExpiry})
			}
		}
	}
}

const (
	mutesRow = "mutes"
	// All stands for every check in Mute.
	All = "*"
)

// mutedUntil needs b.mu.
func (b *Board) mutedUntil(name string) (until time.Time) {
	for _, key := range []string{name, All} {
		if end := b.mutes[key]; end.After(until) && end.After(time.Now()) {
			until = end
		}
	}
	return until
}

// Mute keeps checks from raising alerts until the given time, in tx. They
// still run. A time in the past ends the mute, and for All ends every one.
func (b *Board) Mute(tx store.Tx, checks []string, until time.Time) error {
	mutes := map[string]time.Time{}
	if _, err := tx.GetJSON(store.Meta, mutesRow, &mutes); err != nil {
		return err
	}
	for _, name := range checks {
		if name == All && until.Before(time.Now()) {
			clear(mutes)
		}
		mutes[name] = until
	}
	maps.DeleteFunc(mutes, func(_ string, end time.Time) bool { return end.Before(time.Now()) })
	tx.OnCommit(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.mutes = mutes
		b.Changed.Raise()
	})
	return tx.PutJSON(store.Meta, mutesRow, mutes)
}
