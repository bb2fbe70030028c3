package alerts

import (
	"encoding/json"
	"errors"
	"strings"

	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Each webhook has a bucket of notices by number in the outbox, and some rows in the meta table.
const rowsOfWebhooks = "webhook/"

func webhookOf(row string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(row, rowsOfWebhooks), "/")
	return name
}

// untoldRow is there while c is firing, and r has not chosen it, has refused it, or had no room for it.
func (r *receiver) untoldRow(c Condition) string {
	return rowsOfWebhooks + r.Name + "/untold/" + c.key()
}

func (r *receiver) isUntold(tx store.Tx, c Condition) bool {
	return tx.In(store.Meta).Get([]byte(r.untoldRow(c))) != nil
}

// enqueue queues the notices that r has chosen. With catchUp, it adds what
// is firing and r has yet to hear of, which for a new receiver is all.
func (r *receiver) enqueue(tx store.Tx, notices []Notice, catchUp bool) (err error) {
	isNew := tx.In(store.Outbox).Bucket([]byte(r.Name)) == nil
	if isNew {
		notices = nil
		if _, err := tx.In(store.Outbox).CreateBucket([]byte(r.Name)); err != nil {
			return err
		}
	}
	for _, n := range notices {
		err = errors.Join(err, r.offer(tx, n))
	}
	if err != nil || !isNew && !catchUp {
		return err
	}
	readErr := store.EachJSON(tx, store.Firing, func(_ string, c *Condition) {
		if isNew || r.isUntold(tx, *c) {
			err = errors.Join(err, r.offer(tx, newNotice(firing, *c)))
		}
	})
	return errors.Join(readErr, err)
}

// offer queues n if r has chosen it. Whoever heard an alert begin also hears it end.
// A full queue takes only such endings, so the receiver's view is right again once it has caught up.
func (r *receiver) offer(tx store.Tx, n Notice) error {
	wanted := r.Wants(n.Class, n.Kind)
	queue := tx.In(store.Outbox).Bucket([]byte(r.Name))
	first, _ := queue.Cursor().First()
	isFull := first != nil && queue.Sequence()-wire.Number(first)+1 >= maxQueued
	if n.Status == firing && (!wanted || isFull) {
		r.overflowed.CompareAndSwap(false, wanted)
		return tx.PutJSON(store.Meta, r.untoldRow(n.Condition), true)
	}
	untold := r.isUntold(tx, n.Condition)
	if err := tx.In(store.Meta).Delete([]byte(r.untoldRow(n.Condition))); err != nil || untold && !wanted {
		return err
	}
	if untold && isFull {
		r.log.Error("an alert began and ended while a webhook's queue was full, and is given up",
			"webhook", r.Name, "kind", n.Kind, "subject", n.Subject, "message", n.Message)
		return r.countMissed(tx, n, errQueueFull)
	}
	number, numberErr := queue.NextSequence()
	row, rowErr := json.Marshal(n)
	return errors.Join(numberErr, rowErr, queue.Put(wire.Integer(number), row))
}

var errQueueFull = errors.New("its queue was full")

// queued is a notice and its place in a queue.
type queued struct {
	number uint64
	Notice
}

// oldest returns the first so many of r's queue.
func (a *Alerts) oldest(r *receiver, most int) (list []queued, err error) {
	err = a.db.View(func(tx store.Tx) error {
		queue := tx.In(store.Outbox).Bucket([]byte(r.Name))
		if queue == nil {
			return nil
		}
		cursor := queue.Cursor()
		for key, row := cursor.First(); key != nil && len(list) < most; key, row = cursor.Next() {
			q := queued{number: wire.Number(key)}
			if err := json.Unmarshal(row, &q.Notice); err != nil {
				return store.Damaged(store.Outbox, err)
			}
			list = append(list, q)
		}
		return nil
	})
	return list, err
}

func (r *receiver) dequeue(tx store.Tx, list ...queued) (err error) {
	if queue := tx.In(store.Outbox).Bucket([]byte(r.Name)); queue != nil {
		for _, q := range list {
			err = errors.Join(err, queue.Delete(wire.Integer(q.number)))
		}
	}
	return err
}

func noticesOf(list []queued) []Notice {
	notices := make([]Notice, len(list))
	for i, q := range list {
		notices[i] = q.Notice
	}
	return notices
}
