package alerts

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
)

var resend = backoff.Policy{First: time.Second, Most: 2 * time.Minute}

const (
	// patience is how many failures in a row a notice has before a later one may pass it.
	patience = 3
	// refusalGap keeps a receiver that refuses everything from being flooded.
	refusalGap = 250 * time.Millisecond
	// lingerTime lets a message finish when the hub reloads or hands over, or it would be sent again.
	lingerTime = 2 * time.Second
)

// receiver is one webhook.
type receiver struct {
	config.Webhook
	client *http.Client
	wake   backoff.Signal
	log    *slog.Logger
	// overflowed says that an alert is firing for which its queue had no room.
	overflowed atomic.Bool

	// failure is why the last notice was not taken, or nil. Alerts.mu guards it, and notBefore.
	failure error
	// notBefore is the end of a Retry-After. It outlasts a reload.
	notBefore time.Time

	// singlyThrough is the last number of a batch that failed, and whose notices now go one by one.
	singlyThrough uint64
}

// Deliver sends what is queued, in order and to each receiver apart, until ctx ends.
func (a *Alerts) Deliver(ctx context.Context) error {
	for ctx.Err() == nil {
		a.reconfigured.Lower()
		configured, stop := context.WithCancel(ctx)
		var senders sync.WaitGroup
		a.mu.Lock()
		for _, r := range a.receivers {
			if wait := time.Until(r.notBefore); r.Fault == nil {
				senders.Go(func() { a.deliverTo(configured, r, wait) })
			}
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

func (a *Alerts) deliverTo(ctx context.Context, r *receiver, wait time.Duration) {
	defer r.client.CloseIdleConnections()
	for failures := 0; backoff.Sleep(ctx, wait, nil); {
		busy, err := a.sendOldest(ctx, r, failures)
		wait = AskedWait(err)
		a.mu.Lock()
		r.failure, r.notBefore = err, time.Now().Add(wait)
		a.mu.Unlock()
		switch {
		case err != nil:
			failures++
			if failures == 1 && ctx.Err() == nil {
				a.log.Warn("cannot send an alert, and will keep trying", "webhook", r.Name, "error", err)
			}
			wait = max(wait, resend.After(failures))
		case busy:
			failures = 0
		default:
			if r.overflowed.Swap(false) {
				a.newcomers.Store(true)
			}
			backoff.Sleep(ctx, time.Hour, r.wake)
		}
	}
}

// Failing says why, for each webhook whose notices wait.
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

// sendOldest deals with the head of r's queue, after so many failures. Without an error, the queue has moved on or is empty.
func (a *Alerts) sendOldest(ctx context.Context, r *receiver, failures int) (busy bool, err error) {
	batch, err := a.oldest(r, maxBatch)
	if err != nil || batch == nil {
		return false, err
	}
	if batch[0].number <= r.singlyThrough {
		batch = batch[:1]
	}
	batch = batch[:fitting(r.Format, noticesOf(batch))]
	err = a.send(ctx, r, batch...)
	culprit := culpritOf(err)
	if culprit == theReceiver || culprit == either && failures < patience {
		return true, err
	}
	if len(batch) > 1 {
		r.singlyThrough = batch[len(batch)-1].number
		if culprit == theMessage {
			err = nil
		}
		return true, err
	}
	if culprit == either {
		// Only a receiver that takes another notice, and then fails on this one again, has refused it.
		if passed, err := a.letAnotherPass(ctx, r, failures, err); !passed {
			return true, err
		}
		if err = a.send(ctx, r, batch...); culpritOf(err) == theReceiver {
			return true, err
		}
	}
	defer backoff.Sleep(ctx, refusalGap, nil)
	return true, a.giveUp(r, batch[0], err)
}

// letAnotherPass sends a notice from behind the oldest, but never ahead of one about the same
// alert. Each turn takes another. If none is taken, it returns the latest failure.
func (a *Alerts) letAnotherPass(ctx context.Context, r *receiver, turn int, failure error) (passed bool, err error) {
	queue, err := a.oldest(r, maxQueued)
	if err != nil {
		return false, err
	}
	seen := map[string]bool{}
	firsts := slices.DeleteFunc(queue, func(q queued) bool {
		follows := seen[q.key()]
		seen[q.key()] = true
		return follows
	})
	if len(firsts) < 2 {
		return false, failure
	}
	others := firsts[1:]
	err = a.send(ctx, r, others[turn%len(others)])
	return err == nil, err
}

// send posts one message, and takes its notices off the queue if the receiver has them.
func (a *Alerts) send(ctx context.Context, r *receiver, batch ...queued) error {
	if a.MaySend != nil {
		if err := a.MaySend(ctx); err != nil {
			return err
		}
	}
	ctx, done := backoff.Linger(ctx, lingerTime)
	defer done()
	body, header := encode(r.Format, noticesOf(batch))
	if err := call(ctx, r.client, http.MethodPost, r.URL, header, body); err != nil {
		return err
	}
	return a.db.Update(func(tx store.Tx) error { return r.dequeue(tx, batch...) })
}
