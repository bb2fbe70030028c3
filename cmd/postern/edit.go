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

// editor prints an edit of the vault, and follows it to the nodes if asked to.
type editor struct {
	*hubClient
	wait    bool
	timeout time.Duration
}

func (h *hubClient) newEditor(command *cobra.Command) *editor {
	e := &editor{hubClient: h}
	command.Flags().BoolVar(&e.wait, "wait", false, "show each target's outcome, and fail unless all took the change")
	command.Flags().DurationVar(&e.timeout, "timeout", 30*time.Second, "how long --wait waits; for a rollout the default is an hour")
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
			cli.Say("Change %d is queued behind an earlier rollout of %s: see `postern rollout status`.", edited.Revision, prefix)
		} else {
			cli.Say("The rollout of %s has begun, as change %d: see `postern rollout status`.", prefix, edited.Revision)
		}
	}
	sayBeyond(edited)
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

func (e *editor) finish(command *cobra.Command, edited api.Edited) (err error) {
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
func (e *editor) follow(command *cobra.Command, edited api.Edited) (all []api.Use, err error) {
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
			printed[key], all = true, append(all, use)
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
			table.Row(use.Node+"/"+use.Name, cli.State(state), fmt.Sprintf("%.1f ms", time.Since(started).Seconds()*1000), why)
		}
		if e.asJSON {
			return nil
		}
		return table.Print()
	}
	limit := request.Timeout
	err = carryOn(command.Context(), limit, func() error {
		request.Timeout = max(0, limit-time.Since(started))
		return api.Wait.Each(command.Context(), e.api(), request, print)
	})
	if hubIsAway(err) || api.IsLockedStandby(err) {
		err = fmt.Errorf("the change is stored, but the hub was lost before every node had answered: %w", err)
	}
	if err == nil && missed != nil {
		err = fmt.Errorf("the change is stored, but %d of %s did not take it: %s", len(missed), cli.Count(len(all), "target"), strings.Join(missed, ", "))
	}
	return all, cli.Exit(cli.Undelivered, err)
}

func (h *hubClient) remove() *cobra.Command {
	command := &cobra.Command{
		Use:               "rm NAME...",
		Short:             "Remove secrets; their history stays, for rollback",
		Example:           "  postern rm app/OLD_TOKEN\n  postern rm app/OLD_TOKEN --force\n  postern rm -r shop/staging --dry-run",
		Args:              cli.Args(1, -1),
		ValidArgsFunction: h.completeSecrets,
	}
	e := &carefulEditor{editor: h.newEditor(command)}
	var request api.RemoveRequest
	command.Flags().BoolVarP(&request.Recursive, "recursive", "r", false, "remove all that is in and below a folder")
	e.addDryRun(command)
	command.Flags().BoolVar(&request.Force, "force", false, "remove a name that is in use")
	command.Flags().BoolVar(&request.Purge, "purge", false, "delete every version for good, and rewrite the database without them")
	command.RunE = func(command *cobra.Command, args []string) error {
		request.Names, request.DryRun = args, e.care.DryRun
		edited, err := slowCall(h, command, "Removing", api.Remove, request)
		if err == nil && request.Purge && !request.DryRun {
			defer h.sayWhichHubsLag(command, "what was purged")
		}
		if err == nil && request.Purge && !e.asJSON {
			defer cli.Say("A purge deletes every version for good. It does not reach backups.")
		}
		return e.report(command, edited, err)
	}
	return command
}
