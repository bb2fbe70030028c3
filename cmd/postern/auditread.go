package main

import (
	"context"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
)

// followTimeout is how long --follow or --watch waits for a hub that has gone away.
const followTimeout = time.Minute

// auditReader prints each row once, though the hub may change or restart meanwhile.
type auditReader struct {
	h       *hubClient
	request api.AuditRequest
	print   func([]api.AuditEntry) error
	// lastAtStart is the log's last row just before the first call, if that is known.
	lastAtStart uint64

	rows int
	last uint64
}

func (r *auditReader) read(ctx context.Context) error {
	timeout := restartTime
	if r.request.Follow {
		timeout = followTimeout
	}
	err := api.Audit.Each(ctx, r.h.api(), r.request, r.take)
	for wasInterrupted(err) && backoff.Sleep(ctx, redial.First, nil) {
		// Each new call begins with a page. Once that has come, the time limit starts again.
		resumed := false
		lost := retryWhileAway(ctx, timeout, func() error {
			err = api.Audit.Each(ctx, r.h.api(), r.request, func(page []api.AuditEntry) error {
				resumed = true
				return r.take(page)
			})
			if resumed {
				return nil
			}
			return err
		})
		if lost != nil {
			return lost
		}
	}
	return err
}

// take prints a page, and changes the request so that it asks for the rows after that page.
func (r *auditReader) take(page []api.AuditEntry) error {
	next := &r.request
	if len(page) > 0 {
		r.rows, r.last = r.rows+len(page), page[len(page)-1].Seq
		next.After = new(r.last)
	} else if next.After == nil {
		next.After = new(r.lastAtStart)
	}
	switch {
	case next.Follow:
		next.Limit = 0
	case next.Limit > len(page):
		next.Limit -= len(page)
	case next.Limit > 0:
		next.Before = r.last + 1 // nothing is left
	}
	return r.print(page)
}
