package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/names"
)

// rotator is the flags of `postern rotate NAME`.
type rotator struct {
	*hubClient
	wait, now, dryRun, abandon bool
	timeout                    time.Duration
}

// rotatePasswords lets `rotate`, whose subcommands are the hub's keys, also take the name of a rotation.
func (h *hubClient) rotatePasswords(command *cobra.Command) *rotator {
	r, flags := &rotator{hubClient: h}, command.Flags()
	flags.BoolVar(&r.wait, "wait", false, "return when every target has the new password")
	flags.DurationVar(&r.timeout, "timeout", time.Hour, "how long --wait waits")
	flags.BoolVar(&r.now, "now", false,
		"for a leak: skip the rollout, and retire the old password without waiting for offline nodes or keep_old")
	flags.BoolVar(&r.dryRun, "dry-run", false, "have a node try the logins, show what would change, and change nothing")
	flags.BoolVar(&r.abandon, "abandon", false, "drop the turn under way, and leave the server and the vault as they are")
	command.MarkFlagsMutuallyExclusive("dry-run", "wait", "abandon")
	command.MarkFlagsMutuallyExclusive("now", "abandon")
	command.Use = "rotate NAME"
	command.Long = "Change the password of a [[rotation]] on its server, and deliver it. The old one works until\n" +
		"every target has the new one. NAME is the rotation's, or its secret's.\n\n" +
		"The subcommands replace the hub's own keys. No node enrols again."
	command.Example = "  postern rotate app-db --wait\n  postern rotate app-db --now\n" + command.Example
	command.Args, command.ValidArgsFunction = cobra.MaximumNArgs(1), h.completeRotations
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 && !r.wait && !r.now && !r.dryRun && !r.abandon {
			return command.Help()
		}
		if len(args) == 0 {
			return cli.Misuse("name the rotation: see `postern rotations`")
		}
		err := r.run(command, args[0])
		if api.CodeOf(err) == api.CodeNotFound {
			return names.Suggest(err, args[0], subcommandsOf(command))
		}
		return err
	}
	return r
}

func subcommandsOf(command *cobra.Command) (words []string) {
	for _, child := range command.Commands() {
		words = append(words, child.Name())
	}
	return words
}

func (r *rotator) run(command *cobra.Command, name string) error {
	request := api.RotationRequest{Name: name, Now: r.now}
	switch {
	case r.dryRun:
		return r.try(command, request)
	case r.abandon:
		return show(r.hubClient, command, api.AbandonRotation, name, func(rotation api.Rotation) error {
			cli.Say("Rotation %s: %s.", rotation.Name, rotation.Failure)
			return nil
		})
	}
	asked, err := api.RotateSecret.Do(command.Context(), r.api(), request)
	if err != nil {
		return err
	}
	if r.wait {
		asked.Rotation, err = r.follow(command, asked, time.Now())
	} else if asked.Asked && asked.Step != api.StepIdle {
		cli.Say("Rotation %s begins when its last turn has ended, which is in the step %s.", asked.Name, asked.Step)
		if asked.WaitsFor != "" {
			cli.Say("That turn waits for %s.", asked.WaitsFor)
		}
	} else {
		cli.Say("Rotation %s begins as soon as it can: see `postern rotations`.", asked.Name)
	}
	if r.asJSON {
		err = errors.Join(err, cli.JSON(asked))
	}
	return err
}

// follow says what a turn waits for, if that takes more than a moment. Its time limit counts from started.
func (r *rotator) follow(
	command *cobra.Command, asked api.RotationAsked, started time.Time,
) (last api.Rotation, err error) {
	const moment = time.Second
	cancelNotice := func() bool { return false }
	last = asked.Rotation
	err = retryWhileAway(command.Context(), r.timeout, func() error {
		left := max(r.timeout-time.Since(started), time.Millisecond)
		wait := api.RotationWait{Name: asked.Name, Turn: asked.Turn, Timeout: left}
		return api.AwaitRotation.Each(command.Context(), r.api(), wait, func(rotation api.Rotation) error {
			cancelNotice()
			last = rotation
			if rotation.WaitsFor != "" {
				cancelNotice = time.AfterFunc(moment, func() { cli.Say("It waits for %s.", rotation.WaitsFor) }).Stop
			}
			return nil
		})
	})
	cancelNotice()
	switch {
	case err != nil:
	case r.now && last.CutOff.Count > 0:
		err = fmt.Errorf("the old password is retired, but these targets do not have the new one: %s", last.CutOff)
	case last.Step != api.StepIdle || last.Failure != "":
		cli.Say("Every target has the new %s, after %s. The old one may still work: see `postern rotations`.",
			last.Secret, since(started))
	default:
		cli.Say("Every target has the new %s, and the server refuses the old one, after %s.", last.Secret, since(started))
	}
	return last, cli.Exit(cli.Undelivered, err)
}

func since(start time.Time) time.Duration { return time.Since(start).Round(time.Millisecond) }

func (r *rotator) try(command *cobra.Command, request api.RotationRequest) error {
	forecast, err := slowCall(r.hubClient, command, "Trying the logins", api.TryRotation, request)
	switch {
	case err != nil:
		return err
	case r.asJSON:
		return cmp.Or(cli.JSON(forecast), checkForecast(forecast.Change))
	}
	if checkForecast(forecast.Change) == nil {
		cli.Say("The logins work from %s, and nothing blocks the rotation.", list(forecast.Nodes))
	}
	if forecast.WaitsFor != "" {
		cli.Say("It would wait for %s", forecast.WaitsFor)
	}
	if forecast.Copies != nil && r.now {
		cli.Say("These copies would be left with a password that no longer works: %s", list(forecast.Copies))
	} else if forecast.Copies != nil {
		cli.Say("The old password would not be retired while a target takes one of these copies: %s",
			list(forecast.Copies))
	}
	return (&changeCommand{changeReporter: &changeReporter{hubClient: r.hubClient}}).printDryRun(forecast.Change)
}

func (h *hubClient) completeRotations(command *cobra.Command, args []string, typed string) ([]string, directive) {
	rotations, _ := api.ListRotations.Do(command.Context(), h.api(), none{})
	var words []string
	for _, r := range rotations {
		words = append(words, r.Name)
	}
	return offerForFirst(args, words, typed)
}

func (h *hubClient) rotations() *cobra.Command {
	return &cobra.Command{
		Use:     "rotations",
		Short:   "Show each rotation's step, its last and next time, and what it waits for",
		Example: "  postern rotations\n  postern rotations --json",
		Args:    cli.Args(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return show(h, command, api.ListRotations, none{}, printRotations)
		},
	}
}

func printRotations(rotations []api.Rotation) error {
	if len(rotations) == 0 {
		cli.Say("There are no rotations that you can see: a [[rotation]] in hub.toml changes the password of a check.")
		return nil
	}
	table := cli.NewTable("NAME", "SECRET", "STEP", "LAST", "NEXT", "WHY")
	for _, r := range rotations {
		next := "in " + cli.Span(time.Until(r.Next))
		switch {
		case r.Asked:
			next = "asked for"
		case r.Next.IsZero():
			next = "-"
		case time.Until(r.Next) <= 0:
			next = "due"
		}
		table.Row(r.Name, r.Secret, cli.State(r.Step), cli.Ago(r.Last), next, joinNotes(r.Notes()...))
	}
	return table.Print()
}

// describeRotations is the lines in `postern status`, those that need an operator first.
func describeRotations(rotations []api.Rotation) (lines []string) {
	const most = 5
	healthy := slices.DeleteFunc(slices.Clone(rotations), api.Rotation.IsTroubled)
	troubled := slices.DeleteFunc(slices.Clone(rotations), func(r api.Rotation) bool { return !r.IsTroubled() })
	for _, r := range append(troubled, healthy...)[:min(len(rotations), most)] {
		line := fmt.Sprintf("Rotation %s is in the step %s", r.Name, r.Step)
		if r.Step == api.StepIdle {
			line = fmt.Sprintf("Rotation %s is idle", r.Name)
		}
		if notes := joinNotes(r.Notes()...); notes != "" {
			line += ": " + notes
		}
		lines = append(lines, line+".")
	}
	if len(rotations) > most {
		lines = append(lines, fmt.Sprintf("... and %d more: see `postern rotations`.", len(rotations)-most))
	}
	return lines
}
