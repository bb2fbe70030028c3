package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

func (h *hubClient) access() *cobra.Command {
	return cli.Group("access", "Show who may use the hub", &cobra.Command{
		Use:     "ls [USER]",
		Aliases: []string{"list"},
		Short:   "List who may do what",
		Long: "List who may do what: root, the hub's own user, admin_group and each [[access]] rule that is\n" +
			"in force, with the members of the groups. Anyone but an administrator sees only their own rights.",
		Example:           "  postern access ls\n  postern access ls alice",
		Args:              cli.Args(0, 1),
		ValidArgsFunction: h.completeUsers,
		RunE: func(command *cobra.Command, args []string) error {
			return show(h, command, api.ListAccess, strings.Join(args, ""), printRights)
		},
	})
}

func printRights(rights []api.Right) error {
	if len(rights) == 0 {
		cli.Say("That user has no right on the hub, except by way of sudo or another account.")
		return nil
	}
	table := cli.NewTable("WHO", "MAY", "ON", "FROM", "MEMBERS")
	var problems []string
	for _, r := range rights {
		who, from := "user "+r.User, cmp.Or(r.Place, string(r.Source))
		may, on := strings.Join(r.Verbs, ","), strings.Join(r.Prefixes, ",")
		if r.Group != "" {
			who = "group " + r.Group
		}
		if r.Admin {
			may, on = "everything", "everything"
		}
		table.Row(who, may, on, from, cmp.Or(strings.Join(r.Members, ","), "-"))
		if r.Problem != "" {
			problems = append(problems, from+": "+r.Problem+".")
		}
	}
	err := table.Print()
	for _, problem := range problems {
		cli.Say("%s", problem)
	}
	return err
}

func (h *hubClient) completeUsers(command *cobra.Command, args []string, typed string) ([]string, directive) {
	rights, _ := api.ListAccess.Do(command.Context(), h.api(), "")
	var users []string
	for _, r := range rights {
		users = append(append(users, r.User), r.Members...)
	}
	return offerForFirst(args, users, typed)
}
