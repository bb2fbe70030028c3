package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/tomlfile"
	"postern/internal/wire"
)

func (h *hubClient) invite() *cobra.Command {
	command := &cobra.Command{
		Use:   "invite NAME",
		Short: "Print a single-use token with which a node enrols",
		Example: "  postern invite web1 --grant app --label role=web\n" +
			"  postern invite web1 --replace | ssh web1 postern-node enroll\n" +
			"  postern invite ci --count 1000 --ttl 30d --ephemeral 15m --grant ci",
		Args: cobra.MatchAll(cli.NoVerb, cli.Args(1, 1)),
	}
	var request api.InviteRequest
	flags := command.Flags()
	flags.StringSliceVar(&request.Grants, "grant", nil,
		"let the node receive this name and all below it; may be repeated")
	flags.StringSliceVar(&request.Labels, "label", nil, "a key=value label; may be repeated")
	flags.BoolVar(&request.Replace, "replace", false,
		"take over a node's name, labels and grants, and revoke it when the new one enrols")
	flags.BoolVar(&request.RequireApproval, "require-approval", false, "hold every push to the node until it is approved")
	flags.IntVar(&request.Count, "count", 0, "let this many nodes enrol, each named NAME-HOSTNAME")
	flags.BoolVar(&request.Adopt, "adopt", false,
		"for a node that cannot reach the hub: it prints its request, for node adopt")
	flags.BoolVar(&request.IfNeeded, "if-needed", false, "make no token if the node has enrolled already")
	flags.StringVar(&request.HubURL, "hub-url", "", "put only this address of a hub in the token")
	life := flags.String("ttl", "15m", "how long the token lasts")
	silence := flags.String("ephemeral", "",
		"revoke and remove the node once it has been offline for this long, such as 15m")
	command.AddCommand(
		cli.KnownAs(h.listInvites(), "list", "show", "status"),
		cli.KnownAs(h.cancelInvites(), "rm", "remove", "delete", "revoke"),
	)
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if request.Life, err = tomlfile.ParseDuration(*life); err != nil {
			return cli.Misuse("--ttl: %w", err)
		}
		if command.Flags().Changed("ephemeral") {
			if request.Ephemeral, err = tomlfile.ParseDuration(*silence); err != nil || request.Ephemeral == 0 {
				return cli.Misuse("--ephemeral takes how long the node may be offline before it is removed, such as 15m")
			}
		}
		request.Name = args[0]
		err = show(h, command, api.Invite, request, func(invited api.Invited) error {
			return printInvited(request, invited)
		})
		if err == nil {
			h.noteUnmatched(command, request.Grants)
		}
		return err
	}
	return command
}

func printInvited(request api.InviteRequest, invited api.Invited) error {
	if invited.Token == "" {
		cli.Say("%s has enrolled already, so it needs no token.", request.Name)
		return nil
	}
	_, err := fmt.Println(invited.Token)
	cli.Say("Within %s, run this on the node and paste the token:", cli.Span(time.Until(invited.Expires)))
	if request.Adopt {
		cli.Say("  postern-node enroll --advertise https://HOST:PORT --hub-address ADDRESS\n" +
			"Then give what it prints to `postern node adopt`.")
	} else {
		cli.Say("  postern-node enroll\nIt will dial %s. "+
			"To have it listen, add --listen ADDR --advertise https://HOST:PORT.", invited.URL)
		if invited.OtherURLs != nil {
			cli.Say("The token names the other hubs too. A node of the first release calls it damaged: "+
				"for such a node, invite again with --hub-url %s.", invited.URL)
		}
	}
	name := request.Name
	if request.Count > 0 {
		name = strings.TrimSuffix(name, "-") + "-HOSTNAME"
		cli.Say("The token is good for %s, each named %s.", cli.Count(request.Count, "node"), name)
	}
	if request.Replace {
		cli.Say("The token follows changes to the grants, labels and approval of %s. "+
			"Revoking or removing that node cancels it.", name)
	}
	for _, place := range invited.Places {
		cli.Say("By its name, it comes under %s.", place)
	}
	if len(invited.Grants) == 0 {
		cli.Say("It has no grants, so it gets no files until `postern node grant %s PREFIX`.", name)
	}
	return err
}

func (h *hubClient) listInvites() *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Short:   "List the tokens that can still be used",
		Example: "  postern invite ls",
		Args:    cli.Args(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return show(h, command, api.ListInvites, none{}, printInvites)
		},
	}
}

func printInvites(invites []api.OpenInvite) error {
	if len(invites) == 0 {
		cli.Say("No invite is open for a node. `postern hub ls` lists those for hubs.")
		return nil
	}
	table := cli.NewTable("INVITE", "NODES", "EXPIRES", "GRANTS", "LABELS", "NOTES")
	for _, invite := range invites {
		var notes []string
		if invite.Replace {
			notes = append(notes, "replaces a node")
		}
		if invite.RequireApproval {
			notes = append(notes, "requires approval")
		}
		if invite.Ephemeral > 0 {
			notes = append(notes, "ephemeral, "+cli.Span(invite.Ephemeral))
		}
		table.Row(invite.Name, fmt.Sprint(max(1, invite.Count)), "in "+cli.Span(time.Until(invite.Expires)),
			list(invite.Grants), labelList(invite.Labels), joinNotes(notes...))
	}
	return table.Print()
}

func (h *hubClient) cancelInvites() *cobra.Command {
	return &cobra.Command{
		Use:               "cancel NAME...",
		Short:             "Cancel open tokens; nodes that have enrolled with them stay",
		Example:           "  postern invite cancel web1",
		Args:              cli.Args(1, -1),
		ValidArgsFunction: h.completeInvites,
		RunE: func(command *cobra.Command, args []string) error {
			return show(h, command, api.CancelInvites, args, func(cancelled []api.OpenInvite) error {
				cli.Say("Cancelled %s.", cli.Count(len(cancelled), "invite"))
				return nil
			})
		},
	}
}

func (h *hubClient) completeInvites(command *cobra.Command, _ []string, typed string) ([]string, directive) {
	invites, _ := api.ListInvites.Do(command.Context(), h.api(), none{})
	var words []string
	for _, invite := range invites {
		words = append(words, invite.Name)
	}
	return offer(words, typed)
}

func (h *hubClient) adopt() *cobra.Command {
	return &cobra.Command{
		Use:   "adopt [FILE]",
		Short: "Enrol a listening node from the request that it printed",
		Example: "  postern invite vps1 --grant app --adopt |\n" +
			"    ssh vps1 postern-node enroll --advertise https://vps1.example.net:7641 --hub-address 203.0.113.7 |\n" +
			"    postern node adopt",
		Args: cli.Args(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			text, err := cli.ReadLine(append(args, "-")[0], "Request")
			if err != nil {
				return err
			}
			request, err := wire.ParseRequest(string(text.Expose()))
			if err != nil {
				return err
			}
			return show(h, command, api.Adopt, request, printNode)
		},
	}
}
