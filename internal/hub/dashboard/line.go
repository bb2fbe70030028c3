package dashboard

import (
	"context"
	"errors"
	"time"

	"postern/internal/api"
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

// answered reports whether the hub itself gave err.
func answered(err error) bool { return errors.As(err, new(localapi.ServiceError)) }

// refused leaves out the answers that pass by themselves, as during a failover.
func refused(err error) bool {
	code := api.CodeOf(err)
	return answered(err) && code != api.CodeNoMajority && code != api.CodeInterrupted && !api.IsLockedStandby(err)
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
	result, err = call.Do(ctx, l.client, request)
	switch {
	case err == nil || answered(err):
		l.failures = 0
	case errors.Is(err, localapi.ErrLogin):
		l.failures++
		l.failure, l.retry = err, time.Now().Add(redial.After(l.failures))
	default:
		l.failure, l.retry = err, time.Now().Add(redial.First)
	}
	return result, err
}
