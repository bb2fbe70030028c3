package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/localapi"
	"postern/internal/names"
)

func (h *hubClient) link() *cobra.Command {
	command := &cobra.Command{
		Use:               "link NAME SOURCE",
		Short:             "Have a secret always hold the same value as another",
		Example:           "  postern link wiki/MAIL_PASS shared/smtp/PASSWORD",
		Args:              cli.Args(2, 2),
		ValidArgsFunction: h.completeSecrets,
	}
	e := h.newCarefulEditor(command)
	overwrite := command.Flags().Bool("overwrite", false, "replace a value that NAME has of its own")
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := names.CheckSecret(args[1]); err != nil {
			return err
		}
		return e.derive(command, api.DeriveRequest{Name: args[0], Link: args[1], Overwrite: *overwrite})
	}
	return command
}

func (e *carefulEditor) derive(command *cobra.Command, request api.DeriveRequest) error {
	defer request.Clear()
	request.Care = e.care
	edited, err := slowCall(e.hubClient, command, "Storing", api.Derive, request)
	return e.report(command, edited, err)
}

func (h *hubClient) copy() *cobra.Command {
	command, _ := h.transfer(api.Copy, &cobra.Command{
		Use:   "cp FROM TO",
		Short: "Copy a secret or a folder",
		Long: "Copy a secret, or all that are in and below a folder, as one revision.\n\n" +
			"The copy of a derived value follows the copies of its sources, if those are copied too.",
		Example: "  postern cp shop/prod shop/staging --dry-run\n  postern cp shop/prod/MAIL_FROM shop/staging/",
	})
	return command
}

func (h *hubClient) move() *cobra.Command {
	command, request := h.transfer(api.Move, &cobra.Command{
		Use:   "mv FROM TO",
		Short: "Rename a secret or a folder, with its history",
		Long: "Rename a secret, or all that are in and below a folder, as one revision.\n\n" +
			"Values that are derived from it go on following it.",
		Example: "  postern mv app/DB_PASS app/DB_PASSWORD\n  postern mv shop/live shop/prod --dry-run",
	})
	command.Flags().BoolVar(&request.Force, "force", false, "move a name that a target or a check uses")
	return command
}

func (h *hubClient) transfer(call localapi.Call[api.CopyRequest, api.Edited], command *cobra.Command) (*cobra.Command, *api.CopyRequest) {
	command.Args, command.ValidArgsFunction = cli.Args(2, 2), h.completeSecrets
	e, request := h.newCarefulEditor(command), new(api.CopyRequest)
	command.Flags().BoolVar(&request.Overwrite, "overwrite", false, "replace secrets that are there already")
	command.RunE = func(command *cobra.Command, args []string) error {
		request.From, request.To, request.Care = args[0], args[1], e.care
		edited, err := slowCall(h, command, "Storing", call, *request)
		return e.report(command, edited, err)
	}
	return command, request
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
	return cli.Exit(cli.Undelivered, fmt.Errorf("derived values do not follow this change (%s): %s", names.Summarise(stopped), remedy))
}

// sayBeyond tells of what an edit does, or would do, besides changing the names that it lists.
func sayBeyond(edited api.Edited) {
	if edited.Hidden > 0 {
		cli.Say("Also part of this change, and not shown or waited for: %s outside your scope.", cli.Count(edited.Hidden, "derived value"))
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
