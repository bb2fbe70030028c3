package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

func (h *hubClient) rollout() *cobra.Command {
	abort := &cobra.Command{
		Use:   "abort PREFIX|REVISION",
		Short: "End a rollout, and take its change back for good",
		Long: "End a rollout, and take its change back in the vault and on every node. This makes no new\n" +
			"version: the previous ones are current again. Other changes under the prefix stay.\n\n" +
			"If the prefix has several open rollouts, give the revision from `postern rollout status`.",
		Example:           "  postern rollout abort app --wait\n  postern rollout abort 42",
		Args:              cli.Args(1, 1),
		ValidArgsFunction: h.completeRollouts,
	}
	e := h.newChangeReporter(abort)
	abort.RunE = func(command *cobra.Command, args []string) error {
		edited, err := api.AbortRollout.Do(command.Context(), h.api(), args[0])
		if err != nil {
			return err
		}
		return e.finish(command, edited)
	}
	return cli.Group("rollout", "Follow, resume or abort staged changes",
		&cobra.Command{
			Use:     "status",
			Short:   "Show the open rollouts, and each prefix's latest",
			Example: "  postern rollout status",
			Args:    cli.Args(0, 0),
			RunE: func(command *cobra.Command, _ []string) error {
				return show(h, command, api.ListRollouts, api.StatusRequest{RolloutSecrets: h.asJSON}, printRollouts)
			},
		},
		&cobra.Command{
			Use:   "resume PREFIX|REVISION",
			Short: "Go on with a halted or paused rollout",
			Long: "Try a rollout's wave again, under the present config. A change that was taken back\n" +
				"becomes current again, and begins at the first wave.",
			Example:           "  postern rollout resume app\n  postern rollout resume 42",
			Args:              cli.Args(1, 1),
			ValidArgsFunction: h.completeRollouts,
			RunE: func(command *cobra.Command, args []string) error {
				return show(h, command, api.ResumeRollout, args[0], say[none]("Resumed."))
			},
		},
		abort)
}

func printRollouts(rollouts []api.Rollout) error {
	if len(rollouts) == 0 {
		cli.Say("There are no rollouts that you can see: a [[rollout]] in hub.toml stages the changes below a prefix.")
		return nil
	}
	table := cli.NewTable("PREFIX", "STATE", "REVISION", "BEGAN", "WAVE", "NODES", "WHY")
	for _, r := range rollouts {
		wave, nodes := "-", "-"
		if r.Open() && r.State != api.RolloutQueued {
			wave = fmt.Sprintf("%d of %d", r.Wave, r.Waves)
		}
		if r.Open() || r.Holders != nil {
			nodes = fmt.Sprintf("%d of %d", r.Released, r.Nodes)
		}
		table.Row(r.Prefix, cli.State(r.State), r.Revision, cli.Ago(r.Started), wave, nodes,
			joinNotes(r.Reason, describeHolders(r)))
	}
	return table.Print()
}

// describeHolders names the nodes that still hold a change which was taken back.
func describeHolders(r api.Rollout) string {
	if len(r.Holders) == 0 {
		return ""
	}
	text := "it is still on " + strings.Join(r.Holders, ", ")
	if more := r.Released - len(r.Holders); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// describeRollout is a rollout's line in `postern status`.
func describeRollout(r api.Rollout) string {
	line := fmt.Sprintf("The rollout of %s, change %d, is %s", r.Prefix, r.Revision, r.State)
	if r.Open() && r.State != api.RolloutQueued {
		line += fmt.Sprintf(" in wave %d of %d", r.Wave, r.Waves)
	}
	if why := joinNotes(r.Reason, describeHolders(r)); why != "" {
		line += ": " + why
	}
	return line + "."
}
