package checks

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/checkrule"
	"postern/internal/hub/checkseries"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

func newResult(outcome wire.Outcome, node string) Result {
	return Result{
		Verdict: outcome.Verdict, Reason: outcome.Reason, Node: node,
		Time: time.Now().UTC().Truncate(time.Millisecond), LatencyUS: outcome.LatencyUS,
		CertStart: dateOf(outcome.CertStart), CertExpiry: dateOf(outcome.CertExpiry),
		ClientCertStart: dateOf(outcome.ClientCertStart), ClientCertExpiry: dateOf(outcome.ClientCertExpiry),
	}
}

func dateOf(millis wire.Millis) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return millis.Time().UTC()
}

// series is a check's results: all of them, or with Each one node's.
type series struct {
	checkseries.Series
	running *job
	waiters []func(Result)
}

// stranded reports whether s waits for a node to come online.
func (s *series) stranded() bool { return s.running == nil && strings.HasPrefix(s.Last.Reason, noNode) }

func (s *series) tell(r Result) {
	for _, waiter := range s.waiters {
		waiter(r)
	}
	s.waiters = nil
}

// loadHistory returns the stored series of the rules that the board lacks, and
// deletes those of checks that are gone.
func (b *Board) loadHistory(tx store.Tx, rules []*checkrule.Rule) (map[string]map[string]*series, error) {
	stored, configured := map[string]map[string]*series{}, make(map[string]bool, len(rules))
	for _, rule := range rules {
		configured[rule.Name] = true
		b.mu.Lock()
		known := b.checks[rule.Name] != nil
		b.mu.Unlock()
		if known {
			continue
		}
		var history map[string]*series
		if _, err := tx.GetJSON(store.CheckHistory, rule.Name, &history); err != nil {
			return nil, err
		}
		stored[rule.Name] = history
	}
	return stored, tx.DeleteWhere(store.CheckHistory, "", func(name string) bool { return !configured[name] })
}

// SaveOften keeps the stored history seconds behind while wanted is true, for a standby that may take
// over at any moment. A large history is saved less often, since all of it crosses the network.
func (b *Board) SaveOften(ctx context.Context, wanted func() bool) error {
	const leastGap, bytesPerSecond = 2 * time.Second, 16 << 10
	for gap := leastGap; backoff.Sleep(ctx, gap, nil); {
		if wanted() {
			written, _ := b.save() // the next Save reports it
			gap = max(leastGap, time.Duration(written/bytesPerSecond)*time.Second)
		}
	}
	return nil
}

// Save stores the history, a little at a time so that no change waits long behind it.
func (b *Board) Save() error {
	_, err := b.save()
	return err
}

func (b *Board) save() (written int, _ error) {
	const atOnce = 200
	if err := b.savePauses(); err != nil {
		return 0, err
	}
	b.mu.Lock()
	var unsaved []*check
	for _, c := range b.checks {
		if c.unsaved {
			unsaved = append(unsaved, c)
		}
	}
	b.mu.Unlock()
	for some := range slices.Chunk(unsaved, atOnce) {
		rows := make(map[string]json.RawMessage, len(some))
		for _, c := range some {
			b.mu.Lock()
			c.unsaved = false
			name, entries := c.Name, c.entries(nil)
			b.mu.Unlock()
			copies := make(map[string]series, len(entries))
			b.visit(entries, func(e entry) {
				saved := *e.series
				saved.CheckHistory = e.CloneHistory()
				copies[e.key] = saved
			})
			var err error
			if rows[name], err = json.Marshal(copies); err != nil {
				return written, err
			}
			written += len(rows[name])
		}
		err := b.db.Update(func(tx store.Tx) error {
			for name, row := range rows {
				if err := tx.In(store.CheckHistory).Put([]byte(name), row); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
