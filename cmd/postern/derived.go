package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/names"
)

func (h *hubClient) link() *cobra.Command {
	command := &cobra.Command{
		Use:               "link NAME SOURCE",
		Short:             "Make a secret always have the same value as another",
		Example:           "  postern link wiki/MAIL_PASS shared/smtp/PASSWORD",
		Args:              cli.Args(2, 2),
		ValidArgsFunction: h.completeSecrets,
	}
	e := h.newChangeCommand(command)
	overwrite := command.Flags().Bool("overwrite", false, "replace a value that NAME has of its own")
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := names.CheckSecret(args[1]); err != nil {
			return err
		}
		return e.derive(command, api.DeriveRequest{Name: args[0], Link: args[1], Overwrite: *overwrite})
	}
	return command
}

func (e *changeCommand) derive(command *cobra.Command, request api.DeriveRequest) error {
	defer request.Clear()
	request.Care = e.care
	edited, err := slowCall(e.hubClient, command, "Storing", api.Derive, request)
	return e.report(command, edited, err)
}

// describeOrigin is "" for a value that was simply set.
func describeOrigin(origin *api.Origin) string {
	o, derived, moved := origin.OrZero(), "", ""
	if o.Link {
		derived = "link to " + o.Sources[0]
	} else if origin.IsDerived() {
		derived = "derived from " + names.Summarise(o.Sources)
	}
	if o.Stopped != "" {
		derived += ", but STOPPED: " + o.WhyStopped()
	}
	if o.MovedFrom != "" {
		moved = fmt.Sprint("moved from ", o.MovedFrom)
	}
	return joinNotes(derived, moved)
}

// checkFollowed fails if an edit leaves derived values with the values from before.
func checkFollowed(edited api.Edited) error {
	var stopped []string
	for _, secret := range edited.Secrets {
		if secret.Origin.OrZero().Stopped != "" && secret.Effect != api.Unchanged {
			stopped = append(stopped, secret.Name)
		}
	}
	if stopped == nil {
		return nil
	}
	const remedy = "define each again, or remove it"
	return cli.Exit(cli.Undelivered,
		fmt.Errorf("derived values do not follow this change (%s): %s", names.Summarise(stopped), remedy))
}

// saySideEffects reports what an edit does, or would do, besides changing the names that it lists.
func saySideEffects(edited api.Edited) {
	if edited.Hidden > 0 {
		cli.Say("Also part of this change, and not shown or waited for: %s outside your scope.",
			cli.Count(edited.Hidden, "derived value"))
	}
	if edited.Erased != nil {
		cli.Say("The purge also takes older versions of %s, which had the same values.", names.Summarise(edited.Erased))
	}
	if edited.Remains != nil {
		cli.Say("The vault still has a purged value, now or in the history of %s. If it must go, purge there too.",
			names.Summarise(edited.Remains))
	}
	if len(edited.LostBy) > 0 {
		cli.Say("An old name is still used by %s.", names.Summarise(edited.LostBy))
	}
	for _, revision := range edited.StillHalted {
		cli.Say("Change %d has another value, and is still halted: `postern rollout abort %[1]d` ends it.", revision)
	}
}
