package alerts

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

var resend = backoff.Policy{First: time.Second, Most: 2 * time.Minute}

// receiver is one webhook and its queue, a bucket of notices by number.
type receiver struct {
	config.Webhook
	client *http.Client
	wake   backoff.Signal
	// failure is why the last notice was not taken, or nil. Alerts.mu guards it.
	failure error
}

// enqueue gives a receiver that has no queue yet all that is firing, in place of notices.
func (r *receiver) enqueue(tx store.Tx, notices []Notice) (err error) {
	queue := tx.In(store.Outbox).Bucket([]byte(r.Name))
	if queue == nil {
		notices = nil
		queue, err = tx.In(store.Outbox).CreateBucket([]byte(r.Name))
		firingErr := store.EachJSON(tx, store.Firing, func(_ string, c *Condition) { notices = append(notices, newNotice(firing, *c)) })
		if err := errors.Join(err, firingErr); err != nil {
			return err
		}
	}
	for _, n := range notices {
		number, numberErr := queue.NextSequence()
		row, rowErr := json.Marshal(n)
		if err := errors.Join(numberErr, rowErr, queue.Put(wire.Integer(number), row), queue.Delete(wire.Integer(number-maxQueued))); err != nil {
			return err
		}
	}
	return nil
}

// Deliver sends what is queued, in order and to each receiver apart, until ctx ends.
func (a *Alerts) Deliver(ctx context.Context) error {
	for ctx.Err() == nil {
		a.reconfigured.Lower()
		configured, stop := context.WithCancel(ctx)
		var senders sync.WaitGroup
		a.mu.Lock()
		for _, r := range a.receivers {
			senders.Go(func() { a.deliverTo(configured, r) })
		}
		a.mu.Unlock()
		select {
		case <-a.reconfigured:
		case <-ctx.Done():
		}
		stop()
		senders.Wait()
	}
	return nil
}

func (a *Alerts) deliverTo(ctx context.Context, r *receiver) {
	defer r.client.CloseIdleConnections()
	for failures := 0; ctx.Err() == nil; {
		sent, err := a.sendOldest(ctx, r)
		a.mu.Lock()
		r.failure = err
		a.mu.Unlock()
		switch {
		case err != nil:
			if failures++; failures == 1 && ctx.Err() == nil {
				a.log.Warn("cannot send an alert, and will keep trying", "webhook", r.Name, "error", err)
			}
			backoff.Sleep(ctx, resend.After(failures), nil)
		case sent:
			failures = 0
		default:
			backoff.Sleep(ctx, time.Hour, r.wake)
		}
	}
}

// Failing says why, for each webhook that does not take its notices.
func (a *Alerts) Failing() map[string]string {
	a.mu.Lock()
	defer a.mu.Unlock()
	failing := map[string]string{}
	for name, r := range a.receivers {
		if r.failure != nil {
			failing[name] = r.failure.Error()
		}
	}
	return failing
}

func (a *Alerts) sendOldest(ctx context.Context, r *receiver) (sent bool, err error) {
	var numbers []uint64
	var notices []Notice
	err = a.db.View(func(tx store.Tx) error {
		queue := tx.In(store.Outbox).Bucket([]byte(r.Name))
		if queue == nil {
			return nil
		}
		cursor := queue.Cursor()
		for key, row := cursor.First(); key != nil && len(notices) < batchSize(r.Format); key, row = cursor.Next() {
			var n Notice
			if err := json.Unmarshal(row, &n); err != nil {
				return store.Damaged(store.Outbox, err)
			}
			numbers, notices = append(numbers, wire.Number(key)), append(notices, n)
		}
		return nil
	})
	if err != nil || notices == nil {
		return false, err
	}
	body, header := encode(r.Format, notices)
	if err := call(ctx, r.client, http.MethodPost, r.URL, header, body); err != nil {
		return false, err
	}
	return true, a.db.Update(func(tx store.Tx) (err error) {
		if queue := tx.In(store.Outbox).Bucket([]byte(r.Name)); queue != nil {
			for _, number := range numbers {
				err = errors.Join(err, queue.Delete(wire.Integer(number)))
			}
		}
		return err
	})
}
