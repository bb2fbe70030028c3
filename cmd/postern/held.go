package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/wire"
)

// pushChooser picks held pushes by the command line.
type pushChooser struct {
	*hubClient
	all, yes bool
}

func (h *hubClient) newPushChooser(command *cobra.Command, allHelp string) *pushChooser {
	c := &pushChooser{hubClient: h}
	command.Flags().BoolVar(&c.all, "all", false, allHelp)
	command.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask at a terminal")
	command.ValidArgsFunction = h.completeNodes
	return c
}

// choose returns the pushes that args name, or with none the whole list.
func (c *pushChooser) choose(command *cobra.Command, args []string) ([]api.Held, error) {
	if c.all && len(args) > 0 {
		return nil, cli.Misuse("--all takes every push that is held: leave it out, or name none")
	}
	held, err := api.ListHeld.Do(command.Context(), c.api(), api.HeldRequest{Words: args})
	if err != nil {
		return nil, err
	}
	for _, word := range args {
		if !slices.ContainsFunc(held, func(push api.Held) bool { return slices.Contains(push.Names(), word) }) {
			return nil, fmt.Errorf("nothing is held for %q: see `postern approve`", word)
		}
	}
	return held, nil
}

func refs(pushes []api.Held) (list []api.HeldRef) {
	for _, push := range pushes {
		list = append(list, push.HeldRef)
	}
	return list
}

func (h *hubClient) printHeld(pushes []api.Held, values api.HeldValues) error {
	switch {
	case h.asJSON && values != nil:
		return cli.JSON(map[string]any{"held": pushes, "values": values})
	case h.asJSON:
		return cli.JSON(pushes)
	case len(pushes) == 0:
		cli.Say("Nothing is held.")
		return nil
	}
	table := cli.NewTable("CHANGE", "NODE", "TARGET", "STATE", "DIFFERENCE", "WHY")
	for _, push := range pushes {
		table.Row(push.Change, push.Node, push.Target, cli.State(push.State), describeDifference(push), push.Reason)
	}
	err := table.Print()
	for _, v := range values {
		fmt.Printf("%s = %+q\n", cli.Text(v.String()), v.Value.Expose())
	}
	return err
}

// describeDifference says how a push differs from what its target has, and counts the names that do not.
func describeDifference(push api.Held) string {
	var parts []string
	unchanged := 0
	for _, s := range slices.Concat(push.Secrets, push.Removed) {
		part := fmt.Sprintf("%s %s", s.Difference, s.Ref)
		switch {
		case s.Difference == api.NameRemoved:
			part = "removed " + s.Name
		case s.Difference == "" && s.DeniedBy == "":
			unchanged++
			continue
		}
		if s.DeniedBy != "" {
			part += " (DENIED by " + s.DeniedBy + ")"
		}
		parts = append(parts, strings.TrimSpace(part))
	}
	if unchanged > 0 {
		parts = append(parts, fmt.Sprint(unchanged, " unchanged"))
	}
	return strings.Join(parts, ", ")
}

func (h *hubClient) deny() *cobra.Command {
	command := &cobra.Command{
		Use:   "deny CHANGE|NODE[/TARGET]...",
		Short: "Refuse held pushes, or withdraw an approval that is not yet used",
		Long: "Refuse held pushes, or withdraw an approval that is not yet used. The targets keep their files.\n\n" +
			"The denied versions are marked wherever they appear again, and only an approval that\n" +
			"names them releases them.",
		Example: "  postern deny 42\n  postern deny db1/app-env",
	}
	c := h.newPushChooser(command, "every push that is held, or approved and not yet written")
	_ = command.Flags().MarkHidden("yes") // deny never asks
	command.RunE = func(command *cobra.Command, args []string) error {
		if !c.all && len(args) == 0 {
			return cli.Misuse("name a change, a node or a target from `postern approve`, or pass --all")
		}
		pushes, err := c.choose(command, args)
		if err != nil {
			return err
		}
		pushes = slices.DeleteFunc(pushes, func(push api.Held) bool { return c.all && push.State == wire.Denied })
		if err := h.printHeld(pushes, nil); err != nil {
			return err
		}
		denial := api.Decision{Pushes: refs(pushes), Deny: true}
		if _, err := api.Decide.Do(command.Context(), h.api(), denial); err != nil {
			return err
		}
		cli.Say("Denied %s.", cli.Count(len(pushes), "target"))
		return nil
	}
	return command
}
