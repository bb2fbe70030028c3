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

// restartTime is how long a command waits for a hub that has gone away under it.
const restartTime = 15 * time.Second

var redial = backoff.Policy{First: 50 * time.Millisecond, Most: 2 * time.Second}

// cutOff reports whether err is a call that the hub began to take, and did not see through.
func cutOff(err error) bool { return localapi.IsLost(err) || api.CodeOf(err) == api.CodeInterrupted }

// hubIsAway reports whether err may pass once a hub has restarted, or another has taken over.
func hubIsAway(err error) bool {
	return cutOff(err) || localapi.IsUnreached(err) || api.CodeOf(err) == api.CodeNoMajority
}

// carryOn calls follow until it ends for another reason than the loss of the hub, or the limit has passed.
// It is for a command that has already had an answer. A standby that has restarted may be locked at first.
func carryOn(ctx context.Context, limit time.Duration, follow func() error) error {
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

// persevere makes a call again if it was cut off before any result, and cannot act twice.
// It gives the exit status to the errors that say whether a change was made.
func persevere(ctx context.Context, call string, try func() (answered bool, err error)) error {
	answered, err := try()
	canRepeat := func() bool {
		return !answered && (!localapi.IsLost(err) || api.Repeatable(call))
	}
	if cutOff(err) && !api.LongRunning(call) {
		for failures, since := 1, time.Now(); hubIsAway(err) && canRepeat() && time.Since(since) < restartTime; failures++ {
			if backoff.Sleep(ctx, redial.After(failures), nil) {
				answered, err = try()
			} else {
				break
			}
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
