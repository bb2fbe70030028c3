package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

// exposedOutcome is the JSON of `rotate --exposed-to`.
type exposedOutcome struct {
	// Rotations have been asked for, or in a dry run would be. ByHand is all else that the node knows.
	Rotations []string     `json:"rotations"`
	ByHand    []api.Listed `json:"by_hand"`
}

// addExposedTo lets `rotate` take nodes in place of a rotation's name.
func (r *rotator) addExposedTo(command *cobra.Command) {
	nodes := command.Flags().StringArray("exposed-to", nil,
		"rotate every password whose present value this node has had, and list its other secrets; may be repeated")
	_ = command.RegisterFlagCompletionFunc("exposed-to", r.completeAllNodes) // the flag exists
	command.MarkFlagsMutuallyExclusive("exposed-to", "abandon")
	command.Example = "  postern rotate --exposed-to web1 --now\n" + command.Example
	byName := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		switch {
		case !command.Flags().Changed("exposed-to"):
			return byName(command, args)
		case len(args) > 0 || slices.Contains(*nodes, ""):
			return cli.Misuse("--exposed-to takes a node, and no rotation's name")
		}
		return r.rotateExposed(command, *nodes)
	}
}

// rotateExposed continues if one rotation is refused. That rotation's secret is then listed to be changed by hand.
func (r *rotator) rotateExposed(command *cobra.Command, nodes []string) error {
	found, err := slowCall(r.hubClient, command, "Searching", api.Search, api.SearchRequest{ExposedTo: nodes})
	if err != nil {
		return err
	}
	rotations, err := api.ListRotations.Do(command.Context(), r.api(), none{})
	if err != nil {
		return err
	}
	exposed := make(map[string]api.Listed, len(found.Secrets))
	for _, l := range found.Secrets {
		exposed[l.Name] = l
	}
	rotations = slices.DeleteFunc(rotations, func(rotation api.Rotation) bool {
		return rotation.Removed || exposed[rotation.Secret].Name == ""
	})
	sayAll(found.Caveats)
	if len(rotations) > 0 && !r.dryRun {
		if err := r.checkRevoked(command, nodes); err != nil {
			return err
		}
	}
	started, failure := r.startAll(command, rotations)
	outcome := exposedOutcome{Rotations: []string{}, ByHand: leftByHand(found.Secrets, exposed, started)}
	for _, rotation := range started {
		outcome.Rotations = append(outcome.Rotations, rotation.Name)
	}
	return errors.Join(r.printOutcome(outcome), failure)
}

// checkRevoked keeps the new passwords from the very machine that is distrusted.
func (r *rotator) checkRevoked(command *cobra.Command, nodes []string) error {
	all, err := api.ListNodes.Do(command.Context(), r.api(), none{})
	for _, node := range all {
		if node.State != api.Revoked && (slices.Contains(nodes, node.Name) || slices.Contains(nodes, string(node.ID))) {
			return fmt.Errorf("%s is not revoked and would get the new passwords too, so nothing was rotated: "+
				"run `postern node revoke %[1]s` first; "+
				"for a machine that it has replaced, give the id that `postern status` shows", node.Name)
		}
	}
	return err
}

// startAll asks for every rotation before it waits for any. It returns those that have not failed.
func (r *rotator) startAll(command *cobra.Command, rotations []api.Rotation) (started []api.Rotation, failure error) {
	if r.dryRun {
		return rotations, nil
	}
	passed := func(name string, err error) bool {
		if err != nil {
			failure = errors.Join(failure, fmt.Errorf("rotation %s: %w", name, err))
		}
		return err == nil
	}
	var turns []api.RotationAsked
	began := time.Now()
	for _, rotation := range rotations {
		asked, err := api.RotateSecret.Do(command.Context(), r.api(),
			api.RotationRequest{Name: rotation.Name, Now: r.now})
		if passed(rotation.Name, err) {
			turns = append(turns, asked)
		}
	}
	for _, asked := range turns {
		var err error
		if r.wait {
			_, err = r.follow(command, asked, began)
		}
		if passed(asked.Name, err) {
			started = append(started, asked.Rotation)
		}
	}
	return started, failure
}

// leftByHand returns the secrets that the rotations do not change, directly or as a source of a derived value.
func leftByHand(secrets []api.Listed, exposed map[string]api.Listed, rotations []api.Rotation) []api.Listed {
	changes := map[string]bool{}
	for _, rotation := range rotations {
		changes[rotation.Secret], changes[rotation.UserSecret] = true, true
	}
	var willChange func(name string) bool
	willChange = func(name string) bool {
		if _, known := changes[name]; !known {
			sources := slices.DeleteFunc(slices.Clone(exposed[name].Origin.OrZero().Sources), func(source string) bool {
				return exposed[source].Name == "" && source != api.HiddenSecret
			})
			stays := func(source string) bool { return !willChange(source) }
			changes[name] = len(sources) > 0 && !slices.ContainsFunc(sources, stays)
		}
		return changes[name]
	}
	return slices.DeleteFunc(append([]api.Listed{}, secrets...), func(l api.Listed) bool { return willChange(l.Name) })
}

func (r *rotator) printOutcome(outcome exposedOutcome) error {
	switch {
	case r.asJSON:
		return cli.JSON(outcome)
	case len(outcome.Rotations) == 0:
	case r.dryRun:
		cli.Say("It would rotate %s.", list(outcome.Rotations))
	case !r.wait:
		cli.Say("These rotations begin as soon as they can: %s. See `postern rotations`.", list(outcome.Rotations))
	}
	if len(outcome.Rotations) > 0 && !r.now {
		cli.Say("Without --now, each old password works until every target has the new one and keep_old has passed.")
	}
	if len(outcome.ByHand) == 0 {
		cli.Say("Nothing is left to change by hand.")
		return nil
	}
	cli.Say("Change these by hand:")
	return printListing(outcome.ByHand)
}
