package alerts

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"postern/internal/durable"
	"postern/internal/hub/config"
)

// directFile exists from the start of the alert until its end has been told.
const directFile = "alert.json"

// Direct is one alert that a member sends by itself, since it cannot write to
// hub.db. A file of its own keeps a restart from repeating it, or losing its end.
// It is for one goroutine, which calls Raise or End again and again.
type Direct struct {
	dir *durable.Dir
	log *slog.Logger

	state    directState
	failures map[string]directFailure
}

type directState struct {
	Version int `json:"version"`
	// Notice is the latest, firing or resolved.
	Notice Notice `json:"notice"`
	// Told is the webhooks for which the alert is firing.
	Told []string `json:"told"`
}

type directFailure struct {
	count     int
	notBefore time.Time
}

// OpenDirect never fails: with a file that cannot be read, it is better to alert twice than not at all.
func OpenDirect(dir *durable.Dir, log *slog.Logger) *Direct {
	d := &Direct{dir: dir, log: log, failures: map[string]directFailure{}}
	if err := dir.ReadJSON(directFile, 1, &d.state); err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("cannot read which webhooks have heard of an alert", "error", err)
		d.state = directState{}
	}
	return d
}

// Raise tells each webhook that wants c and has yet to hear of it.
func (d *Direct) Raise(ctx context.Context, webhooks []config.Webhook, c Condition) {
	if d.state.Notice.Status != firing {
		d.change(newNotice(firing, c))
	}
	for _, w := range webhooks {
		if w.Wants(c.Class, c.Kind) && !slices.Contains(d.state.Told, w.Name) && d.send(ctx, w) {
			d.state.Told = append(d.state.Told, w.Name)
			d.save()
		}
	}
}

// End tells those that heard the alert begin.
func (d *Direct) End(ctx context.Context, webhooks []config.Webhook) {
	if d.state.Notice.Status == firing {
		d.change(newNotice(resolved, d.state.Notice.Condition))
	}
	for _, name := range slices.Clone(d.state.Told) {
		i := slices.IndexFunc(webhooks, func(w config.Webhook) bool { return w.Name == name })
		if i < 0 || d.send(ctx, webhooks[i]) {
			d.state.Told = slices.DeleteFunc(d.state.Told, func(told string) bool { return told == name })
			d.save()
		}
	}
}

func (d *Direct) change(n Notice) {
	d.log.Info("alert "+n.Status, "kind", n.Kind, "subject", n.Subject)
	d.state.Version, d.state.Notice = 1, n
	d.save()
}

// save only logs a failure, since a full disk may be the very reason for the alert.
func (d *Direct) save() {
	var err error
	if d.state.Notice.Status == resolved && len(d.state.Told) == 0 {
		err = d.dir.Remove(directFile)
	} else {
		err = d.dir.WriteJSON(directFile, d.state)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		d.log.Warn("cannot record which webhooks have heard of an alert", "error", err)
	}
}

func (d *Direct) send(ctx context.Context, w config.Webhook) (taken bool) {
	failure := d.failures[w.Name]
	if w.Fault != nil || time.Now().Before(failure.notBefore) {
		return false
	}
	client := newClient(w.CA)
	defer client.CloseIdleConnections()
	body, header := encode(w.Format, []Notice{d.state.Notice})
	err := call(ctx, client, http.MethodPost, w.URL, header, body)
	if err == nil {
		delete(d.failures, w.Name)
		return true
	}
	failure.count++
	if failure.count == 1 && ctx.Err() == nil {
		d.log.Warn("cannot send an alert, and will keep trying", "webhook", w.Name, "error", err)
	}
	failure.notBefore = time.Now().Add(max(AskedWait(err), resend.After(failure.count)))
	d.failures[w.Name] = failure
	return false
}
