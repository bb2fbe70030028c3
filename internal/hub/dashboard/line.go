package dashboard

import (
	"context"
	"errors"
	"time"

	"postern/internal/backoff"
	"postern/internal/localapi"
)

const callTime = 30 * time.Second

// redial keeps an open tab from hammering an sshd that turns it away.
var redial = backoff.Policy{First: time.Second, Most: 20 * time.Second}

// line is the one connection to the hub. A second would cost another SSH
// login, so calls take turns, and a browser that leaves does not cut one short.
type line struct {
	client *localapi.Client
	// turn guards the rest.
	turn     chan struct{}
	failures int
	failure  error
	retry    time.Time
}

func newLine(client *localapi.Client) *line {
	return &line{client: client, turn: make(chan struct{}, 1)}
}

// refused reports whether the hub itself gave err.
func refused(err error) bool {
	_, answered := errors.AsType[localapi.ServiceError](err)
	return answered
}

func ask[Request, Result any](ctx context.Context, l *line, call localapi.Call[Request, Result], request Request) (result Result, err error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return result, ctx.Err()
	}
	if time.Now().Before(l.retry) {
		return result, l.failure
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTime)
	defer cancel()
	if result, err = call.Do(ctx, l.client, request); err == nil || refused(err) {
		l.failures = 0
	} else {
		l.failures++
		l.failure, l.retry = err, time.Now().Add(redial.After(l.failures))
	}
	return result, err
}
