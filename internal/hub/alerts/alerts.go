// Package alerts tells webhooks when a condition begins and ends. The hub says
// which conditions hold; the difference from last time is queued in hub.db, so
// neither a restart nor an unreachable receiver loses or repeats an alert.
package alerts

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Condition is something that is wrong. Kind and Subject identify it.
type Condition struct {
	Kind    config.AlertKind  `json:"kind"`
	Class   config.AlertClass `json:"class"`
	Subject string            `json:"subject"`
	Message string            `json:"message"`
	// Undecided neither raises the alert nor ends it.
	Undecided bool `json:"-"`
	// Node is set if one node can bring it about.
	Node wire.NodeID `json:"-"`
}

func (c Condition) key() string { return string(c.Kind) + " " + c.Subject }

// Notice is one message to a receiver. It is the body of the JSON format.
type Notice struct {
	// ID stays the same over retries.
	ID string `json:"id"`
	// Status is "firing" or "resolved".
	Status string `json:"status"`
	Condition
	Time time.Time `json:"time"`
}

func newNotice(status string, c Condition) Notice {
	if status == resolved {
		c.Message = c.ending()
	}
	return Notice{rand.Text(), status, c, time.Now().UTC().Truncate(time.Second)}
}

// maxQueued is how many notices wait for one receiver before new alerts wait outside its queue.
const maxQueued = 20_000

// nodePace is how fast one node may raise alerts, so that its flapping cannot
// push others out of the queue. What still holds is raised later.
var nodePace = backoff.Pace{Burst: 2 * wire.MaxTargets, Gap: 10 * time.Second}

// Alerts is safe for concurrent use, with one caller of Update at a time.
type Alerts struct {
	// MaySend, if set, is asked before each message. A hub that was deposed would repeat those of the next.
	MaySend func(context.Context) error

	db     *store.DB
	log    *slog.Logger
	firing map[string]Condition
	paces  map[wire.NodeID]time.Time

	mu           sync.Mutex
	receivers    map[string]*receiver
	reconfigured backoff.Signal
	// newcomers says that a receiver may have yet to hear of what is firing.
	newcomers atomic.Bool
}

// Open loads the alerts that were firing.
func Open(db *store.DB, log *slog.Logger) (*Alerts, error) {
	a := &Alerts{db: db, log: log, firing: map[string]Condition{}, paces: map[wire.NodeID]time.Time{}, reconfigured: backoff.NewSignal()}
	return a, db.View(func(tx store.Tx) error {
		return store.EachJSON(tx, store.Firing, func(key string, c *Condition) { a.firing[key] = *c })
	})
}

// Configure replaces the webhooks, and drops what was queued for those that are
// gone. The next Update tells each of what is firing, if it has yet to hear of that.
func (a *Alerts) Configure(webhooks []config.Webhook) error {
	receivers := map[string]*receiver{}
	for _, w := range webhooks {
		receivers[w.Name] = &receiver{Webhook: w, log: a.log, client: newClient(w.CA), wake: backoff.NewSignal(), failure: w.Fault}
	}
	return a.db.Update(func(tx store.Tx) error {
		tx.OnCommit(func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			for name, r := range receivers {
				if old := a.receivers[name]; old != nil && old.URL == r.URL {
					r.notBefore = old.notBefore
				}
			}
			a.receivers = receivers
			a.newcomers.Store(true)
			a.reconfigured.Raise()
		})
		isGone := func(name string) bool { return receivers[name] == nil }
		return errors.Join(
			a.logWaiting(tx, isGone),
			tx.DeleteWhere(store.Outbox, "", isGone),
			tx.DeleteWhere(store.Meta, rowsOfWebhooks, func(row string) bool { return isGone(webhookOf(row)) }),
		)
	})
}

// logWaiting writes to the log, once tx commits, the notices that wait for some webhooks.
func (a *Alerts) logWaiting(tx store.Tx, isChosen func(webhook string) bool) error {
	outbox := tx.In(store.Outbox)
	return outbox.ForEach(func(key, _ []byte) error {
		webhook, queue := string(key), outbox.Bucket(key)
		if queue == nil || !isChosen(webhook) {
			return nil
		}
		return queue.ForEach(func(_, row []byte) error {
			notice := string(row)
			tx.OnCommit(func() {
				a.log.Error("a webhook is gone, so its alert is given up", "webhook", webhook, "notice", notice)
			})
			return nil
		})
	})
}

// Update takes all the conditions that hold now.
func (a *Alerts) Update(conditions []Condition) error {
	maps.DeleteFunc(a.paces, func(_ wire.NodeID, full time.Time) bool { return full.Before(time.Now()) })
	var notices []Notice
	holding := make(map[string]bool, len(conditions))
	for _, c := range conditions {
		if _, known := a.firing[c.key()]; !known && !c.Undecided && a.allow(c.Node) {
			notices = append(notices, newNotice(firing, c))
		}
		holding[c.key()] = true
	}
	for _, key := range slices.Sorted(maps.Keys(a.firing)) {
		if !holding[key] {
			notices = append(notices, newNotice(resolved, a.firing[key]))
		}
	}
	catchUp := a.newcomers.Swap(false)
	if !catchUp && notices == nil {
		return nil
	}
	if err := a.db.Update(func(tx store.Tx) error { return a.enqueue(tx, notices, catchUp) }); err != nil {
		a.newcomers.CompareAndSwap(false, catchUp)
		return fmt.Errorf("queue alerts: %w", err)
	}
	for _, n := range notices {
		if delete(a.firing, n.key()); n.Status == firing {
			a.firing[n.key()] = n.Condition
		}
		a.log.Info("alert "+n.Status, "kind", n.Kind, "subject", n.Subject)
	}
	return nil
}

func (a *Alerts) allow(node wire.NodeID) bool {
	if node == "" {
		return true
	}
	if nodePace.AllowedAt(a.paces[node]).After(time.Now()) {
		return false
	}
	a.paces[node] = nodePace.Spend(a.paces[node], 1)
	return true
}

const (
	firing   = "firing"
	resolved = "resolved"
)

func (a *Alerts) enqueue(tx store.Tx, notices []Notice, catchUp bool) (err error) {
	for _, n := range notices {
		if n.Status == firing {
			err = errors.Join(err, tx.PutJSON(store.Firing, n.key(), n.Condition))
		} else {
			err = errors.Join(err, tx.In(store.Firing).Delete([]byte(n.key())))
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.receivers {
		err = errors.Join(err, r.enqueue(tx, notices, catchUp))
		tx.OnCommit(r.wake.Raise)
	}
	return err
}
