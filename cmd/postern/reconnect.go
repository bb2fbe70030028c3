package main

import (
	"context"
	"errors"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/cli"
	"postern/internal/localapi"
)

// restartTime is how long a command waits for a hub that went away during the command.
const restartTime = 15 * time.Second

var redial = backoff.Policy{First: 50 * time.Millisecond, Most: 2 * time.Second}

// wasInterrupted reports whether err is from a call that reached a hub, and was not finished.
func wasInterrupted(err error) bool {
	return localapi.IsLost(err) || api.CodeOf(err) == api.CodeInterrupted
}

// hubIsAway reports whether err may end when the hub has restarted, or another has taken over.
func hubIsAway(err error) bool {
	return wasInterrupted(err) || localapi.IsUnreached(err) || api.CodeOf(err) == api.CodeNoMajority
}

// retryWhileAway calls follow again while it fails because the hub is away, up to the time limit. It is for a
// command that has already had an answer. It also waits for a locked standby, which may have just restarted.
func retryWhileAway(ctx context.Context, limit time.Duration, follow func() error) error {
	started := time.Now()
	for failures := 1; ; failures++ {
		err := follow()
		left := limit - time.Since(started)
		if !hubIsAway(err) && !api.IsLockedStandby(err) || left <= 0 {
			return err
		}
		if failures == 2 {
			cli.Say("Waiting for the hub: %s", err)
		}
		if !backoff.Sleep(ctx, min(redial.After(failures), left), nil) {
			return err
		}
	}
}

// retryIfSafe repeats an interrupted call, if it had no result yet and cannot take effect twice. It also sets the
// exit status of the errors that say whether a change was made.
func retryIfSafe(ctx context.Context, call string, try func() (answered bool, err error)) error {
	answered, err := try()
	canRepeat := func() bool {
		return !answered && (!localapi.IsLost(err) || api.Repeatable(call))
	}
	if wasInterrupted(err) && !api.LongRunning(call) {
		deadline := time.Now().Add(restartTime)
		for failures := 1; hubIsAway(err) && canRepeat() && time.Now().Before(deadline); failures++ {
			if !backoff.Sleep(ctx, redial.After(failures), nil) {
				break
			}
			answered, err = try()
		}
	}
	if localapi.IsLost(err) && !api.Repeatable(call) && !errors.Is(err, context.Canceled) {
		err = api.OutcomeUnknown(err)
	}
	switch api.CodeOf(err) {
	case api.CodeNoMajority:
		return cli.Exit(cli.NoMajority, err)
	case api.CodeOutcomeUnknown:
		return cli.Exit(cli.Unknown, err)
	}
	return err
}
