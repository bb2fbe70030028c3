package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/tomlfile"
)

func (h *hubClient) hubs() *cobra.Command {
	group := cli.Group("hub", "Share the vault between three or five hubs",
		cli.KnownAs(h.listHubs(), "list", "status", "members"),
		cli.KnownAs(h.inviteHub(), "add"),
		h.joinHub(),
		cli.KnownAs(h.transferHub(), "step-down", "failover"),
		cli.KnownAs(h.removeHub(), "rm", "delete", "leave"),
		h.recoverHub(),
	)
	group.Long = "Share the vault between three or five hubs. One is active, and another takes over if it is lost.\n" +
		"A command works on any hub that is unlocked."
	return group
}

func (h *hubClient) listHubs() *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Short:   "List the hubs, and say how many may fail",
		Example: "  postern hub ls",
		Args:    cli.Args(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return show(h, command, api.ListHubs, none{}, printHubs)
		},
	}
}

func (h *hubClient) inviteHub() *cobra.Command {
	command := &cobra.Command{
		Use:     "invite NAME",
		Short:   "Print a single-use token with which another hub joins",
		Example: "  postern hub invite hub2 | ssh hub2 postern hub join\n  postern hub invite hub2 --own-name hub1",
		Args:    cli.Args(1, 1),
	}
	var request api.HubInviteRequest
	flags := command.Flags()
	life := flags.String("ttl", "15m", "how long the token lasts")
	flags.StringVar(&request.Own, "own-name", "", "with the first invite: this hub's name (default: its host name)")
	flags.StringVar(&request.OwnAddress, "own-address", "",
		"with the first invite: the HOST:PORT at which other hubs reach this one (default: from its url)")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if request.Life, err = tomlfile.ParseDuration(*life); err != nil || request.Life <= 0 {
			return cli.Misuse("--ttl takes how long the token lasts, such as 15m")
		}
		request.Name = args[0]
		return show(h, command, api.InviteHub, request, func(invited api.HubInvited) error {
			_, err := fmt.Println(invited.Token)
			cli.Say("Within %s, give the token to `postern hub join` on a running hub that has no vault.",
				cli.Span(time.Until(invited.Expires)))
			return err
		})
	}
	return command
}

func (h *hubClient) joinHub() *cobra.Command {
	command := &cobra.Command{
		Use:   "join",
		Short: "Make this hub a member, with a token from hub invite",
		Long: "Make this hub a member, with a token from `postern hub invite`. It must be running, and have no vault.\n" +
			"It is sent the database, and then needs `postern unlock` like any hub.",
		Example: "  postern hub join\n  postern hub join --token-file token.txt --address 10.0.0.2:7640",
		Args:    cli.Args(0, 0),
	}
	var request api.HubJoinRequest
	path := command.Flags().String("token-file", "-", "read the token from this file, not from a prompt or stdin")
	command.Flags().StringVar(&request.Address, "address", "",
		"the HOST:PORT at which other hubs reach this one (default: from its url)")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		request.Token.Value, err = cli.ReadLine(*path, "Token")
		defer request.Clear()
		if err != nil {
			return err
		}
		hubs, err := slowCall(h, command, "Joining", api.JoinHub, request)
		return h.reportHubs(hubs, err,
			"This hub has joined as "+hubs.Asked+". To let it take over, run `postern unlock` on it.")
	}
	return command
}

func (h *hubClient) transferHub() *cobra.Command {
	return &cobra.Command{
		Use:               "transfer [NAME]",
		Short:             "Make another hub the active one, and interrupt nothing",
		Example:           "  postern hub transfer\n  postern hub transfer hub2",
		Args:              cli.Args(0, 1),
		ValidArgsFunction: h.completeHubs,
		RunE: func(command *cobra.Command, args []string) error {
			hubs, err := api.TransferHub.Do(command.Context(), h.api(), strings.Join(args, ""))
			return h.reportHubs(hubs, err, hubs.Active+" is active.")
		},
	}
}

func (h *hubClient) removeHub() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a hub out, whether it is running or not",
		Long: "Take a hub out, whether it is running or not. If it is unlocked when it learns this, it erases\n" +
			"its copy of the database. Otherwise its disk keeps the copy, which the passphrase opens. If the\n" +
			"machine may be stolen, also run `postern rotate passphrase`.",
		Example:           "  postern hub remove hub3",
		Args:              cli.Args(1, 1),
		ValidArgsFunction: h.completeHubs,
		RunE: func(command *cobra.Command, args []string) error {
			done := "Removed " + args[0] + ". Stop it, and delete its state directory."
			before, err := api.ListHubs.Do(command.Context(), h.api(), none{})
			isNamed := func(m api.HubMember) bool { return m.Name == args[0] }
			if err == nil && !slices.ContainsFunc(before.Members, isNamed) {
				done = "Withdrew the token for " + args[0] + ", which had not joined."
			}
			hubs, err := api.RemoveHub.Do(command.Context(), h.api(), args[0])
			return h.reportHubs(hubs, err, done)
		},
	}
}

func (h *hubClient) recoverHub() *cobra.Command {
	command := &cobra.Command{
		Use:   "recover",
		Short: "Make this hub the only one, when the majority is lost for good",
		Long: "Make this hub the only one, when the majority is lost for good. It must be unlocked. Changes that it\n" +
			"had not received are lost, so it refuses while it reaches a survivor that has more. As after a\n" +
			"restore, it sends nothing until `postern confirm`. The other hubs must never start again with their state.",
		Example: "  postern hub recover --dry-run\n  postern hub recover --yes",
		Args:    cli.Args(0, 0),
	}
	dryRun := command.Flags().Bool("dry-run", false, "only check that this hub can be recovered, and list the hubs")
	agreed := command.Flags().Bool("yes", false, "do not ask")
	command.RunE = func(command *cobra.Command, _ []string) error {
		preview := api.HubRecoverRequest{DryRun: true}
		if *dryRun {
			return show(h, command, api.RecoverHub, preview, func(hubs api.Hubs) error {
				defer cli.Say("This hub may be recovered. Nothing was changed.")
				return printHubs(hubs)
			})
		}
		if !*agreed {
			if err := h.agreeToRecover(command, preview); err != nil {
				return err
			}
		}
		hubs, err := slowCall(h, command, "Recovering", api.RecoverHub, api.HubRecoverRequest{})
		return h.reportHubs(hubs, err, "This hub is now alone. It sends nothing until `postern confirm`.")
	}
	return command
}

func (h *hubClient) agreeToRecover(command *cobra.Command, preview api.HubRecoverRequest) error {
	hubs, err := api.RecoverHub.Do(command.Context(), h.api(), preview)
	if err != nil {
		return err
	}
	if !cli.IsTerminal(os.Stdin) {
		return cli.Misuse("this drops the other hubs for good, with any change that only they have: add --yes")
	}
	if err := writeHubs(os.Stderr, hubs); err != nil {
		return err
	}
	if !cli.Confirm("Drop the other hubs for good, with any change that only they have?") {
		return errors.New("nothing was changed")
	}
	return nil
}

// reportHubs prints the result of a command that changes the members.
func (h *hubClient) reportHubs(hubs api.Hubs, err error, done string) error {
	switch {
	case err != nil:
		return err
	case h.asJSON:
		return cli.JSON(hubs)
	}
	cli.Say("%s", done)
	return nil
}

func (h *hubClient) completeHubs(command *cobra.Command, args []string, typed string) ([]string, directive) {
	hubs, _ := api.ListHubs.Do(command.Context(), h.api(), none{})
	var words []string
	for _, member := range hubs.Members {
		words = append(words, member.Name)
	}
	return offerForFirst(args, words, typed)
}

// sayWhichHubsLag is called after a command that makes every hub rewrite its database. It names the hubs that have
// not done so yet. old describes what their disks still have.
func (h *hubClient) sayWhichHubsLag(command *cobra.Command, old string) {
	// The command has succeeded, even if the caller may not list the hubs.
	hubs, _ := api.ListHubs.Do(command.Context(), h.api(), none{})
	for _, member := range hubs.Members {
		if member.Role == api.HubUnreachable || member.Fault != "" {
			cli.Say("%s is away or behind. Until it has caught up, its disk keeps %s.", member.Name, old)
		}
	}
}
