package change

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/access"
	"postern/internal/hub/audit"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

const catchUpEvery = 30 * time.Second

// KeepCatchingUp runs CatchUp until ctx ends.
func (w *Writer) KeepCatchingUp(ctx context.Context, log *slog.Logger) error {
	var logged string
	for backoff.Sleep(ctx, catchUpEvery, nil) {
		switch err := w.CatchUp(); {
		case err == nil:
			logged = ""
		case err.Error() != logged:
			logged = err.Error()
			log.Warn("stopped values cannot follow their sources yet", "error", err)
		}
	}
	return nil
}

// CatchUp derives again the values that stopped because their author could not be looked up, if that works now.
// Those that stopped in one change go on in one, as a user and its password must.
func (w *Writer) CatchUp() error {
	if w.Vault.CheckCanSend() != nil {
		return nil //nolint:nilerr // they wait until the hub is unlocked and confirmed
	}
	var waiting []vault.Version
	err := w.DB.View(func(tx store.Tx) error {
		waiting = slices.DeleteFunc(vault.Stopped(tx), func(v vault.Version) bool { return !awaitsAuthor(v) })
		return nil
	})
	if err != nil || len(waiting) == 0 {
		return err
	}
	a := newAuthors()
	a.follow(w.Rights())
	for _, v := range waiting {
		a.missing[v.Origin.Author] = true
	}
	a.lookUpMissing()
	byRevision := map[uint64][]string{}
	for _, v := range waiting {
		if a.ask(v.Origin.Author, config.Get, v.Origin.Sources) != access.Unknown {
			byRevision[v.Revision] = append(byRevision[v.Revision], v.Name)
		}
	}
	for _, revision := range slices.Sorted(maps.Keys(byRevision)) {
		_, failure := w.Make(Request{Act: audit.NewAct(audit.Hub, "derive"), Write: func(c *Change) error {
			c.retry(byRevision[revision])
			return nil
		}})
		err = errors.Join(err, failure)
	}
	return err
}

func awaitsAuthor(v vault.Version) bool { return v.Origin.OrZero().Stopped == api.AuthorUnknown }

// retry has those of the names that still await their author derived again.
func (c *Change) retry(secrets []string) {
	for _, name := range secrets {
		head, _ := vault.Head(c.Tx, name) // not found awaits nothing
		if awaitsAuthor(head) {
			c.retried = append(c.retried, name)
		}
	}
}
