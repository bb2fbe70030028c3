package alerts

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"postern/internal/hub/store"
)

// refusalsShownFor is how long a refusal stays in the hub's status, and an alert of its own.
const refusalsShownFor = 24 * time.Hour

// refusals is the notices that one webhook did not take or had no room for, and that were given up.
type refusals struct {
	Count int       `json:"count"`
	Last  string    `json:"last"`
	Time  time.Time `json:"time"`
}

func (r refusals) areRecent() bool { return time.Since(r.Time) < refusalsShownFor }

func refusalsRow(webhook string) string { return rowsOfWebhooks + webhook + "/refusals" }

// giveUp takes a notice out of the way of later ones. The log keeps its text, and an
// alert that still fires is offered again after a reload or a restart.
func (a *Alerts) giveUp(r *receiver, q queued, why error) error {
	a.log.Error("a webhook refuses an alert, which is given up",
		"webhook", r.Name, "status", q.Status, "kind", q.Kind, "subject", q.Subject, "message", q.Message, "error", why)
	return a.db.Update(func(tx store.Tx) error {
		err := r.dequeue(tx, q)
		if q.Status == firing && tx.In(store.Firing).Get([]byte(q.key())) != nil {
			err = errors.Join(err, tx.PutJSON(store.Meta, r.untoldRow(q.Condition), true))
		}
		return errors.Join(err, r.countMissed(tx, q.Notice, why))
	})
}

// countMissed has status and an alert say that r will never get n.
func (r *receiver) countMissed(tx store.Tx, n Notice, why error) error {
	if n.Kind == "webhook" { // or that alert would feed itself
		return nil
	}
	var record refusals
	_, err := tx.GetJSON(store.Meta, refusalsRow(r.Name), &record)
	if !record.areRecent() {
		record.Count = 0
	}
	record = refusals{record.Count + 1, fmt.Sprintf("%s %s, %s: %v", n.Kind, n.Subject, n.Status, why), time.Now().UTC()}
	return errors.Join(err, tx.PutJSON(store.Meta, refusalsRow(r.Name), record))
}

// Refused describes what each webhook has refused lately.
func (a *Alerts) Refused() map[string]string {
	a.mu.Lock()
	webhooks := slices.Collect(maps.Keys(a.receivers))
	a.mu.Unlock()
	refused := map[string]string{}
	_ = a.db.View(func(tx store.Tx) error { // a database that cannot be read shows in every command
		for _, name := range webhooks {
			var record refusals
			if found, _ := tx.GetJSON(store.Meta, refusalsRow(name), &record); found && record.areRecent() {
				refused[name] = fmt.Sprintf("%d so far, the last at %s (%s)", record.Count, record.Time.Format(time.RFC3339), record.Last)
			}
		}
		return nil
	})
	return refused
}
