package checks

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/checkrule"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// The board keeps what the admin API shows.
type (
	// Result is what a check found, and where.
	Result = api.CheckResult
	// Summary is a check's present state.
	Summary = api.CheckSummary
	// Detail is a check's rule and history.
	Detail = api.CheckDetail
	// Series is a Summary with its history.
	Series = api.CheckSeries
	// History is what is stored of a series.
	History = api.CheckHistory
	// Sample is a result in brief.
	Sample = api.CheckSample
	// Tally counts the verdicts of one hour or day.
	Tally = api.CheckTally
)

// entry is one series of a check.
type entry struct {
	rule *checkrule.Rule
	key  string
	*series
}

// entries appends c's series to list. It needs b.mu.
func (c *check) entries(list []entry) []entry {
	for key, s := range c.series {
		list = append(list, entry{c.Rule, key, s})
	}
	return list
}

// visit goes through entries by check and node. It holds b.mu for one at a time,
// since every reply needs that lock and a check can have a series for every node.
func (b *Board) visit(entries []entry, see func(entry)) {
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.rule.Name, b.rule.Name), cmp.Compare(a.key, b.key)) })
	for _, e := range entries {
		b.mu.Lock()
		see(e)
		b.mu.Unlock()
	}
}

// summarise needs b.mu.
func (b *Board) summarise(e entry) Summary {
	summary := Summary{
		Name: e.rule.Name, Kind: e.rule.Probe.Kind, Each: e.rule.Each, CheckResult: e.Last,
		MutedUntil: b.mutedUntil(e.rule.Name), Secrets: e.rule.Secrets(),
	}
	summary.Uptime24h, summary.Uptime30d = e.Uptimes()
	summary.Node = cmp.Or(e.key, e.Last.Node)
	summary.CertStart, summary.CertExpiry = e.CertStart, e.CertExpiry
	summary.ClientCertStart, summary.ClientCertExpiry = e.ClientCertStart, e.ClientCertExpiry
	if len(e.Changes) > 0 {
		summary.Since = e.Changes[len(e.Changes)-1].Time
	} else {
		summary.Verdict, summary.Reason = wire.Unmeasured, "not yet run"
	}
	return summary
}

// List returns every check, by name.
func (b *Board) List() []Summary {
	b.mu.Lock()
	entries := make([]entry, 0, len(b.checks))
	for _, c := range b.checks {
		entries = c.entries(entries)
	}
	b.mu.Unlock()
	list := make([]Summary, 0, len(entries))
	b.visit(entries, func(e entry) { list = append(list, b.summarise(e)) })
	return list
}

// Show returns one check.
func (b *Board) Show(name string) (Detail, error) {
	b.mu.Lock()
	c, err := b.find(name)
	if err != nil {
		b.mu.Unlock()
		return Detail{}, err
	}
	rule, entries := c.Rule, c.entries(nil)
	b.mu.Unlock()
	detail := Detail{Rule: (*api.CheckRule)(rule), Series: make([]Series, 0, len(entries))}
	b.visit(entries, func(e entry) {
		detail.Series = append(detail.Series, Series{CheckSummary: b.summarise(e), CheckHistory: e.CloneHistory()})
	})
	return detail, nil
}

// Recall adds the history to a Summary from List.
func (b *Board) Recall(summary Summary) Series {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := ""
	if summary.Each {
		key = summary.Node
	}
	if c := b.checks[summary.Name]; c != nil && c.series[key] != nil {
		return Series{CheckSummary: summary, CheckHistory: c.series[key].CloneHistory(), Service: c.Probe.Service(), Every: c.Every}
	}
	return Series{CheckSummary: summary}
}

// Trouble is what a series gives alerts to go by.
type Trouble struct {
	Check string
	// Node is set only with each = true.
	Node  string
	Muted bool
	// Stale says that no verdict has come since the hub started, so that all but Blind may be out of date.
	Stale                             bool
	AlertAfter                        int
	Failures, Blind                   int
	Failure, Last                     Result
	CertStart, CertExpiry             time.Time
	ClientCertStart, ClientCertExpiry time.Time
}

// Troubles returns every series that is not known to be up, or with a certificate that expires before soon.
func (b *Board) Troubles(soon time.Time) (troubles []Trouble) {
	isSoon := func(expiry time.Time) bool { return !expiry.IsZero() && expiry.Before(soon) }
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.checks {
		for key, s := range c.series {
			if !s.Measured || s.Last.Verdict != wire.Up || isSoon(s.CertExpiry) || isSoon(s.ClientCertExpiry) {
				muted := !b.mutedUntil(c.Name).IsZero()
				troubles = append(troubles, Trouble{
					c.Name, key, muted, !s.Measured, c.AlertAfter, s.Failures, s.Blind, s.Failure, s.Last,
					s.CertStart, s.CertExpiry, s.ClientCertStart, s.ClientCertExpiry,
				})
			}
		}
	}
	return troubles
}

const (
	mutesRow = "mutes"
	// All stands for every check in Mute.
	All = api.AllChecks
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
		switch {
		case until.After(time.Now()):
		case name == All:
			clear(mutes)
		case mutes[All].After(time.Now()):
			return api.CodeConflict.Errorf("every check is muted: run `postern checks unmute --all`, and mute those that should stay so")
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
