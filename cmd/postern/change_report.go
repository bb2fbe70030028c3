package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

// changeReporter prints the result of a change. With --wait it also follows the change to the nodes.
type changeReporter struct {
	*hubClient
	wait    bool
	timeout time.Duration
}

func (h *hubClient) newChangeReporter(command *cobra.Command) *changeReporter {
	e := &changeReporter{hubClient: h}
	command.Flags().BoolVar(&e.wait, "wait", false, "show each target's outcome, and fail unless all took the change")
	command.Flags().DurationVar(&e.timeout, "timeout", 30*time.Second,
		"how long --wait waits; for a rollout the default is an hour")
	return e
}

func printEdited(edited api.Edited) error {
	table := cli.NewTable()
	for _, secret := range edited.Secrets {
		if secret.Version == 0 {
			table.Row(secret.Name, secret.Effect)
		} else {
			table.Row(secret.Name, secret.Effect, fmt.Sprint("version ", secret.Version), describeOrigin(secret.Origin))
		}
	}
	for _, secret := range edited.Carried {
		table.Row(secret.Name, "goes with it", describeCarried(secret))
	}
	err := table.Print()
	for _, revision := range edited.TakenOver {
		cli.Say("This takes over the rollout of change %d.", revision)
	}
	for _, prefix := range edited.Rollouts {
		if edited.Queued {
			cli.Say("Change %d is queued behind an earlier rollout of %s: see `postern rollout status`.",
				edited.Revision, prefix)
		} else {
			cli.Say("The rollout of %s has begun, as change %d: see `postern rollout status`.", prefix, edited.Revision)
		}
	}
	saySideEffects(edited)
	sayLostExpiries(edited)
	return err
}

func describeOverride(use api.Use) string {
	if use.OverriddenBy == "" {
		return ""
	}
	return "its file has " + use.OverriddenBy + " instead"
}

// joinNotes makes one cell of those notes that are not empty.
func joinNotes(notes ...string) string {
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
}

func (e *changeReporter) finish(command *cobra.Command, edited api.Edited) (err error) {
	if !e.asJSON {
		err = printEdited(edited)
	}
	if e.wait && err == nil {
		edited.Targets, err = e.follow(command, edited)
		err = cmp.Or(err, checkFollowed(edited))
	}
	if e.asJSON {
		err = errors.Join(err, cli.JSON(edited))
	}
	return err
}

// follow prints outcomes as they come, and returns them all.
func (e *changeReporter) follow(command *cobra.Command, edited api.Edited) (all []api.Use, err error) {
	request := api.WaitRequest{Revision: edited.Revision, Timeout: e.timeout, Versions: edited.Versions()}
	if edited.Rollouts != nil && !command.Flags().Changed("timeout") {
		request.Timeout = time.Hour
	}
	started, table := time.Now(), cli.NewTable()
	var missed []string
	printed := map[[2]string]bool{} // a hub that takes over tells each outcome again
	print := func(outcomes []api.Use) error {
		for _, use := range outcomes {
			key := [2]string{use.Node, use.Name}
			if printed[key] {
				continue
			}
			printed[key] = true
			all = append(all, use)
			state, why := string(use.State), use.Reason
			switch {
			case use.OverriddenBy != "": // the change is not for this target, whatever its state
				state, why = "overridden", describeOverride(use)
			case use.Away:
				state, why = "away", "its node is ephemeral and offline"
			case use.Underway():
				state = "timed out"
			}
			if use.OverriddenBy == "" && !use.Away && !use.Good() {
				missed = append(missed, fmt.Sprintf("%s/%s (%s)", use.Node, use.Name, state))
			}
			elapsed := fmt.Sprintf("%.1f ms", time.Since(started).Seconds()*1000)
			table.Row(use.Node+"/"+use.Name, cli.State(state), elapsed, why)
		}
		if e.asJSON {
			return nil
		}
		return table.Print()
	}
	limit := request.Timeout
	err = retryWhileAway(command.Context(), limit, func() error {
		request.Timeout = max(0, limit-time.Since(started))
		return api.Wait.Each(command.Context(), e.api(), request, print)
	})
	if hubIsAway(err) || api.IsLockedStandby(err) {
		err = fmt.Errorf("the change is stored, but the hub was lost before every node had answered: %w", err)
	}
	if err == nil && missed != nil {
		err = fmt.Errorf("the change is stored, but %d of %s did not take it: %s",
			len(missed), cli.Count(len(all), "target"), strings.Join(missed, ", "))
	}
	return all, cli.Exit(cli.Undelivered, err)
}
