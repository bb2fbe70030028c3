package daemon

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/hub/audit"
	"postern/internal/hub/forward"
	"postern/internal/hub/store"
)

const (
	backlogFile    = "audit-backlog.json"
	backlogVersion = 1
	// maxBacklog bounds the refusals that wait. The hub's log has those beyond it.
	maxBacklog = 1000
)

// backlog is the audit rows of what was done on this member while it could not write them:
// as a standby, which may also be locked or cut off. It outlasts a restart.
type backlog struct {
	dir   *durable.Dir
	added backoff.Signal

	mu   sync.Mutex
	rows []audit.Row
}

type storedBacklog struct {
	Version int         `json:"version"`
	Rows    []audit.Row `json:"rows"`
}

func (b *backlog) open(dir *durable.Dir) error {
	var stored storedBacklog
	err := dir.ReadJSON(backlogFile, backlogVersion, &stored)
	b.dir, b.added, b.rows = dir, backoff.NewSignal(), stored.Rows
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (b *backlog) add(row audit.Row) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.rows) >= maxBacklog && row.Refused != "" {
		return errors.New("too many rows wait")
	}
	row.Time = audit.Now()
	b.rows = append(b.rows, row)
	b.added.Raise()
	return b.dir.WriteJSON(backlogFile, storedBacklog{backlogVersion, b.rows})
}

func (b *backlog) waiting() []audit.Row {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.rows)
}

// drop forgets the first so many rows.
func (b *backlog) drop(count int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rows = b.rows[count:]; len(b.rows) > 0 {
		return b.dir.WriteJSON(backlogFile, storedBacklog{backlogVersion, b.rows})
	}
	return errors.Join(b.dir.Remove(backlogFile), b.dir.Sync())
}

// await returns when no row waits, or ctx ends.
func (b *backlog) await(ctx context.Context) {
	for len(b.waiting()) > 0 && backoff.Sleep(ctx, 5*time.Millisecond, nil) {
		continue
	}
}

// record audits a row now if this hub is active, and otherwise as soon as it can.
func (d *daemon) record(row audit.Row) {
	err := d.recordHere([]audit.Row{row})
	if err != nil && d.cluster.Several() {
		d.log.Info("the audit log is owed a row", "actor", row.Actor, "action", row.Action, "refused", row.Refused)
		err = d.backlog.add(row)
	}
	if err != nil {
		d.log.Error("cannot audit a command", "actor", row.Actor, "action", row.Action, "error", err)
	}
}

func (d *daemon) recordHere(rows []audit.Row) error {
	h, _, leave := d.seat.Enter(context.Background())
	defer leave()
	if h == nil {
		return store.ErrNotActive
	}
	return h.DB.Update(func(tx store.Tx) (err error) {
		for _, row := range rows {
			err = errors.Join(err, audit.Append(tx, row))
		}
		return err
	})
}

// clearBacklog hands the waiting rows to the active hub. After a lost answer, a row may be there twice.
func (d *daemon) clearBacklog(ctx context.Context) error {
	for wait := time.Duration(0); backoff.Sleep(ctx, wait, d.backlog.added); {
		rows := d.backlog.waiting()
		if wait = 250 * time.Millisecond; len(rows) == 0 {
			wait = time.Hour
		} else if d.deliver(ctx, rows) == nil {
			if err := d.backlog.drop(len(rows)); err != nil {
				d.log.Error("some audit rows may be written again after a restart", "error", err)
			}
		}
	}
	return nil
}

func (d *daemon) deliver(ctx context.Context, rows []audit.Row) error {
	for i, row := range rows {
		if time.Since(row.Time).Abs() > 5*time.Second { // the log stamps a row as it takes it
			rows[i].Detail = strings.TrimPrefix(row.Detail+", at "+row.Time.Format(time.RFC3339), ", ")
		}
	}
	active, known := d.cluster.Active()
	if !known || active == d.cluster.Name() {
		return d.recordHere(rows)
	}
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	_, err := forward.Ask(ctx, d.cluster, active, peerRecord, rows)
	return err
}
